"""Transactions on the catalogue's database, which is migrated when it is opened."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Select, create_engine, event, make_url, select
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlalchemy.orm import Session

from tuwen.schema import State
from tuwen.settings import Settings
from tuwen_models.errors import InputError, StorageError, UnavailableError

WAIT_SECONDS = 60  # for a turn to write

T = TypeVar("T")


class Database:
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        url = _url(settings)
        # It holds metadata and the signing secret. SQLite gives its other files the same mode.
        with suppress(FileExistsError):
            database_file(settings).touch(0o600, exist_ok=False)
        # No bound on connections: request threads are bounded, and one may hold two.
        self.engine = create_engine(url, max_overflow=-1, connect_args={"timeout": WAIT_SECONDS})
        event.listen(self.engine, "connect", _configure_sqlite)
        event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writes=True)
        self._writing = threading.Lock()
        try:
            # SQLite does not wait its turn to put a new file into WAL mode.
            with FileLock(settings.data_dir / ".migrate.lock"):
                self._migrate()
        except DatabaseError as error:
            raise InputError("bad_database", f"Cannot open {url}: {error.orig}.") from error
        except CommandError as error:
            raise InputError(
                "bad_database", f"A newer Tuwen wrote {url} ({error}). Upgrade Tuwen."
            ) from error

    def read(self) -> Session:
        """A session that sees one snapshot."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits on leaving. Writers take turns, across processes too."""
        # SQLite's own wait is a poll, in which one thread of many can starve.
        if not self._writing.acquire(timeout=WAIT_SECONDS):
            raise _busy()
        try:
            with Session(self._writer, expire_on_commit=False) as session, session.begin():
                session.execute(select(State.id).with_for_update())
                yield session
        except OperationalError as error:
            name = getattr(error.orig, "sqlite_errorname", "")
            if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise StorageError(str(error.orig)) from error
            if name.startswith("SQLITE_BUSY"):
                raise _busy() from error
            raise
        finally:
            self._writing.release()

    def state(self) -> State:
        with self.read() as session:
            return session.get_one(State, 1)

    def scalar(self, query: Select[T], **values: object) -> T | None:
        """In half the time of a session, for what every request looks up."""
        with self.engine.connect() as connection:
            return connection.scalar(query, values)

    def _migrate(self) -> None:
        config = Config()
        location = str(files("tuwen_migrations"))
        config.set_main_option("script_location", location.replace("%", "%%"))
        with self._writer.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def in_chunks(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Slices that stay under a statement's limit on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))


def database_file(settings: Settings) -> Path:
    return Path(str(_url(settings).database))


def _busy() -> UnavailableError:
    return UnavailableError(
        "busy", f"Other writes have held the database for {WAIT_SECONDS} seconds. Try again."
    )


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "tuwen.db"))
    with suppress(ArgumentError):
        url = make_url(settings.database_url.get_secret_value())
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise InputError(
        "bad_setting", "TUWEN_DATABASE_URL must name a SQLite file, as in sqlite:////srv/tuwen.db."
    )


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # _begin starts transactions instead of the driver.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    # A transaction that reads before it writes fails, instead of waiting, unless it starts so.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
