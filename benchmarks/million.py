"""Search at 1,000,000 vectors, and the same form of index on 10,000 real photos."""

import shutil
import time
from contextlib import contextmanager
from unittest.mock import patch

import faiss
import numpy as np
from sqlalchemy import select

from benchmarks.growth import CATALOGUES, LARGE, SMALL
from benchmarks.harness import KEPT, compare_servers, in_turns, peak_bytes, report, use
from benchmarks.speed import by_text
from tests.made_up import add_photos, lot
from tests.support import server, wait_until
from tuwen.catalogue.filters import Filter
from tuwen.schema import Feature, Kind
from tuwen.search import building, partition
from tuwen.search.queries import Query, Searcher, Window
from tuwen.search.upkeep import keep_up
from tuwen.service import Service
from tuwen.settings import Settings
from tuwen_models.scoring import COSINE, unit_length
from tuwen_models.spaces import pretrained_space

COUNT, AT_ONCE, K = 1_000_000, 10_000, 10
FOLDER = KEPT / "million"
LIKENESS = 0.7  # to the real photo that a vector is made from, once the mean is taken away
SHARES = {"50%": 5000, "1%": 100, "0.01%": 1}  # of the 10,000 lots


def open_service(folder):
    use(folder)
    return Service(Settings())


def real_vectors():
    with open_service(CATALOGUES[LARGE]).database.read() as session:
        stored = session.scalars(select(Feature.vector).order_by(Feature.content_hash))
        return unit_length(np.array([np.frombuffer(vector, "<f4") for vector in stored]))


def made_vectors(real):
    """Each is a real one plus Gaussian noise, so that all keep the real mean and covariance."""
    chance, mean = np.random.default_rng(0), real.mean(0)
    variances, directions = np.linalg.eigh(np.cov(real.T))
    colouring = (directions * np.sqrt(variances.clip(0) * (1 - LIKENESS**2))).T.astype(np.float32)
    for _ in range(COUNT // AT_ONCE):
        noise = chance.standard_normal((AT_ONCE, len(mean)), np.float32) @ colouring
        yield unit_length(mean + LIKENESS * (chance.choice(real, AT_ONCE) - mean) + noise)


def encoded(texts):
    space = pretrained_space()
    return space.embed_texts(space.texts.encode(texts))


def recall(found, expected):
    return np.mean([np.isin(right, own).mean() for own, right in zip(found, expected, strict=True)])


def on_real_photos(queries):
    """They are too few to be partitioned, or to have clusters skipped, so both limits go."""
    generation = open_service(CATALOGUES[LARGE]).new_generation("pretrained")
    generation.catch_up()
    index = generation.indexes[Kind.IMAGE]

    def ranked(vectors):
        return np.array(
            [[n for n, _ in index.search(COSINE.probes(v[None]), 100)] for v in vectors]
        )

    vectors = {name: encoded(texts) for name, texts in queries.items()}
    expected = {name: ranked(own) for name, own in vectors.items()}
    with patch.object(building, "EXACT_UP_TO", 0), patch.object(partition, "LEAST_READ", 0):
        keep_up(generation, lambda: None)
    generation.snapshots[Kind.IMAGE].unlink()
    print(f"{len(index):,} real photos, {index.partition.effort}")
    for name, own in vectors.items():
        found = ranked(own)
        for k in (K, 100):
            share = recall(found[:, :k], expected[name][:, :k])
            print(f"  recall@{k} of {len(own)} {name}: {share:.4f}")


@contextmanager
def started(title):
    use(FOLDER)
    start = time.perf_counter()
    with server(FOLDER / "log", "--no-worker") as http:
        print(f"{title}: ready in {time.perf_counter() - start:.1f} s", flush=True)
        yield http
        print(f"{title}: peak {peak_bytes(http.process.pid) / 1e9:.2f} GB", flush=True)


def at_a_million(queries):
    real, filled = real_vectors(), FOLDER / "filled"
    if not filled.exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        database = open_service(FOLDER).database
        for vectors in made_vectors(real):
            add_photos(database, pretrained_space().images.fingerprint, vectors)
        filled.touch()
    if not list(FOLDER.glob("data/indexes/*.zip")):
        with started("First start"):
            start = time.perf_counter()
            wait_until(lambda: list(FOLDER.glob("data/indexes/*.zip")), seconds=1800)
            print(f"Partitioned {time.perf_counter() - start:.0f} s later", flush=True)

    flat = faiss.IndexFlatIP(real.shape[1])
    for vectors in made_vectors(real):
        flat.add(vectors)
    _over_http(flat, queries)
    _beside_flat(flat, encoded(queries["captions"][:20]))


def _metadata(lots):
    return lots and f'{{"lot": {{"lt": {lots}}}}}'


def _over_http(flat, queries):
    lots_of_rows = lot(np.arange(1, COUNT + 1))
    use(CATALOGUES[SMALL])
    with server(KEPT / "log", "--no-worker") as small, started("Restart") as large:
        servers = {f"{COUNT:,} photos": large, f"{SMALL:,} photos": small}
        compare_servers(servers, ("Text to photos", by_text, queries["captions"][-150:], 10, 1))
        for name, texts in queries.items():
            texts = texts[:200]
            scores = (
                encoded(texts)
                @ faiss.rev_swig_ptr(flat.get_xb(), COUNT * flat.d).reshape(COUNT, -1).T
            )
            for share, lots in {"100%": None, **SHARES}.items():
                kept = np.flatnonzero(lots_of_rows < (lots or np.inf))
                expected = [kept[np.argpartition(-row[kept], K)[:K]] + 1 for row in scores]
                options = {"k": K, "filter": _metadata(lots) or "{}"}
                replies = [large.get("/v1/search/images", params=options | {"q": q}) for q in texts]
                found = [[hit["id"] for hit in reply.json()["results"]] for reply in replies]
                share_found = recall(found, expected)
                print(f"Recall@{K} of {len(texts)} {name} among {share}: {share_found:.4f}")


def _beside_flat(flat, vectors):
    """From a query's vector to catalogue rows. The baseline scans everything and reads no row."""
    service = open_service(FOLDER)
    generation = service.new_generation("pretrained")
    searcher, index = Searcher(service.database, generation), generation.indexes[Kind.IMAGE]
    print(index.partition.effort)

    def search(lots, first_use):
        def one(vector):
            if first_use:
                generation.matches = type(generation.matches)()
            window = Window(K, filter=Filter.parse(metadata=_metadata(lots)))
            searcher.search(Kind.IMAGE, Query(vector, Kind.CAPTION), window)

        return one

    sides = {"index alone": lambda v: index.search(COSINE.probes(v[None]), K)}
    sides["with its rows"] = search(None, False)
    for share, lots in SHARES.items():
        sides[f"{share} filter, new each time"] = search(lots, True)
        sides[f"{share} filter, used before"] = search(lots, False)
    sides["IndexFlatIP"] = lambda vector: flat.search(vector[None], K)
    report(f"Top {K} of {COUNT:,}", in_turns(sides, list(vectors), turn=5))
