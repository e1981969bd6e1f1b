import numpy as np
import pytest
from gensim.models import KeyedVectors

from tests.support import SHAPES, shape, write_table
from tuwen_models.bundle import read_bundle
from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.spaces import trained_space
from tuwen_models.vgg import VggImages
from tuwen_training.evaluation import evaluate
from tuwen_training.readers import read_dataset
from tuwen_training.retrieval import PaperConfig, train_paper
from tuwen_training.word2vec import read_vectors


@pytest.fixture
def train(shapes, cache, quiet, tmp_path):
    def run(name, data=shapes, vectors=None, **options):
        config = PaperConfig(**{"epochs": 2} | options)
        return train_paper(read_dataset(data), tmp_path / name, config, cache, quiet, vectors)

    return run


def test_the_recipe_learns_and_records_how(bundle_folder, shapes, cache, quiet):
    bundle = read_bundle(bundle_folder)
    assert evaluate(trained_space(bundle), read_dataset(shapes), cache, quiet)["map"] > 0.9
    curves = bundle.manifest.curves
    assert len(curves.restarts) == 2
    assert all(curves.rate[batch] > 10 * curves.rate[batch - 1] for batch in curves.restarts)
    assert curves.loss[-1] < curves.loss[0]
    assert {"label", "common_space", "invariance"} < curves.epochs[0].keys()


def test_nothing_of_the_test_split_is_used(bundle_folder):
    manifest = read_bundle(bundle_folder).manifest
    assert "unheard" not in manifest.vocabulary
    assert len(manifest.validated_on) == len(SHAPES)
    allowed = [content_hash(shape(name, number)) for name in SHAPES for number in range(6)]
    assert sorted(manifest.trained_on + manifest.validated_on) == sorted(allowed)


@pytest.mark.usefixtures("bundle_folder")
def test_a_seed_fixes_the_bundle_and_features_are_not_computed_again(train, monkeypatch, tmp_path):
    monkeypatch.setattr(VggImages, "build", lambda _: pytest.fail("VGG was loaded"))
    first = train("a").id
    assert train("b").id == first
    assert first not in (train("c", seed=1).id, train("d", word2vec="cbow").id)
    assert sorted(path.name for path in tmp_path.iterdir()) == list("abcd")


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin", "vectors.bin.gz"])
def test_word_vectors_can_come_from_a_file(train, tmp_path, name):
    words = ["Circle", "circles", "square", "triangle", "disc", "New_York"]
    keyed = KeyedVectors(20)
    keyed.add_vectors(words, np.random.default_rng(0).normal(size=(len(words), 20)))
    keyed.save_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    vectors = read_vectors(tmp_path / name, {"circl", "squar"})
    np.testing.assert_allclose(vectors["circl"], keyed["Circle"])
    manifest = train("out", vectors=tmp_path / name).manifest
    assert manifest.vocabulary == ["circl", "squar", "triangl", "disc"]
    assert manifest.architecture["word_width"] == 20


@pytest.mark.parametrize("content", [b"", b"circle 0.1 0.2\n", b"3 2\ncircle 0.1 0.2\n", b"\xff"])
def test_a_bad_word_vector_file_is_refused(tmp_path, content):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(InputError, match="not a word2vec file"):
        read_vectors(tmp_path / "vectors.txt", {"circle"})


@pytest.mark.parametrize(
    ("columns", "missing"),
    [({"caption": "a circle"}, "`label`"), ({"caption": "a circle", "label": "one"}, "2 labels")],
)
def test_too_little_data_is_refused_with_what_is_missing(train, shapes, tmp_path, columns, missing):
    rows = [{"image": shapes / f"circle{number}.png", **columns} for number in range(8)]
    with pytest.raises(InputError, match=missing):
        train("out", write_table(tmp_path / "table.csv", rows))


@pytest.mark.cuda
def test_training_runs_on_the_gpu(bundle_folder):
    assert read_bundle(bundle_folder).manifest.config["device"] == "cuda"
