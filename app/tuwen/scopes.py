"""What a key may do."""

from enum import StrEnum


class Scope(StrEnum):
    """Each includes those above it."""

    SEARCH = "search"
    WRITE = "write"
    ADMIN = "admin"

    def covers(self, needed: Scope) -> bool:
        order = list(Scope)
        return order.index(self) >= order.index(needed)
