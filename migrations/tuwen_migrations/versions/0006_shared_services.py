"""What several machines need: uploads by key, imports in parts, and indexes in Milvus."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("upload", sa.String))
    op.execute("UPDATE jobs SET upload = 'jobs/' || id WHERE kind = 'IMPORT'")
    op.create_table(
        "job_parts",
        sa.Column("job_id", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("result", sa.JSON, nullable=False),
    )
    op.create_table(
        "shared_indexes",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("prefix", sa.String, nullable=False),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("followed", sa.BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Order texts as SQLite does, whatever the locale. A B-tree cannot hold a long value.
        op.drop_index("ix_fields_text")
        op.execute('ALTER TABLE fields ALTER id TYPE bigint, ALTER text TYPE varchar COLLATE "C"')
        op.execute("ALTER SEQUENCE fields_id_seq AS bigint")
        op.execute('ALTER TABLE labels ALTER name TYPE varchar COLLATE "C"')
        op.execute("CREATE INDEX ix_fields_text ON fields USING spgist (text)")
