"""python -m benchmarks.faults kills|load PASCAL: SIGKILLs at random moments, or 64 clients."""

import argparse
import itertools
import multiprocessing
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np
import psutil

from benchmarks import inputs
from benchmarks.harness import scratch, timed
from tests.kills import kill_rounds
from tests.support import run, server, write_coded

KILLS = 50
CLIENTS, MINUTES = 64, 10
MIX = {"text": 40, "list": 15, "thumbnail": 15, "photo": 10, "add": 8, "edit": 5, "delete": 5}
MIX |= {"question": 1, "bad": 1}


def kills(_pascal):
    with scratch() as folder:
        (folder / "coded").mkdir()
        run("train", "retrieval", write_coded(folder / "coded"), "--out", folder / "bundle")
        model = run("models", "add", folder / "bundle").stdout.split()[1].rstrip(".")
        kept, deleted = kill_rounds(folder, folder / "data", [model, "pretrained"], KILLS)
        print(
            f"After {KILLS} kills, {kept} added photos are whole and {deleted} deleted ones gone."
        )


def _client(seed, url, headers, texts, photos, until):
    chance, statuses, own = random.Random(seed), Counter(), []
    with httpx2.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as http:
        for turn in itertools.count():
            if time.time() > until:
                break
            (action,) = chance.choices(list(MIX), MIX.values()) if own else ["add"]
            # New bytes and words each time, so that every cache fills and turns over.
            text = f"{chance.choice(texts)} {turn}"
            photo = {"image": chance.choice(photos).read_bytes() + chance.randbytes(8)}
            match action:
                case "text":
                    response = http.get("/v1/search/images", params={"q": text, "k": 20})
                case "list":
                    response = http.get("/v1/images?order=newest")
                case "thumbnail":
                    response = http.get(chance.choice(own)["thumbnail_url"])
                case "photo":
                    response = http.post("/v1/search/captions", files=photo)
                case "add":
                    response = http.post("/v1/images", files=photo, data={"caption": text})
                    own += [response.json()] * response.is_success
                case "edit":
                    change = {"labels": [str(turn % 7)]}
                    response = http.patch(f"/v1/images/{chance.choice(own)['id']}", json=change)
                case "delete":
                    response = http.delete(f"/v1/images/{own.pop()['id']}")
                case "question":
                    response = http.post(
                        "/v1/answers", files=photo, data={"question": "What is it?"}
                    )
                case _:
                    response = http.post("/v1/images", files={"image": photo["image"][:900]})
            statuses[response.status_code] += 1
            time.sleep(int(response.headers.get("retry-after", 0)))
    return statuses


def _clients(*arguments):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(lambda seed: _client(seed, *arguments), range(CLIENTS)), Counter())


def load(pascal):
    texts, photos = inputs.captions(pascal), inputs.photos(pascal)
    with scratch() as folder, server(folder / "log") as http:
        http.post("/v1/answers", files={"image": photos[0].read_bytes()}, data={"question": "Who?"})
        began, process = time.time(), psutil.Process(http.process.pid)
        arguments = (str(http.base_url), dict(http.headers), texts, photos, began + 60 * MINUTES)
        # In a process of their own, so that they do not delay the health checks on this side.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            clients, health, memory = pool.apply_async(_clients, arguments), [], {}
            while not clients.ready():
                health.append(timed(lambda: http.get("/healthz").raise_for_status()))
                memory[int(time.time() - began) // 60] = process.memory_info().rss / 1e9
                time.sleep(0.1)
            print(f"Statuses: {dict(clients.get())}")
        p50, p99, most = 1000 * np.quantile(health, [0.5, 0.99, 1])
        late = sum(seconds > 0.1 for seconds in health)
        print(f"/healthz: p50 {p50:.0f} ms, p99 {p99:.0f} ms, most {most:.0f} ms")
        print(f"  {late} of {len(health)} took over 100 ms")
        print("GB at the end of each minute:", *(f"{size:.2f}" for size in memory.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["kills", "load"])
    parser.add_argument("pascal", type=Path)
    parser.add_argument("--minutes", type=float, default=MINUTES)
    options = parser.parse_args()
    MINUTES = options.minutes
    {"kills": kills, "load": load}[options.name](options.pascal.resolve())
