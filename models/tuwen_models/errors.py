"""Failures that a user can act on. Each has a stable code and names its cause and fix."""

import errno
from collections.abc import Iterable, Mapping
from typing import Any

# The codes of a shared service that is away. What meets one is tried again.
OUTAGES = ("database_unavailable", "storage_unavailable", "index_unavailable")


class TuwenError(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


class InputError(TuwenError):
    """The input cannot be used as it is."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class NotFoundError(InputError):
    """The input names something that does not exist."""


class ConflictError(InputError):
    """The input clashes with what is stored."""


class UnavailableError(TuwenError):
    """The input is fine, but something that it needs is not there yet."""


class StorageError(TuwenError):
    """The disk did not take a write."""

    def __init__(self, cause: str) -> None:
        detail = f"The disk is full or failing ({cause}). What was stored is safe. Make room."
        super().__init__("disk_full", detail)


def storage_error(error: BaseException | None) -> StorageError | None:
    """What the system's error means, if it is about space."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageError(str(error.strerror))
    return None


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors on one line, without the values that caused them."""
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg']}".removeprefix(": ") for error in errors
    )
