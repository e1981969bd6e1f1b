"""Deleted content whose files have yet to go."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table("discards", sa.Column("content_hash", sa.String, primary_key=True))
