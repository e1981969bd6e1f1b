"""Photos, data sets and processes that tests share."""

import csv
import io
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
from PIL import Image, ImageDraw

from tuwen.demo import sample_photo

ADMIN_KEY = "an-admin-key-for-tests"
TUWEN = (sys.executable, "-m", "tuwen")
SHAPES = {"circle": "red", "square": "blue", "triangle": "green"}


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
        process.send_signal(signal.SIGINT)
        process.wait(60)
