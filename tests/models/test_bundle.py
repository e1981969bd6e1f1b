import json
import shutil

import numpy as np
import pytest

from tuwen_models.bundle import MANIFEST, WEIGHTS, read_bundle, write_bundle
from tuwen_models.errors import InputError
from tuwen_models.spaces import trained_space
from tuwen_models.words import split_words


@pytest.fixture
def copy(bundle_folder, tmp_path):
    return shutil.copytree(bundle_folder, tmp_path / "copy")


def test_a_bundle_is_a_manifest_safetensors_and_a_run_file(bundle_folder, tmp_path):
    assert {file.name for file in bundle_folder.iterdir()} == {MANIFEST, WEIGHTS, "run.toml"}
    bundle = read_bundle(bundle_folder)
    write_bundle(tmp_path / "again", bundle.manifest, bundle.weights)
    assert read_bundle(tmp_path / "again").id == bundle.id
    with pytest.raises(InputError, match="already exists"):
        write_bundle(tmp_path / "again", bundle.manifest, bundle.weights)


@pytest.mark.parametrize(("file", "cause"), [(WEIGHTS, "checksum"), (MANIFEST, "damaged")])
def test_a_cut_file_is_refused(copy, file, cause):
    (copy / file).write_bytes((copy / file).read_bytes()[:-20])
    with pytest.raises(InputError, match=cause):
        read_bundle(copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"vocabulary": ["one"]}, "vocabulary"),
        ({"architecture": {"words": 1, "classes": 1}}, "architecture"),
        ({"preprocessing": {"images": "another"}}, "another image backbone"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(copy, change, cause):
    (copy / MANIFEST).write_text(json.dumps(json.loads((copy / MANIFEST).read_text()) | change))
    with pytest.raises(InputError, match=cause):
        trained_space(read_bundle(copy))


def test_a_sentence_vector_does_not_depend_on_its_batch(bundle_folder):
    texts = trained_space(read_bundle(bundle_folder)).texts
    together = texts.encode(["circle", "one square drawn in blue a red circle", "zebra"])
    np.testing.assert_allclose(together[0], texts.encode(["circle"])[0], atol=1e-4)
    assert np.isnan(together[2]).all()


def test_words_are_folded_and_chinese_is_split():
    assert split_words("Two DOGS, a cafe\u0301!") == ["two", "dogs", "a", "café"]
    assert split_words("一只狗dog") == ["一", "只", "狗", "dog"]
