"""Where photos, bundles and uploads are kept: the data folder, or a bucket that machines share."""

import shutil
import stat
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tuwen.settings import Settings
from tuwen_models.disk import is_there, write_atomically


class Storage(ABC):
    """Files by relative path. A write is whole or absent. A missing one is FileNotFoundError."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def write(self, key: str, data: bytes | BinaryIO) -> None: ...

    @abstractmethod
    def remove(self, key: str) -> None: ...

    @abstractmethod
    def listed(self, folder: str) -> dict[str, float]:
        """The keys below it, with the times at which they were written."""

    @abstractmethod
    def local(self, key: str, copy: Path) -> Path:
        """A file on this machine with its content. It is `copy`, if one has to be made."""

    def publish(self, key: str, file: Path) -> None:
        """The reverse of `local`, for a file at the key's place in the data folder."""
        with file.open("rb") as data:
            self.write(key, data)

    def remove_folder(self, folder: str) -> None:
        for key in self.listed(folder):
            self.remove(key)

    def copy_to(self, other: Storage, key: str) -> None:
        """If this one has it and the other does not."""
        if not other.exists(key):
            with suppress(FileNotFoundError):
                other.write(key, self.read(key))


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root

    def exists(self, key: str) -> bool:
        return is_there(self._root / key)

    def read(self, key: str) -> bytes:
        return (self._root / key).read_bytes()

    def write(self, key: str, data: bytes | BinaryIO) -> None:
        write_atomically(self._root / key, data)

    def remove(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self._root / folder, ignore_errors=True)

    def listed(self, folder: str) -> dict[str, float]:
        found = {}
        for path in (self._root / folder).rglob("*"):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.stat()).st_mode):
                    found[path.relative_to(self._root).as_posix()] = status.st_mtime
        return found

    def local(self, key: str, copy: Path) -> Path:
        return self._root / key

    def publish(self, key: str, file: Path) -> None:
        """It is there already."""


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.data_dir)
    from tuwen.bucket import Bucket  # Slow to import.

    return Bucket(settings.storage_url)
