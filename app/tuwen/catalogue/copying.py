"""A whole installation into an empty one: for a backup, a restore, or a move to other services."""

from sqlalchemy import Table, delete, func, insert, select
from sqlalchemy.orm import Session

from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database, in_chunks, is_empty
from tuwen.schema import Base, Change, Item, Kind, ModelVersion, SharedIndex, State
from tuwen.settings import Settings
from tuwen.storage import Folder, open_storage
from tuwen_models.errors import InputError
from tuwen_models.scheduling import ahead
from tuwen_training.progress import Reporter

PHOTOS_AT_ONCE, ROWS_AT_ONCE = 8, 1000

_HASHES = select(Item.content_hash).filter_by(kind=Kind.IMAGE)


def copy_installation(own: Settings, other: Settings, reporter: Reporter) -> tuple[int, list[str]]:
    """As of one moment. Returns the number of photos' files, and the photos that lack theirs.

    Writes go on meanwhile, except while the newest files are copied.
    """
    source, target = Database(own), Database(other, restoring=True)
    storages = open_storage(own), open_storage(other)
    files, copies = map(PhotoFiles, storages)

    def copy_models(session: Session) -> None:
        for model_id in session.scalars(select(ModelVersion.id)).all():
            for key in storages[0].listed(f"models/{model_id}"):
                storages[0].copy_to(storages[1], key)

    with target.read() as session:
        _check_empty(session)
    with source.read() as session:
        early = set(session.scalars(_HASHES))
        copy_models(session)
    with reporter.bar("Copying photos", len(early)) as advance:
        lost: set[str] = set()
        for key, copied in ahead(lambda k: (k, files.copy_to(copies, k)), early, PHOTOS_AT_ONCE):
            lost.update(() if copied else [key])
            advance(1, "")
    with source.read() as snapshot:
        with source.write():
            final = set(snapshot.scalars(_HASHES))
            lost = {k for k in final - (early - lost) if not files.copy_to(copies, k)}
            copy_models(snapshot)
        for key in early - final:
            copies.remove(key)
        _copy_tables(snapshot, target, reporter)
        failures = [
            f"image {item.id} ({item.text}): This photo's file is no longer stored."
            for chunk in in_chunks(list(lost))
            for item in snapshot.scalars(select(Item).where(Item.content_hash.in_(chunk)))
        ]
    for database in (source, target):
        database.engine.dispose()
    return len(final) - len(lost), failures


def check_photos_moved(database: Database, files: PhotoFiles, settings: Settings) -> None:
    """A bucket that was merely named would leave every photo without its file."""
    key = database.scalar(_HASHES.limit(1))
    if key and PhotoFiles(Folder(settings.data_dir)).has(key) and not files.has_original(key):
        raise InputError(
            "not_moved",
            f"The photos are in {settings.data_dir}, and not in the bucket. Unset "
            "TUWEN_STORAGE_URL, run `tuwen backup`, and restore that into a new database.",
        )


def _check_empty(session: Session) -> None:
    if not is_empty(session):
        raise InputError(
            "not_empty",
            "The catalogue to restore into has items, keys, jobs or models. Give the settings of "
            "a new one, and restore before you start a server on it.",
        )


def _copy_tables(snapshot: Session, target: Database, reporter: Reporter) -> None:
    """In one transaction. An index in Milvus belongs to the database that filled it."""
    tables = [t for t in Base.metadata.sorted_tables if t is not SharedIndex.__table__]
    total = sum(snapshot.scalars(select(func.count()).select_from(t)).one() for t in tables)
    with target.write() as session, reporter.bar("Copying the database", total) as advance:
        _check_empty(session)
        session.execute(delete(State))
        for table in tables:
            query = select(table).execution_options(yield_per=ROWS_AT_ONCE)
            if table is Item.__table__:  # A text may be older than its photo.
                query = query.order_by(Item.image_id.is_not(None))
            for rows in snapshot.execute(query).mappings().partitions():
                session.execute(insert(table), [dict(row) for row in rows])
                advance(len(rows), "")
            if last := _last_id(snapshot, table):
                target.engines.continue_ids(session.connection(), table.name, last)


def _last_id(snapshot: Session, table: Table) -> int:
    """The change log remembers deleted items, whose ids are never given out again."""
    column = table.autoincrement_column
    if column is None:
        return 0
    columns = (column, Change.item_id) if table is Item.__table__ else (column,)
    return max(snapshot.scalar(select(func.max(each))) or 0 for each in columns)
