"""The partitioned form, on catalogues whose items are rows with made-up features."""

import errno
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sqlalchemy import select

from tests.made_up import add_photos, lot, made_up
from tests.support import sample, wait_until
from tuwen.catalogue.filters import Filter
from tuwen.schema import Item, Kind
from tuwen.search import building, partition
from tuwen.search.queries import Query, Searcher, Window
from tuwen.search.snapshots import writing
from tuwen.search.upkeep import keep_up
from tuwen_training.everyday import QUERIES

COUNT = 3000


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(building, "EXACT_UP_TO", 1000)
    monkeypatch.setattr(partition, "LEAST_READ", 0)
    monkeypatch.setattr(partition, "LADDER", ((0.5, 400), (1, 500)))
    monkeypatch.setattr("tuwen.search.upkeep.QUERIES", ["sunset", "a muddy path", "雪山"])


@pytest.fixture
def vectors(service, pretrained):
    stored = made_up(COUNT, 0)
    add_photos(service.database, pretrained.images.fingerprint, stored)
    return dict(enumerate(stored, start=1))


def opened(service):
    generation = service.new_generation("pretrained")
    generation.catch_up()
    generation.check_counts()
    return generation


def found(service, generation, query, k=10, offset=0, metadata=None):
    window = Window(k, offset, filter=Filter.parse(metadata=metadata))
    searcher = Searcher(service.database, generation)
    hits = searcher.search(Kind.IMAGE, Query(query, Kind.CAPTION), window).hits
    return [item.id for item, _ in hits]


def exact(vectors, query, k=10):
    scores = np.float16(list(vectors.values())).astype(np.float32) @ query
    return np.array(list(vectors))[np.argsort(-scores)[:k]].tolist()


def recall(service, generation, vectors, **options):
    return np.mean(
        [
            np.isin(exact(vectors, query), found(service, generation, query, **options))
            for query in made_up(20, 1)
        ]
    )


def test_filters_deletes_and_adds_hold_in_the_partitioned_form(service, vectors, pretrained):
    generation = opened(service)
    keep_up(generation, lambda: None)
    assert generation.indexes[Kind.IMAGE].partition
    assert recall(service, generation, vectors) >= 0.98
    for bound in (5000, 100, 10):
        kept = {n: vector for n, vector in vectors.items() if lot(n) < bound}
        metadata = f'{{"lot": {{"lt": {bound}}}}}'
        assert recall(service, generation, kept, metadata=metadata) >= 0.98

    query = made_up(1, 2)[0]
    assert np.isin(found(service, generation, query, 500), exact(vectors, query, 500)).mean() > 0.95

    # More than a shortlist holds, so that hidden codes would crowd out every other.
    best = exact(vectors, query, 600)
    service.catalogue.delete(Kind.IMAGE, best)
    left = {n: vector for n, vector in vectors.items() if n not in best}
    assert np.isin(found(service, generation, query), exact(left, query, 12)).all()
    add_photos(service.database, pretrained.images.fingerprint, query[None])
    assert found(service, generation, query, 1) == [COUNT + 1]


@pytest.mark.parametrize("metadata", [None, '{"lot": {"lt": 5000}}'])
def test_pages_agree_where_the_partition_misses_results(service, vectors, monkeypatch, metadata):
    for module in ("index", "queries"):
        monkeypatch.setattr(f"tuwen.search.{module}.FEW", 100)
    generation, query = opened(service), made_up(1, 2)[0]
    keep_up(generation, lambda: None)
    generation.indexes[Kind.IMAGE].partition.effort = partition.Effort(6, 140)
    pages = [found(service, generation, query, 20, n, metadata) for n in range(0, 300, 20)]
    whole = found(service, generation, query, 300, 0, metadata)
    assert np.ravel(pages).tolist() == whole
    kept = {n: vector for n, vector in vectors.items() if not metadata or lot(n) < 5000}
    assert set(whole) <= set(kept)
    assert set(exact(kept, query, 100)) - set(whole)


def test_a_partition_that_fails_the_recall_check_is_not_used(service, vectors, monkeypatch):
    monkeypatch.setattr(partition, "LADDER", ((0.04, 30),))
    generation = opened(service)
    keep_up(generation, lambda: None)
    index = generation.indexes[Kind.IMAGE]
    assert index.partition is None
    assert not building.is_due(index, snapshot_seconds=0)
    assert recall(service, generation, vectors) == 1


def test_writes_during_a_build_are_in_its_partition(service, vectors, pretrained, monkeypatch):
    monkeypatch.setattr(building, "ROWS_AT_ONCE", 1000)
    generation, new = opened(service), list(made_up(3, 3))
    query, deleted = new[0], []

    def write():
        add_photos(service.database, pretrained.images.fingerprint, new.pop(0)[None])
        deleted.extend(range(len(deleted) + 1, len(deleted) + 101))
        service.catalogue.delete(Kind.IMAGE, deleted[-100:])
        generation.catch_up()

    keep_up(generation, write)
    index = generation.indexes[Kind.IMAGE]
    assert index.partition
    assert found(service, generation, query, 1) == [COUNT + 1]
    assert all(n not in index.partition.shortlist(vectors[n][None]) for n in deleted)


