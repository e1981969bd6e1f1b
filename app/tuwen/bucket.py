"""Storage on S3 or a server like it. The AWS_* variables give its address and credentials."""

import io
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from tuwen.storage import Storage
from tuwen_models.disk import write_atomically
from tuwen_models.errors import UnavailableError

_CONFIG = Config(
    connect_timeout=5, read_timeout=30, max_pool_connections=64, retries={"mode": "standard"}
)
_LASTING = (400, 401, 403, 404)  # Waiting does not help.

log = logging.getLogger(__name__)


class Bucket(Storage):
    def __init__(self, url: str) -> None:
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".removeprefix("/")
        with _translated():
            self._client = boto3.Session().client("s3", config=_CONFIG)
            # To a HEAD request, a missing bucket looks like a missing file.
            self._client.list_objects_v2(Bucket=self._name, Prefix=self._prefix, MaxKeys=1)

    def exists(self, key: str) -> bool:
        try:
            with _translated():
                self._client.head_object(**self._place(key))
        except FileNotFoundError:
            return False
        return True

    def read(self, key: str) -> bytes:
        with _translated(), closing(self._client.get_object(**self._place(key))["Body"]) as body:
            return bytes(body.read())

    def write(self, key: str, data: bytes | BinaryIO) -> None:
        file = io.BytesIO(data) if isinstance(data, bytes) else data
        with _translated():
            self._client.upload_fileobj(file, **self._place(key))

    def remove(self, key: str) -> None:
        with _translated():
            self._client.delete_object(**self._place(key))

    def listed(self, folder: str) -> dict[str, float]:
        pages = self._client.get_paginator("list_objects_v2")
        with _translated():
            return {
                each["Key"].removeprefix(self._prefix): each["LastModified"].timestamp()
                for page in pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{folder}/")
                for each in page.get("Contents", [])
            }

    def local(self, key: str, copy: Path) -> Path:
        with _translated():
            write_atomically(copy, self._client.get_object(**self._place(key))["Body"])
        return copy

    def _place(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}


@contextmanager
def _translated() -> Iterator[None]:
    """A failure is no OSError, which would count as one bad photo and leave it out of an index."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        answer = getattr(error, "response", None) or {}
        code = answer.get("Error", {}).get("Code") or type(error).__name__
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError("The bucket has no such file.") from None
        log.error("The bucket failed: %s", error)  # Clients are not told its address.
        refused = answer.get("ResponseMetadata", {}).get("HTTPStatusCode") in _LASTING
        raise UnavailableError(
            "storage_refused"
            if refused or isinstance(error, NoCredentialsError)
            else "storage_unavailable",
            f"The bucket cannot be used ({code}). If that lasts, check TUWEN_STORAGE_URL and the "
            "AWS_* variables.",
        ) from error
