from contextlib import contextmanager

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from tests.support import shape, zipped
from tuwen.database import Database
from tuwen.demo import demo_settings
from tuwen.jobs.running import run_job
from tuwen.schema import Base
from tuwen.service import Service
from tuwen.settings import Settings, read_settings
from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import InputError


@contextmanager
def at_revision(folder, revision):
    config = Config()
    config.set_main_option("script_location", "tuwen_migrations:")
    with create_engine(f"sqlite:///{folder}/tuwen.db").begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
        yield connection


def test_the_migrations_build_the_schema():
    with Database(Settings()).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.parametrize("revision", ["0001", "0002", "0003", "0004", "0005"])
def test_a_database_of_an_earlier_revision_opens_whole(tmp_path, revision):
    with at_revision(tmp_path, revision) as connection:
        connection.execute(text("UPDATE state SET search_model = 'mine', last_change = 7"))
        for row in (
            "models (id, task, recipe, metrics, created_at) "
            "VALUES ('mine', 'retrieval', 'paper', '{}', '2027-01-01')",
            "keys (hash, scope, name, created_at) "
            f"VALUES ('{content_hash('old')}', 'write', '', '2027-01-01')",
        ):
            connection.execute(text(f"INSERT INTO {row}"))
    service = Service(Settings(data_dir=tmp_path))
    assert "mine" in [version.id for version in service.versions.all()]
    assert service.jobs.unfinished() == []
    assert service.keys.scope_of("old") == "write"
    state = service.database.state()
    assert (state.search_model, state.last_change) == ("mine", 7)
    assert state.question_model == "pretrained-vqa"


def test_an_import_that_was_queued_before_an_upgrade_finds_its_upload(tmp_path):
    with at_revision(tmp_path, "0003") as connection:
        columns = "kind, lane, request, state, progress, log, curves, created_at"
        values = """'IMPORT', 'import', '{"table": ""}', 'QUEUED', 0, '[]', '{}', '2027-01-01'"""
        connection.execute(text(f"INSERT INTO jobs ({columns}) VALUES ({values})"))
    _, archive = zipped({"a.png": shape("circle")})["archive"]
    write_atomically(tmp_path / "jobs/1/upload.zip", archive)
    run_job(service := Service(Settings(data_dir=tmp_path)), 1)
    assert service.jobs.get(1).result["photos"]["added"] == 1


def test_a_database_from_a_newer_version_is_left_alone():
    with Database(Settings()).write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="Upgrade Tuwen"):
        Database(Settings())


def test_the_demo_never_opens_the_users_database(tmp_path):
    own = Settings(database_url=f"sqlite:///{tmp_path}/own.db")
    Database(demo_settings(own))
    assert [file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*.db")] == [
        "data/demo/tuwen.db"
    ]


def test_a_bad_setting_is_named_without_its_value(monkeypatch):
    monkeypatch.setenv("TUWEN_ADMIN_KEY", "tiny")
    with pytest.raises(InputError, match="TUWEN_ADMIN_KEY") as refusal:
        read_settings()
    assert "tiny" not in str(refusal.value)


def test_the_database_is_private_in_a_folder_that_is_not(tmp_path):
    tmp_path.chmod(0o755)
    database = Database(Settings(data_dir=tmp_path))
    assert database.state().url_secret
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("tuwen.db*")} == {0o600}
