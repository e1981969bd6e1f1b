import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tuwen_training.restart_sgd import MomentumSGD, StaticRestart


def test_the_papers_settings_restart_where_the_paper_does():
    assert StaticRestart().restarts(150_000) == [52_000, 97_000, 142_000]


def test_the_rate_follows_the_papers_rule():
    schedule, rate = StaticRestart(), 0.1
    for period in range(200):
        for batch in (period * 1000, period * 1000 + 999):
            assert schedule.rate(batch) == pytest.approx(rate)
        rate = rate * 0.9 if rate >= 0.0005 else 0.05


@given(batches=st.integers(20, 3000), restarts=st.integers(0, 4))
def test_a_fitted_schedule_restarts_as_often_as_asked(batches, restarts):
    schedule = StaticRestart().fitted(batches, restarts)
    jumps = [b for b in range(1, batches) if schedule.rate(b) > schedule.rate(b - 1)]
    assert jumps == schedule.restarts(batches)
    assert len(jumps) == restarts


def test_a_restart_does_not_magnify_earlier_gradients():
    weight = torch.zeros(1, requires_grad=True)
    optimizer = MomentumSGD([weight], lr=0.001, momentum=0.9)
    for rate, gradient in ((0.001, 1.0), (0.1, 0.0)):
        optimizer.param_groups[0]["lr"], weight.grad = rate, torch.tensor([gradient])
        optimizer.step()
    assert weight.item() == pytest.approx(-0.001 - 0.9 * 0.001)
