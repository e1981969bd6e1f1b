"""Items, pages and counts from the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session, selectinload

from tuwen.catalogue.filters import Condition
from tuwen.database import in_chunks
from tuwen.schema import Item, Kind, Label
from tuwen_models.errors import NotFoundError


@dataclass(frozen=True)
class Page:
    items: list[Item]
    total: int
    last_id: int | None  # where the next page starts, if there is one


def get_item(session: Session, kind: Kind, item_id: int) -> Item:
    item = session.get(Item, item_id)
    if item is None or item.kind != kind or item in session.deleted:
        raise _missing(kind, item_id)
    return item


def whole_items(session: Session, kind: Kind, ids: Sequence[int]) -> list[Item]:
    """In the order of `ids`, with labels and texts loaded, for use after the session ends."""
    related = (Item.labels, Item.texts) if kind == Kind.IMAGE else (Item.labels,)
    query = select(Item).where(Item.id.in_(ids), Item.kind == kind)
    query = query.options(*map(selectinload, related)).execution_options(populate_existing=True)
    found = {item.id: item for item in session.scalars(query)}
    if absent := [item_id for item_id in ids if item_id not in found]:
        raise _missing(kind, absent[0])
    return [found[item_id] for item_id in ids]


def list_items(
    session: Session, kind: Kind, conditions: list[Condition], after_id: int, limit: int
) -> Page:
    """Oldest first. Pages follow ids, so writes between two pages skip and repeat nothing."""
    matching = select(Item.id).where(Item.kind == kind, *conditions)
    total = session.scalars(select(func.count()).select_from(matching.subquery())).one()
    ids = session.scalars(
        matching.where(Item.id > after_id).order_by(Item.id).limit(limit + 1)
    ).all()
    last_id = ids[limit - 1] if len(ids) > limit else None
    return Page(whole_items(session, kind, ids[:limit]), total, last_id)


def count_items(session: Session) -> dict[str, int]:
    by_kind = dict(session.execute(select(Item.kind, func.count()).group_by(Item.kind)).all())
    labels = session.scalars(select(func.count(Label.name.distinct()))).one()
    return {f"{kind}s": by_kind.get(kind, 0) for kind in Kind} | {"labels": labels}


def count_labels(session: Session) -> dict[str, int]:
    counts = select(Label.name, func.count()).group_by(Label.name).order_by(Label.name)
    return dict(session.execute(counts).all())


def unused_hashes(session: Session, keys: list[str]) -> list[str]:
    used = {
        key
        for chunk in in_chunks(keys)
        for key in session.scalars(select(Item.content_hash).where(Item.content_hash.in_(chunk)))
    }
    return [key for key in keys if key not in used]


def _missing(kind: Kind, item_id: int) -> NotFoundError:
    return NotFoundError(
        "not_found", f"There is no {kind} with the id {item_id}. GET /v1/{kind}s lists them."
    )
