"""What every reader gives. Import, training and evaluation share it."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tuwen_models.errors import InputError, TooLargeError

Split = Literal["train", "val", "test"]

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MAX_FILE_BYTES = 2**30


@dataclass
class Text:
    where: str
    text: str
    labels: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    external_id: str | None = None


@dataclass
class Question(Text):
    answer: str | None = None  # An official test set gives none.
    votes: tuple[str, ...] = ()  # each annotator's answer, where several were asked
    id: int | None = None
    answer_type: str | None = None
    lists_several: bool = False  # DAQUAR's published figures leave such answers out.

    @property
    def right_answers(self) -> list[str]:
        if self.answer is None:
            return []
        parts = self.answer.split(",") if self.lists_several else [self.answer]
        return [part.strip() for part in parts if part.strip()]


@dataclass
class Entry:
    """A photo and all that the data set says of it."""

    where: str  # for messages
    name: str
    path: Path
    external_id: str | None = None
    split: Split | None = None
    labels: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    captions: list[Text] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    hash: str | None = None  # of the file, where that is known without reading it

    def read(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise TooLargeError(
                    "too_large", f"The file is over {MAX_FILE_BYTES >> 20} MiB. Make it smaller."
                )
            return self.path.read_bytes()
        except (OSError, ValueError) as error:
            raise InputError(
                "unreadable_file",
                f"Cannot read the file ({error}). A table's paths are relative to the table.",
            ) from None


@dataclass
class Dataset:
    photos: list[Entry] = field(default_factory=list)
    loose_captions: list[Text] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # rows that were left out, and why
    ignored: list[str] = field(default_factory=list)  # a folder's files that are not photos
    notes: list[str] = field(default_factory=list)  # on how it was read
    is_export: bool = False  # Then entries that look alike are separate items all the same.

    @property
    def is_empty(self) -> bool:
        return not (self.photos or self.loose_captions or self.problems)

    def label_warnings(self) -> list[str]:
        """Labels that look alike are not merged: Dog for dog is a slip, but C++ for C is not."""
        spellings: dict[str, list[str]] = {}
        for label in sorted({label for photo in self.photos for label in photo.labels}):
            letters = filter(str.isalnum, unicodedata.normalize("NFKC", label).casefold())
            spellings.setdefault("".join(letters) or label, []).append(label)
        return [
            f"The labels {' and '.join(map(repr, alike))} count as different. "
            "If they mean the same, spell them the same."
            for alike in spellings.values()
            if len(alike) > 1
        ]
