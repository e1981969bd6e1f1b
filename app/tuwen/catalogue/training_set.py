"""The catalogue as a data set, with the photos that no retrain may learn from marked as `test`."""

from pathlib import Path

from sqlalchemy import select

from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Item, Kind, Label
from tuwen_models.bundle import TaskName
from tuwen_training.datasets import Dataset, Entry, Question, Text

HELD_OUT_ONE_IN = 5


def is_held_out(content_hash: str) -> bool:
    """By the photo's bytes alone, so no other write changes it. This rule must never change.

    It takes the hash's end, because validation takes the photos with the lowest hashes.
    """
    return int(content_hash[-8:], 16) % HELD_OUT_ONE_IN == 0


class StoredEntry(Entry):
    def __init__(self, entry: Entry, files: PhotoFiles) -> None:
        super().__init__(**vars(entry))
        self._files = files

    def read(self) -> bytes:
        return self._files.original(str(self.hash))


def training_set(database: Database, task: TaskName) -> Dataset:
    """Its photos have no files. To read one, make it a `StoredEntry`."""
    photos = select(Item.id, Item.text, Item.content_hash, Item.split).filter_by(kind=Kind.IMAGE)
    kind = Kind.QUESTION if task == "vqa" else Kind.CAPTION
    texts = select(Item.id, Item.image_id, Item.text, Item.answer).filter_by(kind=kind)
    with database.read() as session:
        rows = session.execute(photos.order_by(Item.id)).all()
        placed = {key for _, _, key, split in rows if split}  # A split speaks for copies too.
        entries = {
            item_id: Entry(
                f"image {item_id} ({name})",
                name,
                Path(key),
                split="test" if key not in placed and is_held_out(key) else split,
                hash=key,
            )
            for item_id, name, key, split in rows
        }
        for item_id, label in session.execute(select(Label.item_id, Label.name).order_by("name")):
            if item_id in entries:
                entries[item_id].labels.append(label)
        for item_id, owner, text, answer in session.execute(texts.order_by(Item.id)):
            if owner and answer:
                entries[owner].questions.append(Question(f"{kind} {item_id}", text, answer=answer))
            elif owner:
                entries[owner].captions.append(Text(f"{kind} {item_id}", text))
    return Dataset(list(entries.values()))
