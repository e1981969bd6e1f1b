"""Retraining through a real server: how long it takes, and what a busy client sees meanwhile.

python -m benchmarks.retrain_over_http time PASCAL       # call to answer, then shuffled labels
python -m benchmarks.retrain_over_http load PASCAL       # search, add and delete throughout
python -m benchmarks.retrain_over_http switch PASCAL     # over 100,000 stored items

TUWEN_CACHE_DIR may hold Pascal's features, which shortens the import.
"""

import os
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select

from tests.support import ADMIN_KEY, BusyClient, finished, run, server
from tuwen.database import Database, in_chunks
from tuwen.schema import Change, Feature, Item, State
from tuwen.settings import Settings
from tuwen_models.disk import content_hash

ITEMS = 100_000


@contextmanager
def imported(pascal):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(TUWEN_DATA_DIR=f"{scratch}/data", TUWEN_ADMIN_KEY=ADMIN_KEY)
        os.environ.pop("TUWEN_DATABASE_URL", None)
        run("import", pascal)
        os.environ.update(TUWEN_CACHE_DIR=f"{scratch}/cache")  # Only stored features from here on.
        yield Path(scratch)


def until_it_answers(http, title, path, **body):
    start = time.perf_counter()
    job = finished(http, http.post(path, json=body))
    result, model = job["result"], http.get("/v1/search/images?q=a+dog").json()["model"]
    assert model == result["model" if result["activated"] else "previous"]
    print(f"{title}: {time.perf_counter() - start:.1f} s. {result.get('reason', '')}", flush=True)
    return job


def switch_to(http, title, model):
    return until_it_answers(http, title, f"/v1/admin/models/{model}/activate")


def time_retrain(pascal):
    with imported(pascal) as scratch, server(scratch / "log") as http:
        # Without the files, encoding a photo again would fail.
        (scratch / "data/originals").rename(scratch / "originals")
        job = until_it_answers(http, "Retrain", "/v1/admin/retrain")
        print(*job["log"], job["result"]["index"], sep="\n")
        switch_to(http, "Rollback", "pretrained")
        photos = http.get("/v1/images?limit=1000").json()["items"]
        for seed in range(5):
            labels = random.Random(seed).sample([p["labels"] for p in photos], len(photos))
            edits = [{"id": p["id"], "labels": own} for p, own in zip(photos, labels, strict=True)]
            http.patch("/v1/images", json={"items": edits}).raise_for_status()
            until_it_answers(http, "Shuffled labels", "/v1/admin/retrain")


def report(title, client):
    p50, p95 = 1000 * np.quantile(client.search_seconds, [0.5, 0.95])
    count = len(client.search_seconds)
    print(f"{title}: {count} searches, p50 {p50:.0f} ms, p95 {p95:.0f} ms", flush=True)
    client.search_seconds = []


def under_load(pascal):
    with imported(pascal) as scratch, server(scratch / "log") as http, BusyClient(http) as client:
        time.sleep(20)
        report("Idle", client)
        model = until_it_answers(http, "Retrain", "/v1/admin/retrain")["result"]["model"]
        report("During the retrain", client)
        for title, target in (("Rollback", "pretrained"), ("Switch", model)) * 3:
            switch_to(http, title, target)
        report("During the rollbacks and switches", client)
        time.sleep(20)
        report("Idle again", client)
        client.stop()
        print(f"No request failed. {len(client.kept)} added and {len(client.deleted)} deleted.")


def multiply(database, wanted):
    """More photos, as rows whose features are real ones with noise. They have no files."""
    chance = np.random.default_rng(0)
    with database.write() as session:
        of_photos = select(Feature).join(Item, Item.content_hash == Feature.content_hash)
        real = session.scalars(of_photos.where(Item.kind == "image")).all()
        state, first = session.get_one(State, 1), len(session.scalars(select(Item.id)).all()) + 1
        for ids in in_chunks(range(first, wanted + 1), 5000):
            items, features, changes = [], [], []
            for n in ids:
                key, source = content_hash(str(n)), real[n % len(real)]
                vector = np.frombuffer(source.vector, "<f4")
                noisy = (vector + chance.normal(0, 0.3 * vector.std(), len(vector))).astype("<f4")
                state.last_change += 1
                items.append({"id": n, "kind": "image", "content_hash": key, "text": str(n)})
                features.append(
                    {"content_hash": key, "fingerprint": source.fingerprint, "vector": noisy.data}
                )
                changes.append({"item_id": n, "kind": "image", "number": state.last_change})
            sized = [item | {"width": 1, "height": 1} for item in items]
            for table, rows in ((Item, sized), (Feature, features), (Change, changes)):
                session.execute(insert(table), rows)


def time_switch(pascal):
    with imported(pascal) as scratch:
        multiply(Database(Settings()), ITEMS)
        with server(scratch / "log") as http:
            print(http.get("/v1/stats").json())
            job = until_it_answers(http, "Retrain, kept", "/v1/admin/retrain", activate="never")
            model = job["result"]["model"]
            print(switch_to(http, "Switch", model)["result"]["index"])
            switch_to(http, "Rollback", "pretrained")
            with BusyClient(http) as client:
                time.sleep(20)
                report("Idle", client)
                switch_to(http, "Switch, busy", model)
                switch_to(http, "Rollback, busy", "pretrained")
                report("During both", client)
                client.stop()


if __name__ == "__main__":
    {"time": time_retrain, "load": under_load, "switch": time_switch}[sys.argv[1]](sys.argv[2])
