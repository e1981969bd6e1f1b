"""Two replicas and two workers that share nothing but PostgreSQL and a bucket."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest

from tests.admin import retrain, search
from tests.support import TUWEN, finished, server, shape, wait_until, zipped

pytestmark = [
    pytest.mark.long,
    pytest.mark.parametrize("backend", ["postgres+s3"], indirect=True),
]


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.workers = {name: self._worker(name) for name in ("w1", "w2")}
        with ThreadPoolExecutor() as pool:  # All four meet a database without tables.
            self.replicas = list(pool.map(self._replica, ("r1", "r2")))

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def worker_that(self, pattern):
        return wait_until(lambda: [n for n in self.workers if re.search(pattern, self.log(n))])[0]

    def _environment(self, name):
        return os.environ | {"TUWEN_DATA_DIR": str(self._folder / name)}

    def _replica(self, name):
        started = server(self._folder / f"{name}.log", "--no-worker", env=self._environment(name))
        return self._stack.enter_context(started)

    def _worker(self, name):
        with (self._folder / f"{name}.log").open("w") as log:
            command, environment = [*TUWEN, "worker"], self._environment(name)
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def add(http, seed):
    form = {"metadata": f'{{"seed": "{seed}"}}'}
    return http.post("/v1/images", files={"image": shape("square", seed)}, data=form)


def ids(http, **options):
    return {hit["id"] for hit in search(http, "a shape", k=1000, **options)["results"]}


def test_a_cluster_loses_nothing_and_recovers_by_itself(cluster, postgres, coded):
    first, second = cluster.replicas
    imported = finished(first, first.post("/v1/imports", files=zipped(coded)))
    assert imported["result"]["photos"]["added"] == 36

    def write(number):
        own, other = cluster.replicas[:: 1 if number % 2 else -1]
        photo = add(own, number).raise_for_status().json()["id"]
        assert ids(other, filter=f'{{"seed": "{number}"}}') == {photo}  # With no wait.
        if number % 3 == 0:
            other.delete(f"/v1/images/{photo}").raise_for_status()
            assert photo not in ids(own)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(24)))
    kept = ids(first)
    assert len(kept) == 36 + 16

    model = finished(second, retrain(second))["result"]["model"]
    wait_until(lambda: search(first, "zorv")["model"] == model, 120)

    files = {f"{n}.png": shape("triangle", f"bulk{n}") for n in range(520)}
    accepted = first.post("/v1/imports", files=zipped(files))
    owner, helper = map(cluster.worker_that, ("Job 3 runs", "Job 3 gets help"))
    assert owner != helper
    wait_until(lambda: first.get("/v1/stats").json()["images"] > len(kept) + 100)
    cluster.workers[owner].kill()
    first.process.kill()
    wait_until(lambda: "Job 3 runs" in cluster.log(helper), 60)

    kept.add(add(second, "before").raise_for_status().json()["id"])
    postgres.stop()
    assert add(second, "during").json()["code"] == "database_unavailable"
    postgres.start()

    def recovered():
        with suppress(httpx2.HTTPStatusError):
            return add(second, "after").raise_for_status().json()["id"]

    kept.add(wait_until(recovered, 60))
    result = finished(second, accepted)["result"]
    assert (sum(result["photos"].values()), result["failed"]) == (520, 0)
    found = ids(second)
    assert kept < found
    assert len(found) == len(kept) + 520
    assert second.get(f"/v1/images/{max(found)}/original").status_code == 200
