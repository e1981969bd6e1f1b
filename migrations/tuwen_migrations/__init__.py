"""Alembic revisions of the catalogue's schema."""
