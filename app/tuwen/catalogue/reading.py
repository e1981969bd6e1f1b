"""Items, pages and counts from the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session, joinedload
from sqlalchemy.orm.attributes import set_committed_value

from tuwen.catalogue.filters import Condition
from tuwen.database import in_chunks
from tuwen.schema import Item, Kind, Label
from tuwen_models.errors import NotFoundError

# Every search runs these, and building a statement takes longer than SQLite takes to answer it.
_ITEMS = select(Item).execution_options(populate_existing=True)
_WHOLE = _ITEMS.where(Item.id.in_(bindparam("ids"))).options(joinedload(Item.labels))
_TEXTS = _ITEMS.where(Item.image_id.in_(bindparam("ids"))).order_by(Item.id)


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
    items = session.scalars(_WHOLE, {"ids": ids}).unique()
    found = {item.id: item for item in items if item.kind == kind}
    if absent := [item_id for item_id in ids if item_id not in found]:
        raise _missing(kind, absent[0])
    if kind == Kind.IMAGE:
        texts: dict[int | None, list[Item]] = {item_id: [] for item_id in found}
        for text in session.scalars(_TEXTS, {"ids": ids}):
            texts[text.image_id].append(text)
        for item in found.values():
            set_committed_value(item, "texts", texts[item.id])
    return [found[item_id] for item_id in ids]


def list_items(
    session: Session,
    kind: Kind,
    conditions: list[Condition],
    after_id: int,
    limit: int,
    newest_first: bool,
) -> Page:
    """Pages follow ids, so writes between two pages skip and repeat nothing."""
    matching = select(Item.id).where(Item.kind == kind, *conditions)
    total = session.scalars(select(func.count()).select_from(matching.subquery())).one()
    if after_id:
        matching = matching.where(Item.id < after_id if newest_first else Item.id > after_id)
    order = Item.id.desc() if newest_first else Item.id.asc()
    ids = session.scalars(matching.order_by(order).limit(limit + 1)).all()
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
