"""Where a training run keeps its checkpoints, and then its bundle."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from torch import nn

from tuwen_models.bundle import Bundle, Curves, Manifest, check_free, write_bundle
from tuwen_models.disk import content_hash
from tuwen_models.encoders import ImageEncoder
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device
from tuwen_training import team
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.config import LoopConfig
from tuwen_training.features import Sample
from tuwen_training.loop import Task, fit
from tuwen_training.progress import Reporter

Parts = tuple[list[Sample], list[Sample]]  # to train on, and to validate on


class Output:
    def __init__(
        self, folder: Path, config: LoopConfig, backbone: ImageEncoder, reporter: Reporter
    ) -> None:
        check_free(folder)
        self._folder = folder.resolve()
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        self._config, self._backbone, self._reporter = config, backbone, reporter
        self._checkpoints: list[Path] = []

    def fit(self, task: Task, parts: Parts, title: str = "Training", more: str = "") -> Curves:
        """Each network has its own checkpoint. `more` names whatever else the run depends on."""
        data = [
            [
                (s.hash, s.labels, s.captions, [(q.text, q.answer) for q in s.questions])
                for s in part
            ]
            for part in parts
        ]
        run = content_hash(json.dumps([self._config.model_dump(), self._backbone.identity, data]))
        if team.from_leader(run.encode) != run.encode():
            raise InputError("bad_option", "Give every process the same data set and settings.")
        path = self._folder.with_name(f"{self._folder.name}.{len(self._checkpoints)}.checkpoint")
        self._checkpoints.append(path)
        return fit(task, self._config, Checkpoint(path, run + more), self._reporter, title)

    def write(
        self,
        network: nn.Module,
        shape: BaseModel,
        parts: Parts,
        metrics: dict[str, Any],
        source: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Bundle:
        """`source` is recorded with the configuration, and `fields` complete the manifest."""
        manifest = Manifest(
            architecture=shape.model_dump(),
            preprocessing={"images": self._backbone.identity},
            config=self._config.model_dump() | {"device": best_device().type} | (source or {}),
            metrics=metrics | {"photos": len(parts[1])},
            trained_on=[sample.hash for sample in parts[0]],
            validated_on=[sample.hash for sample in parts[1]],
            **fields,
        )
        if not team.leads():
            return Bundle(manifest, {})
        bundle = write_bundle(self._folder, manifest, network.cpu().state_dict())
        for path in self._checkpoints:
            path.unlink(missing_ok=True)
        return bundle
