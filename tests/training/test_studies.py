import json

import pytest
import torch
from PIL import Image

from tests.support import SHAPES, shape
from tuwen_models.errors import InputError
from tuwen_training.studies import pictures, questions, retrieval
from tuwen_training.studies.baselines import Cca
from tuwen_training.studies.plan import Arm, Comparison, Inputs, Outcome, trying
from tuwen_training.studies.report import summarise, write_report
from tuwen_training.studies.runner import TUNING_SEED, Runner


class Known:
    """Validation prefers the rate 1, the test split the rate 2, and the rate 3 diverges."""

    data_hash = "known"

    def __init__(self, stop_after=None):
        self.ran, self.stop_after = [], stop_after

    def comparisons(self):
        arms = [Arm("a", {}, trying("rate", 3, 2, 1)), Arm("b", {"b": 1}, trying("rate", 3, 3, 3))]
        return [Comparison("Title", "Score", arms)]

    def run(self, settings, _scratch):
        if len(self.ran) == self.stop_after:
            raise KeyboardInterrupt
        self.ran.append(settings)
        if settings["rate"] == 3:
            raise InputError("diverged", "")
        return Outcome(validation=1 / settings["rate"], test=settings["rate"] + settings["seed"])


def test_arms_are_tuned_on_validation_and_a_stopped_study_repeats_no_run(tmp_path, quiet):
    stopped, resumed = Known(stop_after=5), Known()
    with pytest.raises(KeyboardInterrupt):
        Runner(stopped, tmp_path, quiet).results(3)
    table = write_report(tmp_path, Runner(resumed, tmp_path, quiet).results(3))
    assert [each["seed"] for each in stopped.ran + resumed.ran] == [TUNING_SEED] * 4 + [0, 1, 2] * 2
    assert "| a | rate 1 | 3 | 2.0000 | 1.0000 |" in table
    assert "| b | rate 3 | 0, and 3 diverged |" in table
    assert json.loads((tmp_path / "results.json").read_text())[0]["arms"][0]["mean"] == 2
    assert Image.open(tmp_path / "plot-1.png").width > 1000


def test_unequal_tuning_is_refused():
    with pytest.raises(ValueError, match="same tuning budget"):
        Comparison("", "", [Arm("a", {}, trying("rate", 1)), Arm("b", {})])


def test_the_t_test_allows_for_unequal_spread():
    """With one side constant, t is 2 * 3**0.5 on 2 degrees of freedom, not on 4."""
    assert summarise([1, 2, 3], [0, 0, 0]).p == pytest.approx(1 - (12 / 14) ** 0.5)


def test_cca_finds_the_one_direction_that_two_views_share():
    torch.manual_seed(0)
    x, y = torch.randn(2000, 6), torch.randn(2000, 4)
    y[:, 3] = 2 * x[:, 0] - x[:, 1]
    cca = Cca(x, y, dimensions=2, ridge=1e-6)
    assert cca.correlations.tolist() == pytest.approx([1, 0], abs=0.1)
    torch.testing.assert_close(*(view[:, 0] for view in cca.project(x, y)), atol=0.01, rtol=0)


@pytest.fixture(scope="module")
def picture_sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for split, numbers in (("train", range(20)), ("test", range(20, 25))):
        for name in SHAPES:
            (own := folder / "cifar10" / split / name).mkdir(parents=True)
            for number in numbers:
                (own / f"{number}.png").write_bytes(shape(name, number))
    for other in ("mnist", "cifar100"):
        (folder / other).symlink_to("cifar10")
    return folder


@pytest.mark.parametrize(
    ("kind", "data", "epochs", "least"),
    [
        (retrieval.Baselines, "shapes", 4, 0.7),
        (retrieval.Ablation, "shapes", 1, 0.3),
        (questions.Optimizers, "scenes", 1, 0),
        (pictures.CifarRestart, "picture_sets", 16, 0.6),
        (pictures.LeakyRelu, "picture_sets", 10, 0.6),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.long
def test_every_arm_runs(request, tmp_path, cache, regions, quiet, kind, data, epochs, least):
    study = kind(Inputs(request.getfixturevalue(data), "reduced", epochs, cache, regions, quiet))
    for number, arm in enumerate(study.comparisons()[0].arms):
        (scratch := tmp_path / str(number)).mkdir()
        chosen = arm.candidates[0] if arm.candidates else {}
        outcome = study.run(arm.settings | chosen | {"seed": 0}, scratch)
        assert least <= outcome.test <= 1, arm.name
        assert len(outcome.by_epoch) == arm.settings.get("epochs", 0)
