"""One thread runs every backbone, since one pass fills the cores. What waits becomes a batch."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any

import torch

from tuwen_models import stages

# Under a stream of queries, bulk work waits this many times as long as its last batch took.
PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Batched[T, R]:
    """Work that gives one result for each item, and takes up to `size` at once."""

    run: Callable[[list[T]], Iterable[R]]
    size: int

    def submit(self, items: Iterable[T], bulk: bool = False) -> list[Future[R]]:
        jobs: list[_Job] = [_Job(self, item, Future()) for item in items]
        _scheduler().add(jobs, bulk)
        return [job.future for job in jobs]

    def __call__(self, items: Iterable[T], bulk: bool = False) -> list[R]:
        return [future.result() for future in self.submit(items, bulk)]


def in_turn[R](work: Callable[[], R]) -> R:
    return Batched[None, R](lambda _: [work()], 1)([None])[0]


def reserve_cores() -> None:
    """Give torch one core in all other threads, whose own pools would spin beside the backbone."""
    in_turn(torch.get_num_threads)  # A thread settles on its number when it first asks.
    torch.set_num_threads(1)


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], count: int) -> Iterator[R]:
    """Results in order. Meanwhile threads work on the next `count` items, and no more."""
    pool = ThreadPoolExecutor(count)
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > count:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class _Job:
    work: Batched[Any, Any]
    item: Any
    future: Future[Any]
    added: float = field(default_factory=time.monotonic)


class _Scheduler:
    def __init__(self) -> None:
        self._queries: deque[_Job] = deque()
        self._bulk: deque[_Job] = deque()
        self._bulk_waits_since, self._bulk_took = 0.0, 0.1
        self._changed, self._running = threading.Condition(), threading.Lock()
        threading.Thread(target=self._serve, name="backbones", daemon=True).start()
        atexit.register(self._running.acquire)  # Python aborts if it exits during a pass.

    def add(self, jobs: list[_Job], bulk: bool) -> None:
        with self._changed:
            if not self._bulk:
                self._bulk_waits_since = time.monotonic()
            (self._bulk if bulk else self._queries).extend(jobs)
            self._changed.notify()

    def _serve(self) -> None:
        while True:
            queue = self._next_queue()
            began = time.monotonic()
            self._run(self._take(queue))
            if queue is self._bulk:
                self._bulk_waits_since = time.monotonic()
                self._bulk_took = self._bulk_waits_since - began

    def _next_queue(self) -> deque[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._queries or self._bulk)
            waited = time.monotonic() - self._bulk_waits_since
            overdue = self._bulk and waited >= PATIENCE * self._bulk_took
            return self._bulk if overdue or not self._queries else self._queries

    def _take(self, queue: deque[_Job]) -> list[_Job]:
        """It never waits for company, so a lone request starts at once."""
        with self._changed:
            work = queue[0].work
            batch = list(islice((job for job in queue if job.work is work), work.size))
            for job in batch:
                queue.remove(job)
            return batch

    def _run(self, batch: list[_Job]) -> None:
        for job in batch:
            stages.QUEUE.observe(time.monotonic() - job.added)
        try:
            with self._running, torch.no_grad(), stages.ENCODE.time():
                items = [job.item for job in batch]
                done = list(zip(batch, batch[0].work.run(items), strict=True))
        except Exception as error:
            for job in batch:
                job.future.set_exception(error)
        else:
            for job, result in done:
                job.future.set_result(result)


_starting = threading.Lock()
_only_scheduler = cache(_Scheduler)


def _scheduler() -> _Scheduler:
    with _starting:
        return _only_scheduler()
