"""Expiring signatures, which let an <img> tag fetch a photo without a key."""

import hmac
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Signer:
    secret: str
    lifetime: int  # seconds
    clock: Callable[[], float] = time.time

    def query(self, path: str) -> str:
        """Stays the same for one lifetime, so that browsers cache, and holds for one more."""
        expires = (int(self.clock()) // self.lifetime + 2) * self.lifetime
        return f"expires={expires}&signature={self._signature(path, expires)}"

    def seconds_left(self, path: str, expires: int, signature: str) -> int:
        """0 if the signature is wrong or has expired."""
        if not hmac.compare_digest(signature.encode(), self._signature(path, expires).encode()):
            return 0
        return max(0, expires - int(self.clock()))

    def _signature(self, path: str, expires: int) -> str:
        return hmac.digest(self.secret.encode(), f"{path}\n{expires}".encode(), "sha256").hex()[:32]
