"""What may be written to the catalogue. HTTP and import check their input against these."""

import json
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from tuwen.schema import MAX_ID
from tuwen_training.datasets import Split

MAX_TEXT = 10_000
MAX_NAME = 1000
MAX_LABELS = 100
MAX_TEXTS_PER_PHOTO = 10_000
MAX_METADATA_BYTES = 16_384
MAX_METADATA_DEPTH = 16


def _clean(text: str) -> str:
    if "\0" in text:
        raise PydanticCustomError("text", "Text cannot hold a NUL character")
    return unicodedata.normalize("NFC", text)


def _nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(each, levels - 1) for each in inner)


def _storable(metadata: dict[str, Any]) -> dict[str, Any]:
    if _nests_deeper(metadata, MAX_METADATA_DEPTH):
        raise PydanticCustomError("metadata", f"Nest it at most {MAX_METADATA_DEPTH} levels deep")
    try:
        size = len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        raise PydanticCustomError("metadata", "Use finite numbers and valid Unicode") from None
    if size > MAX_METADATA_BYTES:
        raise PydanticCustomError("metadata", f"Keep it to {MAX_METADATA_BYTES} bytes of JSON")
    return metadata


_Trimmed = StringConstraints(strip_whitespace=True, min_length=1)
Text = Annotated[str, _Trimmed, Field(max_length=MAX_TEXT), AfterValidator(_clean)]
Name = Annotated[str, _Trimmed, Field(max_length=MAX_NAME), AfterValidator(_clean)]
Labels = Annotated[list[Name], Field(max_length=MAX_LABELS)]
Metadata = Annotated[dict[str, Any], AfterValidator(_storable)]
Id = Annotated[int, Field(ge=1, le=MAX_ID)]


class Described(BaseModel, extra="forbid"):
    metadata: Metadata = Field(default_factory=dict)
    external_id: Name | None = Field(None, description="Your own id, unique within its kind.")
    labels: Labels = Field(default_factory=list)


class OwnCaption(Described):
    """A caption, as part of its photo."""

    text: Text

    @property
    def words(self) -> tuple[str, str | None]:
        return self.text, None


class OwnQuestion(Described):
    """A question with its answer, as part of its photo."""

    question: Text
    answer: Text

    @property
    def words(self) -> tuple[str, str | None]:
        return self.question, self.answer


class Draft(Described):
    """When a draft updates an item, the fields that it leaves out keep their values."""

    def caption_texts(self) -> list[str]:
        """The texts that will be searched, and so need features."""
        return []


class CaptionDraft(Draft, OwnCaption):
    image_id: Id | None = None

    def caption_texts(self) -> list[str]:
        return [self.text] if "text" in self.model_fields_set else []


class QuestionDraft(Draft, OwnQuestion):
    image_id: Id


def _from_text(value: Any) -> Any:
    return {"text": value} if isinstance(value, str) else value


_Caption = Annotated[
    OwnCaption, BeforeValidator(_from_text, json_schema_input_type=OwnCaption | str)
]


class ImageDraft(Draft):
    name: Name = "photo"
    split: Split | None = None
    captions: list[_Caption] = Field(default_factory=list, max_length=MAX_TEXTS_PER_PHOTO)
    questions: list[OwnQuestion] = Field(default_factory=list, max_length=MAX_TEXTS_PER_PHOTO)

    def caption_texts(self) -> list[str]:
        return [caption.text for caption in self.captions]


# In an edit any field may be left out. The defaults are never applied.
class CaptionEdit(CaptionDraft):
    text: Text = Field(default_factory=str)


class QuestionEdit(QuestionDraft):
    question: Text = Field(default_factory=str)
    answer: Text = Field(default_factory=str)
    image_id: Id = Field(default_factory=int)
