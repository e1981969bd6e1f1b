import pytest

from tests.kills import kill_rounds

pytestmark = pytest.mark.slow


def test_a_kill_loses_no_acknowledged_write_and_undoes_no_delete(service, tuned_folder, tmp_path):
    models = [service.versions.add(tuned_folder), "pretrained"]
    kept, deleted = kill_rounds(tmp_path, service.settings.data_dir, models, rounds=3)
    assert min(kept, deleted) > 0
