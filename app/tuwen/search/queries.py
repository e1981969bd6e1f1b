"""Searches: a query's vector, the index, then catalogue rows."""

from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.orm import Session

from tuwen.catalogue.filters import Filter
from tuwen.catalogue.reading import get_item, whole_items
from tuwen.database import Database, in_chunks
from tuwen.schema import Item, Kind
from tuwen.search.generation import Generation
from tuwen.search.index import Hit
from tuwen_models.encoders import Vectors
from tuwen_models.errors import NotFoundError
from tuwen_models.images import decode
from tuwen_models.words import plain_text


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
        space = self.generation.space
        warnings = space.texts.review(text)
        return Query(
            space.embed_texts(space.texts.encode([text]))[0], Kind.CAPTION, warnings=warnings
        )

    def by_upload(self, data: bytes) -> Query:
        space = self.generation.space
        return Query(space.embed_images(space.images.encode([decode(data).pixels]))[0], Kind.IMAGE)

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
        self.generation.catch_up()
        end = window.offset + window.k
        with self.database.read() as session:
            ranking = self._rank(session, kind, query, window, end + 1)
            page = dict(ranking[window.offset : end])
            hits = [(item, page[item.id]) for item in whole_items(session, kind, list(page))]
        return Results(hits, len(ranking) > end, self.generation.space.id, query.warnings)

    def _rank(
        self, session: Session, kind: Kind, query: Query, window: Window, wanted: int
    ) -> list[Hit]:
        """At least `wanted` hits if there are that many. FAISS applies the filter as it scans."""
        among = None
        if conditions := window.filter.conditions(kind):
            among = session.scalars(select(Item.id).where(Item.kind == kind, *conditions)).all()
        probes = self.generation.space.scoring.probes(query.vector[None], kind == query.kind)
        count = wanted + 1
        while True:
            hits = self.generation.indexes[kind].search(probes, count, among)
            if window.min_score is not None:
                hits = [hit for hit in hits if hit[1] >= window.min_score]
            shown = _presentable(session, kind, [hit for hit in hits if hit[0] != query.image_id])
            if len(shown) >= wanted or len(hits) < count:
                return shown
            count *= 4


def _presentable(session: Session, kind: Kind, hits: list[Hit]) -> list[Hit]:
    """Without items that were deleted a moment ago, or captions that repeat a better one."""
    distinct: dict[int | str, Hit] = {}
    for chunk in in_chunks(hits):
        query = select(Item.id, Item.text).where(Item.id.in_(dict(chunk)))
        texts = dict(session.execute(query).all())
        for hit in chunk:
            if (text := texts.get(hit[0])) is not None:
                key = plain_text(text) if kind == Kind.CAPTION else hit[0]
                distinct.setdefault(key, hit)
    return list(distinct.values())
