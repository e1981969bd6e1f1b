"""An index in a Milvus collection."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from grpc import RpcError
from numpy.typing import NDArray
from pymilvus import DataType, MilvusClient, MilvusException

from tuwen.search.ranking import Hit, ranked
from tuwen.search.store import Ids, Marks, Rows
from tuwen_models.encoders import Vectors
from tuwen_models.errors import UnavailableError
from tuwen_models.scoring import Probe

MOST_HITS = 16_384  # Milvus' own limit
IDS_AT_ONCE = 50_000  # of a filter
TIMEOUT_SECONDS = 30

log = logging.getLogger(__name__)


class Milvus:
    def __init__(self, url: str, token: str) -> None:
        with _translated():
            self._client = MilvusClient(url, token=token, timeout=TIMEOUT_SECONDS)

    def call(self, method: str, collection: str, **options: Any) -> Any:
        with _translated():
            return getattr(self._client, method)(collection, timeout=TIMEOUT_SECONDS, **options)


class MilvusIndex:
    """An item without a vector has a row too, so that every item can be accounted for."""

    def __init__(self, milvus: Milvus, name: str, width: int) -> None:
        self._call = partial(milvus.call, collection=name)
        self._width = width

    def exists(self) -> bool:
        return bool(self._call("has_collection"))

    def drop(self) -> None:
        if self.exists():
            self._call("drop_collection")

    def create(self) -> None:
        schema = MilvusClient.create_schema()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("mark", DataType.INT64)
        schema.add_field("usable", DataType.BOOL)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=self._width)
        form = MilvusClient.prepare_index_params()
        form.add_index("vector", "AUTOINDEX", metric_type="IP")
        # Strong, so that a search sees every acknowledged write.
        self._call(
            "create_collection", schema=schema, index_params=form, consistency_level="Strong"
        )

    def load(self) -> None:
        self._call("load_collection")

    def __len__(self) -> int:
        return self.count("usable == true")

    def count_left_out(self) -> int:
        return self.count("usable == false")

    def count(self, condition: str) -> int:
        return int(self._call("query", filter=condition, output_fields=["count(*)"])[0]["count(*)"])

    def holds(self, ids: Ids, marks: Marks) -> NDArray[np.bool_]:
        wanted = f"usable == true and id in {ids.tolist()}"
        rows = self._call("query", filter=wanted, output_fields=["mark"]) if len(ids) else []
        held = {(row["id"], row["mark"]) for row in rows}
        pairs = zip(ids.tolist(), marks.view(np.int64).tolist(), strict=True)
        return np.array([pair in held for pair in pairs], bool)

    def replace(self, stale: Ids, new: Rows) -> None:
        if len(stale):
            self._call("delete", ids=stale.tolist())
        usable = np.isfinite(new.vectors).all(axis=1)
        # Rounded as the index in memory stores them, so that both give the same scores.
        vectors = np.nan_to_num(new.vectors).astype(np.float16).astype(np.float32)
        columns = (new.ids, new.marks.view(np.int64), usable, vectors)
        names = ("id", "mark", "usable", "vector")
        rows = zip(*(column.tolist() for column in columns), strict=True)
        if data := [dict(zip(names, row, strict=True)) for row in rows]:
            self._call("upsert", data=data)

    def search(self, probes: Sequence[Probe], count: int, among: Ids | None = None) -> list[Hit]:
        conditions = ["usable == true"]
        if among is not None:
            parts = (among[n : n + IDS_AT_ONCE] for n in range(0, len(among), IDS_AT_ONCE))
            conditions = [f"usable == true and id in {part.tolist()}" for part in parts]

        def best(probe: Probe, fetch: int) -> tuple[Vectors, Ids]:
            query = {"data": probe.vectors.tolist(), "limit": min(fetch, MOST_HITS)}
            found = [hit for c in conditions for hit in self._call("search", filter=c, **query)[0]]
            pairs = sorted(((hit["distance"], hit["id"]) for hit in found), reverse=True)
            products, ids = zip(*[*pairs, (-np.inf, -1)][:fetch], strict=True)
            return np.array(products, np.float32), np.array(ids, np.int64)

        return ranked(best, probes, count)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (MilvusException, RpcError) as error:
        log.error("Milvus failed: %s", error)  # Clients are not told its address.
        raise UnavailableError(
            "index_unavailable",
            "Milvus cannot be used. If that lasts, see the log and check TUWEN_MILVUS_URL.",
        ) from error
