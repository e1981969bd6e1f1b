"""Transactions on the catalogue's database, which is migrated when it is opened."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Select, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from tuwen.engines import WAIT_SECONDS, busy, open_engines
from tuwen.schema import Job, Key, ModelVersion, State
from tuwen.settings import Settings
from tuwen_models.errors import InputError


class Database:
    def __init__(self, settings: Settings, restoring: bool = False) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engines = open_engines(settings)
        self.engine, self.lock = self.engines.reader, self.engines.lock
        self._writing = threading.Lock()
        url = self.engine.url.set(query={})  # A password can be there too.
        try:
            with self.lock("migrate"):
                self._migrate()
        except DatabaseError as error:
            raise InputError("bad_database", f"Cannot open {url}: {error.orig}.") from error
        except CommandError as error:
            raise InputError(
                "bad_database", f"A newer Tuwen wrote {url} ({error}). Upgrade Tuwen."
            ) from error
        if self.engine.name != "sqlite" and not restoring:
            self._check_moved(settings.data_dir)

    def read(self) -> Session:
        """A session that sees one snapshot."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits on leaving. Writers take turns, across processes too."""
        # SQLite's own wait is a poll, in which one thread of many can starve.
        if not self._writing.acquire(timeout=WAIT_SECONDS):
            raise busy()
        try:
            with Session(self.engines.writer, expire_on_commit=False) as session, session.begin():
                session.execute(select(State.id).with_for_update())
                yield session
        finally:
            self._writing.release()

    def state(self) -> State:
        with self.read() as session:
            return session.get_one(State, 1)

    def scalar[T](self, query: Select[T], **values: object) -> T | None:
        """In half the time of a session, for what every request looks up."""
        with self.engine.connect() as connection:
            return connection.scalar(query, values)

    def _check_moved(self, folder: Path) -> None:
        """An empty PostgreSQL would hide the folder's own catalogue, and share its photos."""
        with self.read() as session:
            if (folder / "tuwen.db").exists() and is_empty(session):
                raise InputError(
                    "not_moved",
                    f"PostgreSQL is empty, and {folder} holds a catalogue. To move it there, run "
                    f"`tuwen restore {folder}`. To start afresh, set another TUWEN_DATA_DIR.",
                )

    def _migrate(self) -> None:
        config = Config()
        location = str(files("tuwen_migrations"))
        config.set_main_option("script_location", location.replace("%", "%%"))
        with self.engines.writer.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def is_empty(session: Session) -> bool:
    used = (session.scalar(select(table.id).limit(1)) for table in (Key, Job, ModelVersion))
    return not (session.get_one(State, 1).last_change or any(used))


def in_chunks[T](values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Slices that stay under a statement's limit on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))
