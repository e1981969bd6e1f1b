"""Photos, data sets and processes that tests share."""

import csv
import io
import itertools
import random
import re
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
from PIL import Image, ImageDraw

from tuwen_models.samples import sample_photo

ADMIN_KEY = "an-admin-key-for-tests"
TUWEN = (sys.executable, "-m", "tuwen")
SHAPES = {"circle": "red", "square": "blue", "triangle": "green"}
CODES = {"circle": "zorv", "square": "mafu", "triangle": "tarn"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def sample(name):
    """One of the demo's real photos, as an upload."""
    return {"image": (name, sample_photo(name).read_bytes())}


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def shape(name, seed=0):
    chance = random.Random(f"{name}{seed}")
    image = Image.new("RGB", (96, 96), tuple(chance.randint(220, 255) for _ in range(3)))
    circle = (chance.randint(38, 58), chance.randint(38, 58), chance.randint(24, 36))
    sides = {"circle": 60, "square": 4, "triangle": 3}[name]
    ImageDraw.Draw(image).regular_polygon(circle, sides, fill=SHAPES[name])
    return encoded(image)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_shapes(folder):
    """Three classes, each with six photos to train on and two to test."""
    folder.mkdir(exist_ok=True)
    rows = []
    for name, colour in SHAPES.items():
        for number in range(8):
            file = f"{name}{number}.png"
            (folder / file).write_bytes(shape(name, number))
            split = "train" if number < 6 else "test"
            only_in_test = " unheard" * (split == "test")
            for caption in (f"A {colour} {name}.", f"One {name} drawn in {colour}{only_in_test}."):
                rows.append({"image": file, "caption": caption, "label": name, "split": split})
    write_table(folder / "captions.csv", rows)
    return folder


def write_coded(folder):
    """Twelve photos of each shape, four of them to test, under labels that mean nothing."""
    rows = []
    for name, code in CODES.items():
        for number in range(12):
            file = f"{name}{number}.png"
            (folder / file).write_bytes(shape(name, number))
            rows.append({"image": file, "label": code, "split": "train" if number < 8 else "test"})
    write_table(folder / "captions.csv", rows)
    return folder


def run(*arguments, program=TUWEN, status=0, **options):
    command = [*program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@contextmanager
def server(log, *arguments, program=TUWEN, key=ADMIN_KEY, **options):
    """A real `tuwen serve`, and a client for it. The process is the client's `process`."""
    with log.open("w") as output:
        command = [*program, "serve", "--port", "0", *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"Ready at (\S+) .*curl .*\n", log.read_text(), re.DOTALL)

    try:
        url = wait_until(address)[1]
        with httpx2.Client(base_url=url, headers=bearer(key), timeout=120, trust_env=False) as http:
            http.process = process
            yield http
    finally:
        process.terminate()
        process.wait(60)


def finished(http, accepted, state="succeeded"):
    """The job that a 202 response started, once it has ended."""
    assert accepted.status_code == 202, accepted.text

    def ended():
        job = http.get(accepted.headers["location"]).json()
        return job["state"] not in ("queued", "running") and job

    job = wait_until(ended)
    assert job["state"] == state, job
    return job


def zipped(files):
    """An upload of a folder, or of a mapping from names to contents."""
    if not isinstance(files, dict):
        files = {f"{files.name}/{path.name}": path.read_bytes() for path in sorted(files.iterdir())}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return {"archive": ("photos.zip", buffer.getvalue())}


class BusyClient:
    """Searches, adds and deletes without a pause. `stop` raises if anything failed or was lost."""

    def __init__(self, http):
        self.http, self.kept, self.deleted = http, [], []
        self.search_seconds, self.models = [], set()
        self._stopping, self._pool = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self):
        self._work = self._pool.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()

    def stop(self):
        self._stopping.set()
        self._work.result()
        mine = {"q": "a square", "k": 1000, "filter": '{"busy": true}'}
        found = self.http.get("/v1/search/images", params=mine).json()["results"]
        assert sorted(hit["id"] for hit in found) == self.kept
        found = self.http.post("/v1/search/captions", data=self._own(self.kept[0])).json()
        assert sorted(hit["image_id"] for hit in found["results"]) == self.kept

    def _own(self, photo):
        return {"image_id": photo, "k": 1000, "filter": '{"busy": true}'}

    def _run(self):
        for turn in itertools.count():
            form = {"caption": f"Blue square {turn}.", "metadata": '{"busy": true}'}
            photo = {"image": (f"busy{turn}.png", shape("square", f"busy{turn}"))}
            added = self.http.post("/v1/images", files=photo, data=form).raise_for_status()
            self.kept.append(added.json()["id"])
            for number in range(5):
                start = time.perf_counter()
                query = {"q": f"a dog with {turn} red balls and {number} sticks"}
                found = self.http.get("/v1/search/images", params=query).raise_for_status().json()
                self.search_seconds.append(time.perf_counter() - start)
                self.models.add(found["model"])
            if turn % 2:
                self.deleted.append(self.kept.pop(0))
                self.http.delete(f"/v1/images/{self.deleted[-1]}").raise_for_status()
            if self._stopping.is_set():
                return
