"""Creating, editing and deleting items. Each call is one transaction: all of it or none."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from tuwen.catalogue.discards import Discards
from tuwen.catalogue.drafts import CaptionDraft, Draft, ImageDraft, QuestionDraft
from tuwen.catalogue.features import FeatureStore, Unsaved, save_features
from tuwen.catalogue.files import PhotoFiles, Upload
from tuwen.catalogue.reading import get_item, whole_items
from tuwen.catalogue.revision import Revision
from tuwen.database import Database
from tuwen.schema import Item, Kind
from tuwen_models.disk import content_hash
from tuwen_models.errors import ConflictError
from tuwen_models.spaces import SharedSpace

Outcome = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class Saved:
    item: Item
    outcome: Outcome


class Catalogue:
    """Features are computed before a transaction begins, so that encoding holds no lock.

    A save finds or creates an item by its external_id. Only an edit changes or clears one, since
    many clients send null for what they leave out.
    """

    def __init__(
        self,
        database: Database,
        files: PhotoFiles,
        features: FeatureStore,
        space: Callable[[], SharedSpace],
        discards: Discards,
    ) -> None:
        self._discards = discards
        self._database, self._files, self._features, self._space = database, files, features, space

    def check(self, upload: Upload) -> None:
        """Raise now if the file cannot be stored, so that the caller can say which one it was."""
        if not self._files.has(upload.hash):
            _ = upload.thumbnail

    def encode_images(self, photos: Sequence[tuple[Upload, ImageDraft]]) -> Unsaved:
        """The slow part of `save_images`, for a caller that does it ahead."""
        uploads, images = {upload.hash: upload for upload, _ in photos}, self._space().images
        _, unsaved = self._features.find(
            images, uploads, lambda key: uploads[key].pixels_for(images)
        )
        return unsaved | self._caption_features(draft for _, draft in photos)

    def save_images(
        self,
        photos: Sequence[tuple[Upload, ImageDraft]],
        merge: bool = False,
        encoded: Unsaved | None = None,
        taken: Container[int] | None = None,
    ) -> list[Saved]:
        """Add each, or update the one with its external_id or, with none, its name and bytes.

        With `taken`, each is an item of its own, and none of those.
        """
        _check_distinct(draft for _, draft in photos)
        unsaved = self.encode_images(photos) if encoded is None else encoded
        with self._stored(photos), self._revising(unsaved, merge) as revision:
            outcomes: list[tuple[Item, Outcome]] = []
            for upload, draft in photos:
                before = len(revision.changed)
                same = {"content_hash": upload.hash, "text": draft.name}
                found = _find(revision.session, Kind.IMAGE, draft, same, taken, outcomes)
                item = found or revision.create(
                    Kind.IMAGE, text=draft.name, external_id=draft.external_id
                )
                if item.content_hash != upload.hash:
                    size = {"width": upload.photo.width, "height": upload.photo.height}
                    revision.assign(item, content_hash=upload.hash, **size)
                revision.apply(item, draft, skip="external_id")
                outcomes.append((item, _outcome(found, len(revision.changed) > before)))
            # Again under the write lock, in case a delete has taken a file meanwhile.
            for upload, _ in photos:
                self._files.put(upload)
            return _saved(revision.session, Kind.IMAGE, outcomes)

    def save_texts(
        self,
        kind: Kind,
        drafts: Sequence[CaptionDraft | QuestionDraft],
        merge: bool = False,
        taken: Container[int] | None = None,
    ) -> list[Saved]:
        """Add each, or update the one with its external_id or, with none, its words and photo."""
        _check_distinct(drafts)
        with self._revising(self._caption_features(drafts), merge) as revision:
            outcomes: list[tuple[Item, Outcome]] = []
            for draft in drafts:
                before = len(revision.changed)
                text, answer = draft.words
                same = {
                    "content_hash": content_hash(text),
                    "answer": answer,
                    "image_id": draft.image_id,
                }
                found = _find(revision.session, kind, draft, same, taken, outcomes)
                item = found or revision.create(kind, external_id=draft.external_id)
                revision.apply(item, draft, skip="external_id")
                outcomes.append((item, _outcome(found, len(revision.changed) > before)))
            return _saved(revision.session, kind, outcomes)

    def edit(self, kind: Kind, edits: Sequence[tuple[int, Draft]]) -> list[Item]:
        with self._revising(self._caption_features(edit for _, edit in edits)) as revision:
            for item_id, edit in edits:
                revision.apply(get_item(revision.session, kind, item_id), edit)
            return whole_items(revision.session, kind, [item_id for item_id, _ in edits])

    def delete(self, kind: Kind, ids: Sequence[int]) -> None:
        with self._revising({}) as revision:
            for item in whole_items(revision.session, kind, list(dict.fromkeys(ids))):
                revision.delete(item)

    def _caption_features(self, drafts: Iterable[Draft]) -> Unsaved:
        texts = {content_hash(text): text for draft in drafts for text in draft.caption_texts()}
        return self._features.find(self._space().texts, texts, texts.__getitem__)[1]

    @contextmanager
    def _stored(self, photos: Sequence[tuple[Upload, ImageDraft]]) -> Iterator[None]:
        """Before the transaction, so that other writers do not wait for slow storage."""
        new = [upload for upload, _ in photos if not self._files.has(upload.hash)]
        with self._discards.on_failure([upload.hash for upload in new]):
            for upload in new:
                self._files.put(upload)
            yield

    @contextmanager
    def _revising(self, unsaved: Unsaved, merge: bool = False) -> Iterator[Revision]:
        with self._database.write() as session:
            revision = Revision(session, merge)
            yield revision
            released = revision.finish()
            save_features(session, unsaved)
        # Files go only after the commit, so that a failed delete leaves its item whole.
        if released:
            self._discards.sweep(released)


def _check_distinct(drafts: Iterable[Draft]) -> None:
    for external_id, count in Counter(draft.external_id for draft in drafts).items():
        if external_id and count > 1:
            raise ConflictError(
                "external_id_taken",
                f"{count} items of the batch have the external_id {external_id!r}. "
                "Give each its own.",
            )


def _find(
    session: Session,
    kind: Kind,
    draft: Draft,
    same: Mapping[str, object],
    taken: Container[int] | None,
    earlier: list[tuple[Item, Outcome]],
) -> Item | None:
    """Among several that are the same, prefer one that has no external_id either."""
    identity = {"external_id": draft.external_id} if draft.external_id else same
    # The kind is tested here because SQLite would scan its index rather than the hash's.
    matches = [i for i in session.scalars(select(Item).filter_by(**identity)) if i.kind == kind]
    if taken is not None and not draft.external_id:
        own = [item for item, _ in earlier]
        matches = [i for i in matches if not (i.external_id or i.id in taken or i in own)]
    return min(matches, key=lambda item: (item.external_id is not None, item.id), default=None)


def _outcome(found: Item | None, changed: bool) -> Outcome:
    return "added" if found is None else "updated" if changed else "unchanged"


def _saved(session: Session, kind: Kind, outcomes: list[tuple[Item, Outcome]]) -> list[Saved]:
    session.flush()
    whole_items(session, kind, [item.id for item, _ in outcomes])
    return [Saved(item, outcome) for item, outcome in outcomes]
