"""A data set into the catalogue. It adds and updates, and never removes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import ValidationError

from tuwen.catalogue.drafts import CaptionDraft, ImageDraft
from tuwen.catalogue.features import Unsaved
from tuwen.catalogue.files import Upload
from tuwen.catalogue.writing import Catalogue, Outcome, Saved
from tuwen.database import in_chunks
from tuwen.schema import Kind
from tuwen_models.errors import InputError, describe
from tuwen_models.scheduling import ahead
from tuwen_training.datasets import Dataset, Entry, Text
from tuwen_training.progress import Reporter
from tuwen_training.readers import reading_warnings

# Each batch commits, so an interrupted import keeps what it has done.
PHOTOS_AT_ONCE = 8
# These are decoded and encoded while one is stored.
BATCHES_AHEAD = min(8, max(2, (os.cpu_count() or 1) // 2))
CAPTIONS_AT_ONCE = 64
NAMED_IGNORED = 5


@dataclass
class Summary:
    photos: Counter[Outcome] = field(default_factory=Counter)
    loose_captions: Counter[Outcome] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, where: str) -> Iterator[None]:
        """Record a bad item and carry on."""
        try:
            yield
        except ValidationError as error:
            self.failures.append(f"{where}: {describe(error.errors())}.")
        except InputError as error:
            self.failures.append(f"{where}: {error}")


def remarks(dataset: Dataset) -> list[str]:
    """What an import will do that its user may not expect."""
    found = []
    if ignored := dataset.ignored:
        names = ", ".join(ignored[:NAMED_IGNORED]) + (", ..." * (len(ignored) > NAMED_IGNORED))
        found.append(f"Ignored {len(ignored)} files that are not photos: {names}.")
    if fields := {n for item in dataset.photos + dataset.loose_captions for n in item.metadata}:
        found.append(f"These columns are stored as metadata: {', '.join(sorted(fields))}.")
    if unanswered := sum(q.answer is None for photo in dataset.photos for q in photo.questions):
        found.append(f"Ignored {unanswered} questions that have no answer.")
    return found + reading_warnings(dataset)


def import_dataset(catalogue: Catalogue, dataset: Dataset, reporter: Reporter) -> Summary:
    summary = Summary(failures=list(dataset.problems))
    taken: set[int] | None = set() if dataset.is_export else None

    def store[T](
        save: Callable[..., list[Saved]], batch: list[tuple[str, T]], counts: Counter[Outcome]
    ) -> None:
        """If one item clashes with what is stored, the others still go in."""
        try:
            saved = save([each for _, each in batch], merge=True, taken=taken)
        except InputError as error:
            if len(batch) == 1:
                summary.failures.append(f"{batch[0][0]}: {error}")
            else:
                for one in batch:
                    store(save, [one], counts)
            return
        counts.update(each.outcome for each in saved)
        if taken is not None:
            taken.update(each.item.id for each in saved)

    batches = in_chunks(dataset.photos, PHOTOS_AT_ONCE)
    with reporter.bar("Importing", len(dataset.photos) + len(dataset.loose_captions)) as advance:
        for photos, encoded, failures in ahead(partial(_encode, catalogue), batches, BATCHES_AHEAD):
            summary.failures += failures
            store(partial(catalogue.save_images, encoded=encoded), photos, summary.photos)
            advance(len(photos) + len(failures), "")
        for texts in in_chunks(dataset.loose_captions, CAPTIONS_AT_ONCE):
            captions = []
            for text in texts:
                with summary.attempt(text.where):
                    captions.append((text.where, _caption_draft(text)))
            store(partial(catalogue.save_texts, Kind.CAPTION), captions, summary.loose_captions)
            advance(len(texts), "")
    return summary


def _encode(
    catalogue: Catalogue, entries: Sequence[Entry]
) -> tuple[list[tuple[str, tuple[Upload, ImageDraft]]], Unsaved, list[str]]:
    """The photos that can be stored, their features, and the failures of the others."""
    photos, own = [], Summary()
    for entry in entries:
        with own.attempt(entry.where):
            draft, upload = _image_draft(entry), Upload(entry.read())
            catalogue.check(upload)
            photos.append((entry.where, (upload, draft)))
    return photos, catalogue.encode_images([photo for _, photo in photos]), own.failures


def _image_draft(entry: Entry) -> ImageDraft:
    fields = _given(
        entry,
        name=entry.name,
        split=entry.split,
        captions=[_given(each, text=each.text) for each in entry.captions],
        questions=[
            _given(each, question=each.text, answer=each.answer)
            for each in entry.questions
            if each.answer is not None
        ],
    )
    return ImageDraft.model_validate(fields)


def _caption_draft(text: Text) -> CaptionDraft:
    return CaptionDraft.model_validate(_given(text, text=text.text))


def _given(source: Entry | Text, /, **fields: Any) -> dict[str, Any]:
    """An empty cell says nothing, so it must not clear a stored value."""
    fields |= {name: getattr(source, name) for name in ("external_id", "labels", "metadata")}
    return {name: value for name, value in fields.items() if value is not None}