def test_a_snapshot_is_reconciled_with_the_catalogue(service, new_service, vectors, pretrained):
    data, fingerprint = service.settings.data_dir, pretrained.images.fingerprint
    service.database.engine.dispose()
    backup = shutil.copyfile(data / "tuwen.db", data / "backup.db")
    in_snapshot, other = made_up(2, 4)
    add_photos(service.database, fingerprint, in_snapshot[None])
    keep_up(opened(service), lambda: None)

    # The restored database gives the same id and change number to another photo.
    restored = new_service(database_url=f"sqlite:///{backup}")
    add_photos(restored.database, fingerprint, other[None])
    restored.catalogue.delete(Kind.IMAGE, [1])
    generation = restored.new_generation("pretrained")
    assert generation.backlog() == 1
    assert generation.indexes[Kind.IMAGE].partition
    assert found(restored, generation, other, 1) == [COUNT + 1]
    assert found(restored, generation, in_snapshot, 1) != [COUNT + 1]
    generation.check_counts()

    path = generation.snapshots[Kind.IMAGE]
    whole = path.read_bytes()
    for damaged in (whole[:-100], whole[:50_000] + b"damage" + whole[50_006:], b""):
        path.write_bytes(damaged)
        assert restored.new_generation("pretrained").backlog() == COUNT


def test_deleted_vectors_leave_the_snapshot(service, vectors, monkeypatch):
    generation = opened(service)
    path, first = generation.snapshots[Kind.IMAGE], np.float16(vectors[1]).tobytes()

    def delete(ids):
        service.catalogue.delete(Kind.IMAGE, ids)
        generation.catch_up()
        keep_up(generation, lambda: None)

    keep_up(generation, lambda: None)
    assert first in path.read_bytes()
    monkeypatch.setattr(building, "PURGE_SECONDS", 0)
    delete([1])
    assert first not in path.read_bytes()
    monkeypatch.setattr(building, "EXACT_UP_TO", COUNT)
    delete([2])
    assert not path.exists()
    assert generation.indexes[Kind.IMAGE].partition is None


def test_a_server_partitions_in_the_background(vectors, client, service):
    index = service.live.current().indexes[Kind.IMAGE]
    wait_until(lambda: index.partition, seconds=120)
    added = client.post("/v1/images", files=sample("chelsea.png")).json()["id"]
    found = client.post("/v1/search/images", files=sample("chelsea.png")).json()["results"]
    assert found[0]["id"] == added
    with service.database.read() as session:
        assert len(session.scalars(select(Item.id)).all()) == len(index)


def test_searches_beside_writes_and_torch_stay_right(service, vectors):
    """FAISS aborts on an overlap, and its OpenMP runtime is not torch's."""
    generation = opened(service)
    keep_up(generation, lambda: None)
    index, scoring = generation.indexes[Kind.IMAGE], generation.space.scoring
    moving = index.take(np.arange(100, 400))

    def work(turn):
        if turn % 3 == 0:
            index.replace(moving.ids, moving)
        (torch.ones(200, 200) @ torch.ones(200, 200)).sum()
        return index.search(scoring.probes(vectors[turn][None], True), 1)[0][0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(1, 100))) == list(range(1, 100))


def test_recall_holds_for_texts_which_lie_far_from_the_photos(service, vectors, pretrained):
    generation = opened(service)
    keep_up(generation, lambda: None)
    assert generation.indexes[Kind.IMAGE].partition
    texts = pretrained.embed_texts(pretrained.texts.encode(QUERIES[:20]))
    hits = [np.isin(exact(vectors, each), found(service, generation, each)) for each in texts]
    assert np.mean(hits) >= 0.98


def test_a_failed_snapshot_leaves_the_old_one(service, vectors):
    generation = opened(service)
    keep_up(generation, lambda: None)
    path = generation.snapshots[Kind.IMAGE]
    whole = path.read_bytes()

    def write_until_the_disk_is_full():
        with writing(path) as snapshot:
            snapshot.add_rows(generation.indexes[Kind.IMAGE].take(np.arange(1, 9)))
            raise OSError(errno.ENOSPC, "No space")

    with pytest.raises(OSError, match="No space"):
        write_until_the_disk_is_full()
    assert path.read_bytes() == whole
    path.unlink()
    assert len(opened(service).indexes[Kind.IMAGE]) == COUNT


def test_a_rebuild_keeps_little_but_the_index(service, vectors):
    tracemalloc.start()
    generation = opened(service)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.5 * COUNT * 2 * generation.space.width  # Half precision, and no features.
