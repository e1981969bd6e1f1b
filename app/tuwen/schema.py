"""The tables. A change here needs a revision in tuwen_migrations."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    Enum,
    ForeignKey,
    Index,
    Integer,
    String,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from tuwen_training.datasets import Split

MAX_ID = 2**31 - 1


class Kind(StrEnum):
    IMAGE = "image"
    CAPTION = "caption"
    QUESTION = "question"


class JobKind(StrEnum):
    RETRAIN = "retrain"
    ACTIVATE = "activate"
    IMPORT = "import"


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


def now() -> datetime:
    """Times are stored in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        dict[str, Any]: JSON,
        list[str]: JSON,
        **{kind: Enum(kind, native_enum=False) for kind in (Kind, JobKind, JobState)},  # by name
    }


class Item(Base):
    """A photo, caption or question. One table, so that labels, filters and edits exist once."""

    __tablename__ = "items"
    __table_args__ = (
        UniqueConstraint("external_id", "kind", name="uq_items_external_id"),
        Index("ix_items_kind_id", "kind", "id"),
        {"sqlite_autoincrement": True},  # A deleted item's id is never given out again.
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[Kind]
    external_id: Mapped[str | None]
    image_id: Mapped[int | None] = mapped_column(ForeignKey("items.id"), index=True)
    content_hash: Mapped[str] = mapped_column(index=True)  # of the photo's file, or of the text
    text: Mapped[str]  # a photo's name, a caption or a question
    answer: Mapped[str | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    split: Mapped[Split | None] = mapped_column(String)
    meta: Mapped[dict[str, Any]] = mapped_column("metadata", default=dict)
    created_at: Mapped[datetime] = mapped_column(default=now)

    texts: Mapped[list[Item]] = relationship(order_by="Item.id", cascade="all")
    labels: Mapped[list[Label]] = relationship(order_by="Label.name", cascade="all, delete-orphan")
    fields: Mapped[list[MetadataField]] = relationship(cascade="all, delete-orphan")


class Label(Base):
    __tablename__ = "labels"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True, index=True)


class MetadataField(Base):
    """One value of an item's metadata, in a form that any database can index and compare."""

    __tablename__ = "fields"
    __table_args__ = (
        Index("ix_fields_text", "name", "text"),
        Index("ix_fields_number", "name", "number"),
    )

    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), index=True)
    name: Mapped[str]
    text: Mapped[str]
    number: Mapped[float | None] = mapped_column(Double)


class Feature(Base):
    __tablename__ = "features"

    content_hash: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    vector: Mapped[bytes]  # little-endian float32


class Change(Base):
    """The change log. It keeps each item's latest entry only, since followers read the item."""

    __tablename__ = "changes"

    item_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    kind: Mapped[Kind]
    number: Mapped[int] = mapped_column(BigInteger, index=True)


class Discard(Base):
    """Content that lost its last item, until its files and cached copies are gone too."""

    __tablename__ = "discards"

    content_hash: Mapped[str] = mapped_column(primary_key=True)


class ModelVersion(Base):
    __tablename__ = "models"

    id: Mapped[str] = mapped_column(primary_key=True)
    task: Mapped[str]
    recipe: Mapped[str]
    metrics: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
    job_id: Mapped[int | None]  # of the retrain that made it
    gate: Mapped[dict[str, Any] | None]
    last_activation: Mapped[int | None]  # Activations are numbered in turn.


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[JobKind]
    lane: Mapped[str]  # Jobs in one lane run in turn.
    request: Mapped[dict[str, Any]]
    state: Mapped[JobState] = mapped_column(default=JobState.QUEUED, index=True)
    progress: Mapped[float] = mapped_column(Double, default=0)
    stage: Mapped[dict[str, Any] | None]
    log: Mapped[list[str]] = mapped_column(default=list)
    curves: Mapped[dict[str, Any]] = mapped_column(default=dict)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    upload: Mapped[str | None]  # its folder in storage


class JobPart(Base):
    """A finished part of a job that has not ended."""

    __tablename__ = "job_parts"

    job_id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    result: Mapped[dict[str, Any]]


class SharedIndex(Base):
    """A model's collections in Milvus."""

    __tablename__ = "shared_indexes"

    name: Mapped[str] = mapped_column(primary_key=True)
    prefix: Mapped[str]  # of the collections' names
    model_id: Mapped[str]
    followed: Mapped[int] = mapped_column(BigInteger)  # the last change that they hold


class Key(Base):
    __tablename__ = "keys"

    id: Mapped[int] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(unique=True)
    scope: Mapped[str]
    name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    expires_at: Mapped[datetime | None]


class State(Base):
    """One row. Every write locks it, so changes are numbered in the order that they commit."""

    __tablename__ = "state"

    id: Mapped[int] = mapped_column(primary_key=True)
    last_change: Mapped[int] = mapped_column(BigInteger)
    search_model: Mapped[str]
    search_job: Mapped[int | None]  # the job that activated it, if one did
    question_model: Mapped[str]
    url_secret: Mapped[str]
