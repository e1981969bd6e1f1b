"""The processes that torchrun starts for one run. Without it, the team is one process.

All draw the same batch and the same random numbers. Each passes its share of the rows through the
network, and then has every row for the loss. So a team's size changes the result only by rounding.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from tuwen_models.runtime import best_device

# The others wait while one validates or encodes photos. If one dies, torchrun stops them.
PATIENCE = timedelta(hours=24)


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if (device := best_device()).type == "cuda":
        torch.cuda.set_device(device)
    own_gpu = torch.cuda.device_count() >= _on_this_machine()[1]  # NCCL cannot share one.
    dist.init_process_group("cpu:gloo,cuda:nccl" if own_gpu else "gloo", timeout=PATIENCE)
    yield
    dist.barrier()  # A process that leaves early would break the others' connections.
    dist.destroy_process_group()


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def leads() -> bool:
    """The leader alone validates, reports and writes."""
    return size() == 1 or dist.get_rank() == 0


def from_leader(make: Callable[[], bytes]) -> bytes:
    if size() == 1:
        return make()
    own = torch.tensor(np.frombuffer(make() if leads() else b"", np.uint8))
    dist.broadcast(length := torch.tensor(len(own)), 0)
    dist.broadcast(own.resize_(int(length)), 0)
    return own.numpy().tobytes()


def follow_leader(network: nn.Module) -> None:
    """Machines may have encoded or rounded differently before training."""
    if size() > 1:
        for tensor in network.state_dict().values():
            dist.broadcast(own := tensor.contiguous(), 0)
            tensor.copy_(own)


def shared(work: Callable[..., Tensor], *rows: Tensor) -> Tensor:
    """`work(*rows)` in fp32. It must treat each row alone, and draw only for dropout."""
    total = len(rows[0])
    if size() == 1 or total < size():
        return work(*rows).float()
    start, stop = (total * rank // size() for rank in (dist.get_rank(), dist.get_rank() + 1))
    with _WholeBatchDropout(total, slice(start, stop)):
        own = work(*(each[start:stop] for each in rows)).float()
    whole = own.new_zeros(total, *own.shape[1:])
    whole[start:stop] = own.detach()
    dist.all_reduce(whole)
    if own.requires_grad:
        # Gradients are averaged, which suits what all compute. The shares' must add up instead.
        own.register_hook(lambda gradient: gradient * size())
    return torch.cat([whole[:start], own, whole[stop:]])


def average_gradients(parameters: Iterable[Tensor]) -> None:
    if size() > 1:
        gradients = [each.grad for each in parameters if each.grad is not None]
        dist.all_reduce(flat := torch.cat([each.flatten() for each in gradients]))
        means = flat.div_(size()).split([each.numel() for each in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            gradient.copy_(mean.view(gradient.shape))


def cached_together[T, R](fill: Callable[[list[T]], R], items: Sequence[T]) -> R:
    """`fill(items)`, once each process on this machine has put its share in their common cache."""
    if size() > 1:
        own, processes = _on_this_machine()
        fill(list(items[len(items) * own // processes : len(items) * (own + 1) // processes]))
        dist.all_reduce(torch.zeros(1))
    return fill(list(items))


def _on_this_machine() -> tuple[int, int]:
    return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))


class _WholeBatchDropout(TorchFunctionMode):
    """Draws the mask that one process would, and applies these rows of it."""

    def __init__(self, total: int, rows: slice) -> None:
        super().__init__()
        self._total, self._rows = total, rows

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.dropout:
            return func(*args, **(kwargs or {}))
        given, *others = args
        mask = func(given.new_ones(self._total, *given.shape[1:]), *others, **(kwargs or {}))
        return given * mask[self._rows]
