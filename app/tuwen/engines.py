"""What differs between SQLite and PostgreSQL."""

import hashlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    BigInteger,
    Connection,
    Engine,
    create_engine,
    event,
    func,
    literal,
    make_url,
    select,
    text,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError

from tuwen.settings import Settings
from tuwen_models import stages
from tuwen_models.errors import InputError, StorageError, UnavailableError

WAIT_SECONDS = 60  # for a turn to write
# So that each side notices within half a minute that the other's machine has gone.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_PATIENCE = {"tcp_user_timeout": 30_000}
# A filter's subquery is scanned again for every item unless its ids fit the memory for hashes.
_SESSION = {"lock_timeout": 1000 * WAIT_SECONDS, "jit": "off", "hash_mem_multiplier": 256}

Check = Callable[[], object]  # raises if a lock has been lost

log = logging.getLogger(__name__)


class TakenError(Exception):
    """Another process holds the lock."""


class Engines(ABC):
    reader: Engine  # Each transaction sees one snapshot.
    writer: Engine
    queue_url: URL  # of the workers' queue

    @abstractmethod
    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[Check]:
        """Among all processes of an installation. It is freed when its holder dies."""

    @abstractmethod
    def continue_ids(self, connection: Connection, table: str, last: int) -> None: ...


class Sqlite(Engines):
    def __init__(self, url: URL, settings: Settings) -> None:
        # It holds metadata and the signing secret. SQLite gives its other files the same mode.
        with suppress(FileExistsError):
            Path(str(url.database)).touch(0o600, exist_ok=False)
        # No bound on connections: request threads are bounded, and one may hold two.
        self.reader = _timed_engine(url, max_overflow=-1, connect_args={"timeout": WAIT_SECONDS})
        event.listen(self.reader, "connect", self._configure)
        event.listen(self.reader, "begin", self._begin)
        event.listen(self.reader, "handle_error", self._translate)
        self.writer = self.reader.execution_options(writes=True)
        self._locks = settings.jobs_dir / "queue"
        self.queue_url = URL.create("sqlite", database=str(self._locks / "queue.db"))

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[Check]:
        try:
            held = FileLock(self._locks / f"{name}.lock").acquire(blocking=wait)
        except Timeout:
            raise TakenError from None
        with held:
            yield lambda: None

    def continue_ids(self, connection: Connection, table: str, last: int) -> None:
        values = {"table": table, "last": last}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)

    @staticmethod
    def _configure(connection: Any, _record: Any) -> None:
        connection.isolation_level = None  # _begin starts transactions instead of the driver.
        for each in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {each}")

    @staticmethod
    def _begin(connection: Connection) -> None:
        # A transaction that reads before it writes fails, instead of waiting, unless it starts so.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @staticmethod
    def _translate(context: ExceptionContext) -> None:
        name = getattr(context.original_exception, "sqlite_errorname", "")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise StorageError(str(context.original_exception))
        if name.startswith("SQLITE_BUSY"):
            raise busy()


class Postgres(Engines):
    def __init__(self, url: URL) -> None:
        server = (
            {f"tcp_{name}": value for name, value in _KEEPALIVES.items()} | _PATIENCE | _SESSION
        )
        options = [
            *(f"-c {name}={value}" for name, value in server.items()),
            url.query.get("options"),
        ]
        client = {"connect_timeout": 10, **_KEEPALIVES, **_PATIENCE, **url.query}
        client["options"] = " ".join(map(str, filter(None, options)))
        query = {name: str(value) for name, value in client.items()}
        self.queue_url = url.set(drivername="postgresql+psycopg", query=query)
        # A writer waits for its turn first, and must then see what was committed meanwhile.
        self.writer = _timed_engine(
            self.queue_url,
            isolation_level="READ COMMITTED",
            pool_size=10,
            max_overflow=-1,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        event.listen(self.writer, "handle_error", self._translate)
        self.reader = self.writer.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[Check]:
        number = int.from_bytes(hashlib.sha256(f"tuwen {name}".encode()).digest()[:7])
        key = literal(number, BigInteger)
        with self.writer.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            while not connection.scalar(select(func.pg_try_advisory_lock(key))):
                if not wait:
                    raise TakenError
                # A query that waited would hold up the indexes which DBOS builds under a lock.
                connection.execute(select(func.pg_sleep(0.02)))
            try:
                yield lambda: connection.execute(select(1))
            finally:
                if not connection.invalidated:
                    connection.execute(select(func.pg_advisory_unlock(key)))

    def continue_ids(self, connection: Connection, table: str, last: int) -> None:
        connection.execute(select(func.setval(func.pg_get_serial_sequence(table, "id"), last)))

    @staticmethod
    def _translate(context: ExceptionContext) -> None:
        error = context.original_exception
        state = getattr(error, "sqlstate", None) or ""
        if context.is_pre_ping:
            return
        if state == "53100":
            raise StorageError("PostgreSQL's")
        if state == "55P03":
            raise busy()
        if state == "54000" or type(error).__name__ == "DataError" or state.startswith("22"):
            raise InputError(
                "invalid_request",
                "PostgreSQL takes no NUL character, no id past 2,147,483,647, and no label, "
                "external_id or field name past 2,600 bytes.",
            )
        if context.is_disconnect or context.connection is None:
            log.error("The database failed: %s", error)  # Clients are not told its address.
            raise UnavailableError(
                "database_unavailable",
                "The database cannot be reached. If that lasts, see the log and check "
                "TUWEN_DATABASE_URL.",
            )


def open_engines(settings: Settings) -> Engines:
    url = database_url(settings)
    return Sqlite(url, settings) if url.drivername == "sqlite" else Postgres(url)


def _timed_engine(url: URL, **options: Any) -> Engine:
    def execute(cursor: Any, statement: str, parameters: Any, _context: Any) -> bool:
        began = time.perf_counter()
        cursor.execute(statement, parameters)
        stages.DATABASE.observe(time.perf_counter() - began)
        return True

    engine = create_engine(url, **options)
    event.listen(engine, "do_execute", execute)
    return engine


def busy() -> UnavailableError:
    return UnavailableError(
        "busy", f"Other writes have held the database for {WAIT_SECONDS} seconds. Try again."
    )


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "tuwen.db"))
    with suppress(ArgumentError, ValueError):
        url = make_url(settings.database_url.get_secret_value())
        known = url.drivername in ("sqlite", "postgres", "postgresql", "postgresql+psycopg")
        if known and url.database not in (None, "", ":memory:"):
            return url
    raise InputError(
        "bad_setting",
        "TUWEN_DATABASE_URL must be as in sqlite:////srv/tuwen.db or "
        "postgresql://USER:PASSWORD@HOST/DATABASE. Percent-encode signs in the password.",
    )
