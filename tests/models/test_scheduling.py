import math
import threading
from contextlib import contextmanager

import pytest

from tuwen_models import scheduling
from tuwen_models.scheduling import Batched, ahead


@contextmanager
def cores_taken():
    """What is submitted meanwhile has to wait."""
    started, release = threading.Event(), threading.Event()
    Batched(lambda _: [started.set(), release.wait()][:1], 1).submit([None])
    started.wait()
    try:
        yield
    finally:
        release.set()


@pytest.fixture
def batches():
    return []


@pytest.fixture
def double(batches):
    return Batched(lambda items: batches.append(items) or [2 * item for item in items], size=3)


def test_what_waits_is_batched_and_a_lone_item_is_not_held(double, batches):
    assert double([9]) == [18]
    with cores_taken():
        futures = [double.submit([item])[0] for item in range(5)]
    assert [future.result() for future in futures] == [0, 2, 4, 6, 8]
    assert batches == [[9], [0, 1, 2], [3, 4]]


@pytest.mark.parametrize(("patience", "first"), [(math.inf, [7]), (0, [0, 1, 2])])
def test_a_query_goes_first_unless_bulk_work_is_overdue(
    patience, first, double, batches, monkeypatch
):
    monkeypatch.setattr(scheduling, "PATIENCE", patience)
    with cores_taken():
        futures = double.submit(range(6), bulk=True) + double.submit([7])
    assert [future.result() for future in futures] == [0, 2, 4, 6, 8, 10, 14]
    assert batches[0] == first


def test_an_error_reaches_its_caller_and_work_goes_on(double):
    with pytest.raises(TypeError):
        double([None])
    assert double([1]) == [2]


def test_working_ahead_keeps_the_order_and_its_bound():
    started = []
    for number, result in enumerate(ahead(lambda n: started.append(n) or -n, range(50), 3)):
        assert result == -number
        assert len(started) <= number + 4
    assert len(started) == 50
