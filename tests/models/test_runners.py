import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import torch
from torch import nn

from tests.support import run
from tuwen_models import compiled
from tuwen_models.runners import TorchRunner, fastest_function, fastest_runner
from tuwen_models.runtime import agreement, best_device
from tuwen_models.samples import Samples
from tuwen_models.transformer import Block

needs_int8 = pytest.mark.skipif(
    best_device().type != "cpu" or not compiled.weight_limit(), reason="int8 is not used here"
)


@pytest.fixture(autouse=True)
def converted(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    return tmp_path / "tuwen"


def inputs(*shape, count=4, seed=0):
    return list(torch.randn(count, *shape, generator=torch.Generator().manual_seed(seed)))


def seeded(build):
    def again():
        torch.manual_seed(0)
        return build()

    return again


linear = seeded(lambda: nn.Sequential(nn.Linear(16, 16)))
SAMPLES = Samples(inputs(8, 16), inputs(8, 16, seed=1))


@needs_int8
@pytest.mark.parametrize("limit", [127, 63])
def test_int8_agrees_with_fp32_despite_a_loud_neuron(limit, monkeypatch):
    def build():
        block = Block("tanh", 1e-6)
        block.mlp.fc1.bias.data[5] = 300
        return block

    limit = min(limit, compiled.weight_limit())
    monkeypatch.setattr(compiled, "weight_limit", lambda: limit)
    samples = Samples(inputs(24, 768), inputs(24, 768, seed=1))
    runner, new = fastest_runner("block", seeded(build), samples), inputs(24, 768, seed=2)
    assert runner.precision == "int8"
    together = runner(new[: runner.batch_size])
    assert np.array_equal(together[0], runner(new[:1])[0])
    with torch.no_grad():
        expected = seeded(build)()(new[0][None])[0].numpy()
    # Less the mean, which is mostly the loud neuron's.
    assert agreement(together[0] - together[0].mean(0), expected - expected.mean(0)) > 0.99


@needs_int8
def test_a_network_is_converted_once_and_a_damaged_copy_is_not_used(converted, caplog):
    first = fastest_runner("linear", linear, SAMPLES)
    again = fastest_runner("linear", lambda: pytest.fail("It was built again."), SAMPLES)
    assert again.precision == "int8"
    assert np.array_equal(first(SAMPLES.check), again(SAMPLES.check))

    (weights,) = converted.glob("*/network.bin")
    weights.unlink()
    weights.write_bytes(b"cut")
    assert fastest_runner("linear", linear, SAMPLES).precision != "int8"
    assert str(weights.parent) in caplog.text


@needs_int8
def test_int8_that_disagrees_with_fp32_is_not_used(caplog):
    out_of_range = Samples([1e-3 * each for each in SAMPLES.calibration], SAMPLES.check)
    runner = fastest_runner("linear", linear, out_of_range)
    assert runner.precision != "int8"
    assert "cosine" in caplog.text
    expected = linear()(SAMPLES.check[0]).detach().numpy()
    assert agreement(runner(SAMPLES.check[:1])[0], expected) > 0.999


@needs_int8
def test_a_function_takes_any_length_and_keeps_its_outputs():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(256, 64)

        def forward(self, tokens, rows):
            return self.layer(tokens), self.layer(tokens)[rows]

    rows, build = torch.tensor([1, 0]), seeded(Two)
    function = fastest_function("two", build, (inputs(5, 256)[0], rows))
    assert function.precision == "int8"
    given = [*inputs(9, 256, count=2), inputs(300, 256)[0]]
    outputs = [function(tokens, rows) for tokens in given]
    for tokens, own in zip(given, outputs, strict=True):
        torch.testing.assert_close(own, list(build()(tokens, rows)), atol=0.05, rtol=0)


@needs_int8
def test_other_threads_compute_and_convert_during_a_conversion():
    head, (given,), meanwhile = linear(), inputs(2, 16, count=1), []

    class Interrupted(nn.Module):
        def forward(self, tokens):
            if torch.compiler.is_exporting():
                meanwhile.append(pool.submit(lambda: head(given).detach().numpy()).result())
                meanwhile.append(second := pool.submit(fastest_runner, "linear", linear, SAMPLES))
                wait([second], timeout=1)
            return (tokens * 2,)

    with ThreadPoolExecutor(1) as pool:
        assert fastest_function("interrupted", Interrupted, [given]).precision == "int8"
    assert np.array_equal(meanwhile[0], head(given).detach().numpy())
    assert meanwhile[1].result().precision == "int8"


def test_half_precision_that_disagrees_with_fp32_is_not_used(monkeypatch):
    class Cancelling(nn.Module):
        def forward(self, x):
            return (x + 2**15) - 2**15 + 0.01

    monkeypatch.setattr(compiled, "weight_limit", lambda: None)
    monkeypatch.setattr("tuwen_models.runtime._has_bf16", lambda _: True)
    assert fastest_runner("", Cancelling, SAMPLES).precision == "float32"
    assert fastest_runner("", nn.Tanh, SAMPLES).precision in ("float16", "bfloat16")


def test_openvino_is_loaded_without_its_telemetry():
    script = (
        "from tuwen_models.compiled import runtime_version; runtime_version();"
        "from openvino.tools.ovc import convert_impl; print(convert_impl.tm.__name__)"
    )
    assert run("-c", script, program=[sys.executable]).stdout.strip().endswith("telemetry_stub")


def test_a_batch_that_does_not_fit_is_split():
    class Cramped(nn.Module):
        def forward(self, batch):
            if len(batch) > 2:
                raise torch.OutOfMemoryError
            return -batch

    given = inputs(3, count=7)
    assert np.array_equal(TorchRunner(Cramped())(given), -torch.stack(given))
