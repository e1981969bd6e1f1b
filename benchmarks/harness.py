"""What the benchmarks share: scratch installations, timing in turns, and the report."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import numpy as np
import platformdirs
import psutil

from tests.support import ADMIN_KEY, TUWEN, run, wait_until

# Exported baselines, made photos and imported catalogues, which later runs use again.
KEPT = platformdirs.user_cache_path("tuwen-benchmarks", ensure_exists=True)
# ONNX Runtime's threads spin for a while after their work, and would slow the other side.
REST_SECONDS = 0.15
OURS = "Tuwen"
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The baselines run on the processor.


def use(folder):
    """From now on, Tuwen's commands work in `folder`."""
    os.environ.pop("TUWEN_DATABASE_URL", None)
    os.environ.update(
        TUWEN_DATA_DIR=f"{folder}/data",
        TUWEN_CACHE_DIR=f"{folder}/cache",
        TUWEN_ADMIN_KEY=ADMIN_KEY,
        TUWEN_SEARCH_REQUESTS_PER_MINUTE="1000000",
    )
    return Path(folder)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield use(folder)


def use_imported(dataset):
    """A kept catalogue of `dataset`. Importing it again only completes it."""
    folder = use(KEPT / f"catalogue-{dataset.name}")
    run("import", dataset)
    return folder


def baseline(name):
    return sys.executable, "-m", f"benchmarks.baselines.{name}"


@contextmanager
def baseline_server(name, *arguments):
    with tempfile.NamedTemporaryFile("w") as log:
        command = [*baseline(name), *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=log)

        def address():
            output = Path(log.name).read_text()
            assert process.poll() is None, output
            return re.search(r"running on (\S+)", output)

        try:
            url = wait_until(address)[1]
            with httpx2.Client(base_url=url, timeout=600, trust_env=False) as http:
                http.process = process
                yield http
        finally:
            process.kill()
            process.wait()


def peak_bytes(pid):
    """The most that a process and its children have held, mapped files included. Linux only."""
    own = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return own + sum(peak_bytes(child.pid) for child in psutil.Process(pid).children())


@dataclass
class Timings:
    seconds: list = field(default_factory=list)  # of each request or command
    wall: float = 0.0
    units: int = 0  # requests, or photos
    peak: int = 0

    @property
    def p50(self):
        return float(np.median(self.seconds))

    @property
    def rate(self):
        return self.units / self.wall

    def __str__(self):
        p50, p95 = 1000 * np.quantile(self.seconds, [0.5, 0.95])
        memory = f", peak {self.peak / 1e9:.2f} GB" * bool(self.peak)
        return f"p50 {p50:,.1f} ms, p95 {p95:,.1f} ms, {self.rate:.2f} a second{memory}"


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def in_turns(sides, inputs, turn, clients=1, timings=None):
    """Each side takes `turn` of the inputs, then the next side the same ones. A host's speed
    drifts, and this way it drifts for all alike. It adds to any earlier `timings`."""
    timings = defaultdict(Timings, timings or {})
    with ThreadPoolExecutor(clients) as pool:
        for start in range(0, len(inputs), turn):
            for name, ask in sides.items():
                time.sleep(REST_SECONDS)
                part, own, began = inputs[start : start + turn], timings[name], time.perf_counter()
                own.seconds += pool.map(timed, [ask] * len(part), part)
                own.wall += time.perf_counter() - began
                own.units += len(part)
    return dict(timings)


def around(theirs):
    """For long runs: ours before and after, so that a drift in the host's speed cancels."""
    return OURS, theirs, OURS


def time_command(timings, units, *arguments, program=TUWEN):
    """From the start of a process to its end."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([*program, *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        timings.seconds.append(time.perf_counter() - start)
        log.seek(0)
        assert status == 0, log.read()
    timings.wall += timings.seconds[-1]
    timings.units += units
    # A child starts from this process's own peak, so a lower figure cannot be told.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        timings.peak = max(timings.peak, 1024 * usage.ru_maxrss)


def report(title, timings):
    """The first is ours, and the last the baseline."""
    ours, *_, theirs = timings.values()
    ratios = f"{theirs.p50 / ours.p50:.2f}x in p50, {ours.rate / theirs.rate:.2f}x in throughput"
    print(f"{title}: {ratios}", *(f"  {n}: {t}" for n, t in timings.items()), sep="\n", flush=True)


def compare_servers(servers, *cases, rounds=1):
    """A case is a title, a request, its inputs, a turn and the clients. The cases take turns too,
    so that each meets the host's quick and slow spells."""
    timings = {}
    for number in range(rounds):
        for title, ask, inputs, turn, clients in cases:
            sides = {
                name: lambda x, h=http, a=ask: a(h, x).raise_for_status()
                for name, http in servers.items()
            }
            own = inputs[number::rounds]
            timings[title] = in_turns(sides, own, turn, clients, timings.get(title))
    for title, own in timings.items():
        for name, http in servers.items():
            own[name].peak = peak_bytes(http.process.pid)
        report(title, own)
