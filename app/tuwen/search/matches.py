"""The items that pass a filter, as arrays of ids."""

import json
import threading
from typing import Any

import numpy as np
from cachetools import LRUCache
from sqlalchemy import ColumnElement, SQLColumnExpression, String, cast, func, select
from sqlalchemy.orm import Session

from tuwen.catalogue.filters import Condition, Filter
from tuwen.schema import Item, Kind, State
from tuwen.search.store import Ids
from tuwen_models.disk import content_hash

KEPT_BYTES = 64 * 2**20
_ENTRY_BYTES = 2**16  # counted for each filter besides its ids, which bounds their number too


class FilterMatches:
    """Remembers the latest filters' matches until the catalogue changes."""

    def __init__(self) -> None:
        self._kept: LRUCache[str, tuple[int, Ids]] = LRUCache(KEPT_BYTES, _size)
        self._lock = threading.Lock()

    def known(self, session: Session, kind: Kind, chosen: Filter) -> Ids | None:
        with self._lock:
            kept = self._kept.get(_key(kind, chosen))
        return kept[1] if kept and kept[0] == _last_change(session) else None

    def find(self, session: Session, kind: Kind, chosen: Filter) -> Ids:
        ids = item_ids(session, Item.id, Item.kind == kind, *chosen.conditions(kind))
        if _size(entry := (_last_change(session), ids)) <= KEPT_BYTES:
            with self._lock:
                self._kept[_key(kind, chosen)] = entry
        return ids


def item_ids(session: Session, column: SQLColumnExpression[int], *conditions: Condition) -> Ids:
    return parsed_ids(session.scalar(select(joined(column)).where(*conditions)))


def joined(column: SQLColumnExpression[int]) -> ColumnElement[Any]:
    """Ids as one text, which is read several times as fast as a row for each."""
    return func.aggregate_strings(cast(column, String), " ")


def parsed_ids(text: str | None) -> Ids:
    return np.fromstring(text or "", np.int64, sep=" ")


def _key(kind: Kind, chosen: Filter) -> str:
    return content_hash(json.dumps([kind, chosen.labels, chosen.tests]))


def _last_change(session: Session) -> int:
    return session.get_one(State, 1).last_change


def _size(entry: tuple[int, Ids]) -> int:
    return entry[1].nbytes + _ENTRY_BYTES
