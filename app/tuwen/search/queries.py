"""Searches: a query's vector, the index, then catalogue rows."""

from dataclasses import dataclass, field

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from tuwen.catalogue.filters import Filter
from tuwen.catalogue.reading import get_item, whole_items
from tuwen.database import Database, in_chunks
from tuwen.schema import Item, Kind
from tuwen.search.generation import Generation
from tuwen.search.index import FEW
from tuwen.search.ranking import Hit
from tuwen.search.store import Ids
from tuwen_models import stages
from tuwen_models.encoders import Vectors
from tuwen_models.errors import NotFoundError
from tuwen_models.words import plain_text

FIRST_LOOK = 64  # hits
_TEXTS = select(Item.id, Item.text).where(Item.id.in_(bindparam("ids")))


@dataclass(frozen=True)
class Window:
    """Which part of the ranking to return."""

    k: int = 3
    offset: int = 0
    min_score: float | None = None
    filter: Filter = field(default_factory=Filter.parse)


@dataclass(frozen=True)
class Query:
    vector: Vectors
    kind: Kind
    image_id: int | None = None  # a stored photo, which must not find itself
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Results:
    hits: list[tuple[Item, float]]
    has_more: bool
    model: str
    warnings: list[str]


@dataclass(frozen=True)
class Searcher:
    """Holds one generation, so that a query and its results come from the same model."""

    database: Database
    generation: Generation

    def by_text(self, text: str) -> Query:
        warnings = self.generation.space.texts.review(text)
        return Query(self.generation.queries.of_text(text), Kind.CAPTION, warnings=warnings)

    def by_upload(self, data: bytes) -> Query:
        return Query(self.generation.queries.of_photo(data), Kind.IMAGE)

    def by_stored_photo(self, image_id: int) -> Query:
        with self.database.read() as session:
            key = get_item(session, Kind.IMAGE, image_id).content_hash
        features = self.generation.photo_features([key]).get(key)
        if features is None:
            raise NotFoundError("not_found", f"Image {image_id} has lost its file. Add it again.")
        return Query(
            self.generation.space.embed_images(features[None].copy())[0], Kind.IMAGE, image_id
        )

    def search(self, kind: Kind, query: Query, window: Window) -> Results:
        end = window.offset + window.k
        with self.database.read() as session:
            self.generation.catch_up_with(session)
            ranking = self._rank(session, kind, query, window, end + 1)
            page = dict(ranking[window.offset : end])
            hits = [(item, page[item.id]) for item in whole_items(session, kind, list(page))]
        return Results(hits, len(ranking) > end, self.generation.space.id, query.warnings)

    def _rank(
        self, session: Session, kind: Kind, query: Query, window: Window, wanted: int
    ) -> list[Hit]:
        """At least `wanted` hits if there are that many."""
        index, chosen = self.generation.indexes[kind], window.filter
        probes = self.generation.space.scoring.probes(query.vector[None], kind == query.kind)

        def best(count: int, among: Ids | None, check: Filter | None = None) -> list[Hit] | None:
            """None if there are too few, and a higher count could give more."""
            with stages.SEARCH.time():
                hits = index.search(probes, count, among)
            if window.min_score is not None:
                hits = [hit for hit in hits if hit[1] >= window.min_score]
            others = [hit for hit in hits if hit[0] != query.image_id]
            shown = _presentable(session, kind, others, check)
            return shown if len(shown) >= wanted or len(hits) < count else None

        among = None
        if chosen.labels or chosen.tests:
            among = self.generation.matches.known(session, kind, chosen)
            # Listing what a wide filter keeps is slow, and enough of the best hits usually pass it.
            worth_it = wanted <= FIRST_LOOK and (among is None or len(among) > FEW)
            if worth_it and (shown := best(FIRST_LOOK, None, chosen)) is not None:
                return shown
            if among is None:
                among = self.generation.matches.find(session, kind, chosen)
        count = wanted + 1
        while (shown := best(count, among)) is None:
            count *= 4
        return shown


def _presentable(session: Session, kind: Kind, hits: list[Hit], check: Filter | None) -> list[Hit]:
    """Without items that fail `check` or were just deleted, and without repeated captions."""
    distinct: dict[int | str, Hit] = {}
    for chunk in in_chunks(hits):
        ids = [item for item, _ in chunk]
        query = _TEXTS.where(*check.conditions(kind, within=ids)) if check else _TEXTS
        texts = dict(session.connection().execute(query, {"ids": ids}).all())
        for hit in chunk:
            if (text := texts.get(hit[0])) is not None:
                key = plain_text(text) if kind == Kind.CAPTION else hit[0]
                distinct.setdefault(key, hit)
    return list(distinct.values())
