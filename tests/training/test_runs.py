"""Schedules, and the TOML files that describe runs."""

from itertools import islice

import numpy as np
import pytest

from tuwen_models.bundle import read_bundle
from tuwen_models.errors import InputError
from tuwen_training.optimizers import schedule_for
from tuwen_training.run_files import read_run


@pytest.fixture
def read(tmp_path):
    def written(text, task="vqa", **options):
        (tmp_path / "run.toml").write_text(text, "utf-8-sig")
        return read_run(task, tmp_path / "run.toml", options)[0]

    return written


def rates(config, batches):
    each, curves = schedule_for(config, batches)
    values = np.array(list(islice(each, batches)))
    assert (np.flatnonzero(np.diff(values) > 0) + 1).tolist() == curves.restarts
    return values, curves.restarts


def test_the_papers_settings_restart_where_it_says(read):
    config = read("rate = 0.1\nperiod = 1000\ndecay = 0.9\nfloor_share = 0.005")
    values, restarts = rates(config, 150_000)
    assert restarts == [52_000, 97_000, 142_000]
    assert values[[0, 999, 1000, 52_000]] == pytest.approx([0.1, 0.1, 0.09, 0.05])


def test_each_schedule_has_its_shape(read):
    def of(schedule):
        return rates(read(f'rate = 1\nschedule = "{schedule}"'), 900)

    assert set(of("constant")[0]) == {1}
    assert of("cosine")[1] == [300, 600]
    assert (of("decay")[0][-1], of("decay")[1]) == (pytest.approx(0.005, rel=0.15), [])
    steps = np.unique(of("stepped")[0])
    assert len(steps) == 10
    assert (np.diff(steps, 2) > 0).all()  # Each drop is smaller than the one before.
    assert steps.min() > 0.005


def test_an_optimiser_brings_its_own_rate_and_options_override_the_file(read):
    config = read('optimizer = "adam"\nseed = 3\nepochs = 2', epochs=5, seed=None)
    assert (config.rate, config.schedule, config.seed, config.epochs) == (0.001, "constant", 3, 5)
    assert read('rate = 0.1\nschedule = "restart"', optimizer="adam").rate == 0.001


def test_a_bundle_keeps_its_run(tuned_folder):
    config, _ = read_run("retrieval", tuned_folder / "run.toml", {})
    assert config.epochs == 30
    assert config.model_dump().items() <= read_bundle(tuned_folder).manifest.config.items()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rate = 0,1", "not TOML.*line 1"),
        ("rate = nan", "rate"),
        ("learning_rate = 0.1", "learning_rate.*takes seed"),
        ("layers = 1", "layers, you need --recipe paper"),
        ('task = "retrieval"', "for the task `retrieval`"),
        ('optimizer = "adam"\nperiod = 5', "choose a `schedule`"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)
