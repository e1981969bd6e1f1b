"""Changes to items within one transaction, and their entries in the change log."""

import json
from collections import defaultdict
from itertools import chain
from typing import Any

from pydantic import BaseModel
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import flag_modified

from tuwen.catalogue.drafts import OwnCaption, OwnQuestion
from tuwen.catalogue.filters import metadata_fields
from tuwen.catalogue.reading import get_item, unused_hashes
from tuwen.database import in_chunks
from tuwen.schema import Change, Discard, Feature, Item, Kind, Label, State
from tuwen_models.disk import content_hash
from tuwen_models.errors import ConflictError

# A draft's fields that are stored under another name.
_COLUMNS = {"name": "text", "question": "text"}
_OWN_TEXTS = {"captions": Kind.CAPTION, "questions": Kind.QUESTION}


class Revision:
    """With `merge`, labels, metadata and a photo's texts are added to; without it, replaced."""

    def __init__(self, session: Session, merge: bool) -> None:
        self.session, self._merge = session, merge
        self.changed: list[Item] = []
        self._released: set[str] = set()  # content hashes that may have lost their last item

    def create(self, kind: Kind, **columns: Any) -> Item:
        """The item joins the session once `apply` has filled it in."""
        item = Item(kind=kind, meta={}, labels=[], fields=[], texts=[], **columns)
        self.changed.append(item)
        return item

    def apply(self, item: Item, draft: BaseModel, skip: str | None = None) -> None:
        """Set the fields that `draft` was given, except `skip`."""
        names = draft.model_fields_set - {skip}
        given = {name: value for name, value in draft if name in names}
        self._check_references(item, given)
        for name, value in given.items():
            if name == "labels":
                self._set_labels(item, frozenset(value))
            elif name == "metadata":
                self._set_metadata(item, value)
            elif name in _OWN_TEXTS:
                self._set_texts(item, _OWN_TEXTS[name], value)
            else:
                self.assign(item, **{_COLUMNS.get(name, name): value})
        if item.kind != Kind.IMAGE:
            self.assign(item, content_hash=content_hash(item.text))
        self.session.add(item)

    def assign(self, item: Item, **columns: Any) -> None:
        for name, value in columns.items():
            if (old := getattr(item, name)) != value:
                if name == "content_hash" and old:
                    self._released.add(old)
                setattr(item, name, value)
                self.changed.append(item)

    def delete(self, item: Item) -> None:
        """A photo takes its captions and questions with it."""
        gone = [item, *item.texts] if item.kind == Kind.IMAGE else [item]
        self.changed += gone
        self._released.update(each.content_hash for each in gone)
        self.session.delete(item)

    def finish(self) -> list[str]:
        """Log the changes, drop the features that no item uses, and return those hashes."""
        session = self.session
        session.flush()
        state = session.get_one(State, 1)
        for chunk in in_chunks(list({item.id: item.kind for item in self.changed}.items())):
            session.execute(delete(Change).where(Change.item_id.in_(dict(chunk))))
            entries = [
                {"item_id": item_id, "kind": kind, "number": number}
                for number, (item_id, kind) in enumerate(chunk, start=state.last_change + 1)
            ]
            session.execute(insert(Change), entries)
            state.last_change += len(chunk)
        unused = unused_hashes(session, list(self._released))
        for keys in in_chunks(unused):
            session.execute(delete(Feature).where(Feature.content_hash.in_(keys)))
            session.execute(delete(Discard).where(Discard.content_hash.in_(keys)))
            session.execute(insert(Discard), [{"content_hash": key} for key in keys])
        return unused

    def _check_references(self, item: Item, given: dict[str, Any]) -> None:
        if image_id := given.get("image_id"):
            get_item(self.session, Kind.IMAGE, image_id)
        external_id = given.get("external_id")
        if external_id and external_id != item.external_id:
            owner = select(Item.id).filter_by(kind=item.kind, external_id=external_id)
            if owner_id := self.session.scalar(owner):
                raise ConflictError(
                    "external_id_taken",
                    f"The external_id {external_id!r} belongs to {item.kind} {owner_id}. "
                    "Choose another, or change that item's first.",
                )

    def _set_labels(self, item: Item, names: frozenset[str]) -> None:
        present = {label.name: label for label in item.labels}
        if self._merge:
            names |= present.keys()
        if names != present.keys():
            item.labels = [present.get(name) or Label(name=name) for name in sorted(names)]
            self.changed.append(item)

    def _set_metadata(self, item: Item, metadata: dict[str, Any]) -> None:
        if self._merge:
            metadata = item.meta | metadata
        # Compared as JSON, because to Python true equals 1.
        if json.dumps(metadata, sort_keys=True) != json.dumps(item.meta, sort_keys=True):
            item.meta, item.fields = metadata, list(metadata_fields(metadata))
            flag_modified(item, "meta")
            self.changed.append(item)

    def _set_texts(self, photo: Item, kind: Kind, drafts: list[OwnCaption | OwnQuestion]) -> None:
        """A text that the photo already has keeps its id."""
        spare: dict[tuple[str, str | None], list[Item]] = defaultdict(list)
        for item in photo.texts:
            if item.kind == kind:
                spare[item.text, item.answer].append(item)
        for draft in drafts:
            if spare[draft.words]:
                self.apply(spare[draft.words].pop(0), draft)
            else:
                item = self.create(kind)
                self.apply(item, draft)
                photo.texts.append(item)
        if not self._merge and any(spare.values()):
            self.session.flush()  # A batch may name a photo twice, so these texts may be new.
            gone = set(chain.from_iterable(spare.values()))
            photo.texts = [item for item in photo.texts if item not in gone]
            with self.session.no_autoflush:  # Each flush would go through all of the texts.
                for item in gone:
                    self.delete(item)
