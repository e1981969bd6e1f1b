"""SIGKILL at random moments of adding, deleting, importing and switching."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from tests.support import TUWEN, finished, run, server, shape, wait_until, zipped
from tuwen_models.disk import content_hash

IMPORTED = 24  # photos in each import


class Ledger:
    """What the server has acknowledged. Only a write that was cut off may go either way."""

    def __init__(self, models):
        self.models = models
        self.kept, self.deleted, self.jobs = {}, {}, []
        self._numbers = itertools.count()

    def write(self, http, chance, most=None):
        with suppress(httpx2.TransportError):
            mine = []
            for number in itertools.islice(self._numbers, most):
                photo = shape("square", f"killed{number}")
                form = {"caption": f"Number {number}.", "external_id": number}
                added = http.post("/v1/images", files={"image": photo}, data=form)
                mine.append(added.raise_for_status().json()["id"])
                self.kept[mine[-1]] = photo, [form["caption"]]
                if chance.random() < 0.5:
                    victim = mine.pop(chance.randrange(len(mine)))
                    photo, _ = self.kept.pop(victim)
                    http.delete(f"/v1/images/{victim}").raise_for_status()
                    self.deleted[victim] = content_hash(photo)

    def check(self, http, data):
        for accepted in self.jobs:
            result = finished(http, accepted)["result"]
            if "photos" in result:
                assert (sum(result["photos"].values()), result["failed"]) == (IMPORTED, 0)
            else:
                assert http.get("/readyz").json()["model"] == result["model"]
        self.jobs.clear()

        listed = {item["id"]: item for item in _all(http, "/v1/images", "items")}
        assert listed.keys().isdisjoint(self.deleted)
        for item_id, (photo, captions) in self.kept.items():
            assert (listed[item_id]["content_hash"], listed[item_id]["captions"]) == (
                content_hash(photo),
                captions,
            )
        found = [hit["id"] for hit in _all(http, "/v1/search/images", "results")]
        assert sorted(found) == sorted(listed)
        assert len({(i["name"], i["content_hash"]) for i in listed.values()}) == len(listed)
        files = {path.name: path for path in data.glob("originals/*/*")}
        for item in listed.values():
            assert content_hash(files[item["content_hash"]].read_bytes()) == item["content_hash"]
        assert files.keys().isdisjoint(self.deleted.values())
        return listed


def _all(http, path, field):
    items, query = [], {"q": "a square", "k": 1000} if field == "results" else {"limit": 1000}
    while True:
        page = http.get(path, params=query).raise_for_status().json()
        items += page[field]
        if not (page.get("has_more") or page.get("next_cursor")):
            return items
        query |= {"offset": len(items)} if field == "results" else {"cursor": page["next_cursor"]}


def _family(pid):
    listing = run("-e", "-o", "pid=,ppid=", program=["ps"]).stdout.splitlines()
    parents, family = dict(map(int, line.split()) for line in listing), [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def kill_rounds(folder, data, models, rounds, seed=0):
    """Two clients add and delete throughout. In turn there is also a switch, an import by a job,
    an import by command, or nothing. The server, its worker and the command die together."""
    chance, ledger, cut_off = random.Random(seed), Ledger(models), None
    for number in range(rounds + 1):
        with server(folder / "log") as http:
            if cut_off:
                assert "0 updated" in run("import", cut_off).stdout
            listed = ledger.check(http, data)
            names = {item["name"] for item in listed.values()}
            assert not cut_off or {path.name for path in cut_off.iterdir()} <= names
            if number == rounds:
                return len(ledger.kept), len(ledger.deleted)
            if number == 0:  # On a slow machine, every kill may come before the first reply.
                ledger.write(http, random.Random(0), most=6)
            command, cut_off = _start(ledger, http, folder / f"import{number}", number)
            with ThreadPoolExecutor(2) as pool:
                writers = [
                    pool.submit(ledger.write, http, random.Random(chance.random()))
                    for _ in range(2)
                ]
                time.sleep(chance.uniform(0.02, 1.5))
                for pid in _family(http.process.pid) + ([command.pid] if command else []):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            for writer in writers:
                writer.result()
            if command:
                command.wait()
            print(f"Kill {number + 1}: {len(ledger.kept)} kept so far", file=sys.stderr)
    raise AssertionError


def _start(ledger, http, folder, number):
    """Returns once the work is past its process's start."""
    files = {f"{number}-{n}.png": shape("circle", f"{number}-{n}") for n in range(IMPORTED)}
    match number % 4:
        case 0:
            model = ledger.models[number // 4 % len(ledger.models)]
            accepted = http.post(f"/v1/admin/models/{model}/activate")
        case 1:
            accepted = http.post("/v1/imports", files=zipped(files))
        case 2:
            folder.mkdir()
            for name, content in files.items():
                (folder / name).write_bytes(content)
            before = http.get("/v1/stats").json()["images"]
            command = subprocess.Popen([*TUWEN, "import", folder], stderr=subprocess.DEVNULL)
            wait_until(lambda: http.get("/v1/stats").json()["images"] > before)
            return command, folder
        case _:
            return None, None
    ledger.jobs.append(accepted)
    wait_until(lambda: http.get(accepted.headers["location"]).json()["state"] != "queued")
    return None, None
