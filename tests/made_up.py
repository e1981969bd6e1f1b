"""Large catalogues, written straight into the database."""

import numpy as np
from sqlalchemy import func, insert, select

from tuwen.schema import Change, Feature, Item, MetadataField, State
from tuwen_models.disk import content_hash
from tuwen_models.scoring import unit_length


def lot(item_id):
    """Each of 0 to 9,999 equally often, so that a filter on it keeps a chosen share."""
    return item_id * 7919 % 10_000


def add_photos(database, fingerprint, features):
    """A photo with no file for each feature, with the metadata `lot`."""
    rows = {Item: [], Feature: [], MetadataField: [], Change: []}
    with database.write() as session:
        state, last = session.get_one(State, 1), session.scalar(select(func.max(Change.item_id)))
        for n, feature in enumerate(features, start=(last or 0) + 1):
            vector = feature.astype("<f4").tobytes()
            photo = {"kind": "image", "content_hash": content_hash(vector), "text": str(n)}
            state.last_change += 1
            rows[Item].append(photo | {"id": n, "width": 1, "height": 1, "meta": {"lot": lot(n)}})
            stored = {"content_hash": photo["content_hash"], "fingerprint": fingerprint}
            rows[Feature].append(stored | {"vector": vector})
            field = {"name": "lot", "text": str(lot(n)), "number": lot(n)}
            rows[MetadataField].append(field | {"item_id": n})
            rows[Change].append({"item_id": n, "kind": "image", "number": state.last_change})
        for table, own in rows.items():
            session.execute(insert(table), own)


def made_up(count, seed):
    """Like real ones, they share a direction, and vary much in few others."""
    spread = 0.3 / np.arange(1, 769)
    varied = np.random.default_rng(seed).standard_normal((count, 768)) * spread
    return unit_length(np.float32(varied + 0.02))
