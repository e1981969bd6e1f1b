"""What `tuwen export` writes. Unlike a table, it holds all that a catalogue can."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tuwen_models.errors import describe
from tuwen_training.datasets import Dataset, Entry, Question, Split, Text
from tuwen_training.readers.rows import json_lines

LISTING = "tuwen.jsonl"


class _Item(BaseModel, extra="forbid"):
    external_id: str | None = None
    labels: list[str] = []
    metadata: dict[str, Any] = {}


class OwnCaption(_Item):
    text: str


class OwnQuestion(OwnCaption):
    answer: str


class LooseCaption(OwnCaption):
    kind: Literal["caption"]


class Photo(_Item):
    kind: Literal["image"]
    file: str
    name: str
    split: Split | None = None
    captions: list[OwnCaption] = []
    questions: list[OwnQuestion] = []


def read(path: Path) -> Dataset:
    dataset = Dataset(is_export=True)
    layout: TypeAdapter[Photo | LooseCaption] = TypeAdapter(
        Annotated[Photo | LooseCaption, Field(discriminator="kind")]
    )
    for place, fields in json_lines(path):
        where = f"{path.name}, {place}"
        try:
            item = layout.validate_python(fields)
        except ValidationError as error:
            dataset.problems.append(f"{where}: {describe(error.errors()[:3])}.")
            continue
        if isinstance(item, LooseCaption):
            dataset.loose_captions.append(Text(where, **item.model_dump(exclude={"kind"})))
            continue
        entry = Entry(
            f"{where} ({item.name})",
            path=path.parent / item.file,
            captions=[Text(where, **dict(each)) for each in item.captions],
            questions=[Question(where, **dict(each)) for each in item.questions],
            **item.model_dump(exclude={"kind", "file", "captions", "questions"}),
        )
        dataset.photos.append(entry)
    return dataset
