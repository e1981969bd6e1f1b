import os
from pathlib import Path

import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import settings as hypothesis_settings

from tests import servers
from tests.scenes import write_parts, write_scenes
from tests.support import ADMIN_KEY, CODES, bearer, write_coded, write_shapes
from tuwen.api.app import create_app
from tuwen.service import Service
from tuwen.settings import Settings
from tuwen_models.spaces import pretrained_space
from tuwen_training.everyday import QUERIES
from tuwen_training.features import FeatureCache, distinct_samples
from tuwen_training.progress import Reporter
from tuwen_training.readers import read_dataset
from tuwen_training.regions import RegionCache
from tuwen_training.retrieval import PaperConfig, train_paper
from tuwen_training.retrieval_adapt import TuningConfig, train_tuned
from tuwen_training.vqa_adapt import AdaptConfig, train_adapt
from tuwen_training.vqa_paper import AttentionConfig, train_attention

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis_settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("contract"):
        shared = ("postgres+s3", "postgres+s3+milvus")
        backends = [pytest.param(each, marks=pytest.mark.servers) for each in shared]
        metafunc.parametrize("backend", ["embedded", *backends], indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("TUWEN_TEST_DATA")):
        pytest.skip("TUWEN_TEST_DATA is not set")
    assert Path(folder).is_dir(), f"TUWEN_TEST_DATA names {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path, cache_dir):
    """No test, nor any process that it starts, sees the developer's own catalogue."""
    for name in list(os.environ):
        if name.startswith("TUWEN_") and name != "TUWEN_TEST_DATA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("TUWEN_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("TUWEN_CACHE_DIR", str(cache_dir))
    monkeypatch.setenv("TUWEN_ADMIN_KEY", ADMIN_KEY)


@pytest.fixture(scope="session")
def postgres():
    with servers.running(servers.Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with servers.running(servers.Seaweed) as server:
        yield server


@pytest.fixture(scope="session")
def milvus():
    with servers.running(servers.MilvusLite) as server:
        yield server


@pytest.fixture
def use(request, monkeypatch, _own_settings):
    """From now on, the settings name a new place on each of these servers."""

    def place_on(*names):
        for name in names:
            for variable, value in request.getfixturevalue(name).new_settings().items():
                monkeypatch.setenv(variable, value)

    return place_on


@pytest.fixture(autouse=True)
def backend(request, use):
    if (names := getattr(request, "param", "embedded")) != "embedded":
        use(*names.split("+"))


@pytest.fixture(scope="session")
def quiet():
    return Reporter(quiet=True)


@pytest.fixture(scope="session")
def cache(cache_dir):
    return FeatureCache(cache_dir / "features")


@pytest.fixture(scope="session")
def pretrained():
    return pretrained_space()


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def coded(tmp_path_factory, pretrained, cache, quiet):
    """Its features are in the cache, where every import and job finds them."""
    folder = write_coded(tmp_path_factory.mktemp("coded"))
    cache.of_photos(pretrained.images, distinct_samples(read_dataset(folder).photos, quiet), quiet)
    cache.of_texts(pretrained.texts, [*CODES.values(), *QUERIES], quiet)
    return folder


@pytest.fixture(scope="session")
def bundle_folder(tmp_path_factory, shapes, cache, quiet):
    folder = tmp_path_factory.mktemp("trained") / "bundle"
    train_paper(read_dataset(shapes), folder, PaperConfig(epochs=30), cache, quiet)
    return folder


@pytest.fixture(scope="session")
def tuned_folder(tmp_path_factory, coded, cache, quiet):
    folder = tmp_path_factory.mktemp("trained") / "tuned"
    train_tuned(read_dataset(coded), folder, TuningConfig(epochs=30), cache, quiet)
    return folder


@pytest.fixture(scope="session")
def regions(cache_dir):
    return RegionCache(cache_dir / "regions")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), train=44, test=8)


@pytest.fixture(scope="session")
def attention_folder(tmp_path_factory, scenes, regions, quiet):
    folder = tmp_path_factory.mktemp("trained") / "attention"
    # Scenes this clean need no noise, and without it they take a quarter of the epochs.
    noise = {"channel_dropout": 0, "photo_noise": 0, "word_dropout": 0, "dropout": 0.1}
    config = AttentionConfig(epochs=100, cell_dropout=0.75, **noise)
    train_attention(read_dataset(scenes), folder, config, regions, quiet)
    return folder


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="session")
def adapted_folder(tmp_path_factory, parts, regions, cache, quiet):
    folder = tmp_path_factory.mktemp("trained") / "adapted"
    train_adapt(read_dataset(parts), folder, AdaptConfig(epochs=40), regions, cache, quiet)
    return folder


@pytest.fixture
def new_service():
    def opened(**settings):
        services.append(Service(Settings(**settings)))
        return services[-1]

    services = []
    yield opened
    for service in services:
        service.database.engine.dispose()


@pytest.fixture
def service(new_service):
    return new_service(public_metadata="brand", max_request_bytes=5_000_000)


@pytest.fixture
def client(service):
    with TestClient(create_app(service), headers=bearer(ADMIN_KEY)) as http:
        assert service.live.ready.wait(600)
        yield http
