"""Retraining through a real server: how long it takes, and what a busy client sees meanwhile.

python -m benchmarks.retrain_over_http time PASCAL       # call to answer, then shuffled labels
python -m benchmarks.retrain_over_http load PASCAL       # search, add and delete throughout
python -m benchmarks.retrain_over_http switch PASCAL     # over 100,000 stored items
"""

import random
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sqlalchemy import func, select

from benchmarks import harness
from tests.made_up import add_photos
from tests.support import BusyClient, finished, server
from tuwen.database import Database
from tuwen.schema import Feature, Item
from tuwen.settings import Settings

ITEMS = 100_000


@contextmanager
def imported(pascal):
    """A copy of the kept catalogue, with an empty feature cache."""
    kept = harness.use_imported(Path(pascal))
    with harness.scratch() as scratch:
        shutil.copytree(kept / "data", scratch / "data")
        yield scratch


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
    with database.read() as session:
        of_photos = select(Feature).join(Item, Item.content_hash == Feature.content_hash)
        stored = session.scalars(of_photos.where(Item.kind == "image")).all()
        lacking = wanted - session.scalar(select(func.count(Item.id)))
    real = np.resize([np.frombuffer(each.vector, "<f4") for each in stored], (lacking, 768))
    noise = np.random.default_rng(0).normal(0, 0.3 * real.std(), real.shape)
    add_photos(database, stored[0].fingerprint, real + noise)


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
