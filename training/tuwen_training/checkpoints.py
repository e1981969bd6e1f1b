"""A file that lets a run go on after a kill."""

import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor

from tuwen_models.bundle import Curves
from tuwen_models.disk import write_atomically
from tuwen_training import team

SAVING_SHARE = 0.02  # of the time, at most, goes into checkpoints

Groups = dict[str, dict[str, Tensor]]


class Checkpoint:
    """`run` names the data and settings. Only a team's leader needs the file."""

    def __init__(self, path: Path, run: str, interval_seconds: float = 2) -> None:
        self.path, self._run, self._interval = path, run, interval_seconds
        self._due_at = time.monotonic() + interval_seconds

    def due(self) -> bool:
        return team.leads() and (not self._interval or time.monotonic() >= self._due_at)

    def save(self, groups: Groups, curves: Curves) -> None:
        began = time.monotonic()
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        tensors["curves"] = torch.tensor(np.frombuffer(curves.model_dump_json().encode(), np.uint8))
        write_atomically(self.path, safetensors.torch.save(tensors, {"run": self._run}))
        ended = time.monotonic()
        self._due_at = ended + max(self._interval, (ended - began) / SAVING_SHARE)

    def load(self) -> tuple[Groups, Curves] | None:
        """None unless the file is from this very run."""
        if not (data := team.from_leader(self._own_bytes)):
            return None
        tensors = safetensors.torch.load(data)
        curves = Curves.model_validate_json(tensors.pop("curves").numpy().tobytes())
        groups: Groups = {}
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor
        return groups, curves

    def _own_bytes(self) -> bytes:
        if not self.path.exists():
            return b""
        with safe_open(self.path, "pt") as file:
            return self.path.read_bytes() if file.metadata()["run"] == self._run else b""
