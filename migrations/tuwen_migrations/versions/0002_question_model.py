"""The model that answers questions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    column = sa.Column("question_model", sa.String, nullable=False, server_default="pretrained-vqa")
    op.add_column("state", column)
