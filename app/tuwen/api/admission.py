"""Bounds on how many requests wait, how often a client asks, and how much it sends."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.types import Message

from tuwen.settings import Settings
from tuwen_models.errors import UnavailableError

LINKS_PER_REQUEST = 8  # One search brings many thumbnails, and each is quick.
RENDERS_AT_ONCE = 2  # Each may hold a whole decoded photo.
SILENCE_SECONDS = 30  # within a body


class Admission:
    """Only the event loop calls it."""

    def __init__(self, settings: Settings) -> None:
        self._most = settings.max_concurrent_requests
        self._open: Counter[bool] = Counter()
        self._rate = RateLimitItemPerMinute(settings.search_requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._renders = CapacityLimiter(RENDERS_AT_ONCE)

    @contextmanager
    def place(self, keyed: bool) -> Iterator[None]:
        """Requests without a key have places of their own, and so cannot take the others'."""
        if self._open[keyed] >= self._most * (1 if keyed else LINKS_PER_REQUEST):
            raise _busy()
        self._open[keyed] += 1
        try:
            yield
        finally:
            self._open[keyed] -= 1

    async def render(self, make: Callable[[], bytes]) -> bytes:
        """Links need no key, so their slow work must not fill the threads that searches use."""
        if self._renders.statistics().tasks_waiting >= self._most:
            raise _busy()
        return await to_thread.run_sync(make, limiter=self._renders)

    def count(self, request: Request) -> None:
        """By address, since a `search` key is shared by all of a page's visitors."""
        client = request.client.host if request.client else ""
        if not self._limiter.hit(self._rate, client):
            reset = self._limiter.get_window_stats(self._rate, client).reset_time
            seconds = max(1, math.ceil(reset - time.time()))
            raise HTTPException(
                429,
                f"With a `search` key, a client may send {self._rate.amount:,} requests a minute. "
                f"Wait {seconds} seconds, or raise TUWEN_SEARCH_REQUESTS_PER_MINUTE.",
                {"Retry-After": str(seconds)},
            )


def _busy() -> UnavailableError:
    return UnavailableError(
        "busy",
        "The server has as many requests as TUWEN_MAX_CONCURRENT_REQUESTS allows. Try again in a "
        "few seconds.",
    )


def limited(request: Request, limit: int, remedy: str) -> Request:
    """Refuse a body by its declared length or, if it is chunked, as it arrives."""
    # While it reads a body, FastAPI turns any other kind of exception into a 400.
    too_large = HTTPException(413, f"The request is over {limit:,} bytes. {remedy}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await request.receive()
        except TimeoutError:
            detail = f"Nothing of the body came for {SILENCE_SECONDS} seconds. Send it again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return Request(request.scope, receive)
