"""The vectors of one model's latest queries, so that a repeat or a further page encodes nothing."""

import threading
from collections.abc import Callable, Container
from typing import Any

from cachetools import LRUCache, cached

from tuwen_models.disk import content_hash
from tuwen_models.encoders import Vectors
from tuwen_models.spaces import SharedSpace

KEPT = 4096  # of each kind, at up to 4 KB each


def forget(memory: Any, matches: Callable[[Any], bool]) -> None:
    """Drop what a `cached` function holds under the keys that match."""
    with memory.cache_lock:
        for key in list(filter(matches, memory.cache)):
            del memory.cache[key]


class QueryVectors:
    """Equal queries that arrive together are encoded once."""

    def __init__(self, space: SharedSpace) -> None:
        @cached(LRUCache(KEPT), key=content_hash, condition=threading.Condition())
        def of_text(text: str) -> Vectors:
            vector: Vectors = space.embed_texts(space.texts.encode([text]))[0]
            return vector

        @cached(LRUCache(KEPT), key=content_hash, condition=threading.Condition())
        def of_photo(data: bytes) -> Vectors:
            features = space.images.encode([space.images.decode(data)])
            vector: Vectors = space.embed_images(features)[0]
            return vector

        self.of_text, self.of_photo = of_text, of_photo

    def forget(self, keys: Container[str]) -> None:
        for memory in (self.of_text, self.of_photo):
            forget(memory, keys.__contains__)
