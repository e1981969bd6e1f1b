import pytest

from tests.support import finished
from tuwen.catalogue.importing import import_dataset
from tuwen.jobs.running import run_job
from tuwen_training.readers import read_dataset


@pytest.fixture
def work(client, service):
    """Runs an accepted job in this process, in place of a worker."""

    def run(accepted, state="succeeded"):
        assert accepted.status_code == 202, accepted.text
        run_job(service, accepted.json()["id"])
        return finished(client, accepted, state)

    return run


@pytest.fixture
def fill(service, quiet):
    return lambda folder: import_dataset(service.catalogue, read_dataset(folder), quiet)
