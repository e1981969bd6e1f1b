"""A trained model on disk: safetensors and one JSON manifest. Nothing in it is executed."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import tomli_w
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import InputError, describe

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
RUN = "run.toml"  # The settings, as `tuwen train --config` takes them. Loading does not read it.

TaskName = Literal["retrieval", "vqa"]
RecipeName = Literal["adapt", "paper"]


class Curves(BaseModel):
    period: int
    decay: float
    restarts: list[int]  # batch counts
    rate: list[float] = []  # for each batch
    loss: list[float] = []
    epochs: list[dict[str, float]] = []  # the mean of each loss term, and `validation`
    best_epoch: int = 0  # counted from 1


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    task: TaskName
    recipe: RecipeName
    architecture: dict[str, Any]
    preprocessing: dict[str, str]
    config: dict[str, Any]
    metrics: dict[str, float | int | None]  # on the validation photos
    checksums: dict[str, str] = {}
    labels: list[str]  # classes, or answers
    curves: Curves
    vocabulary: list[str]
    trained_on: list[str]  # photos' content hashes
    validated_on: list[str]


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: dict[str, Tensor]

    @property
    def id(self) -> str:
        """The same for every copy of a bundle."""
        manifest = self.manifest
        served = [manifest.checksums, manifest.vocabulary]
        if manifest.task == "vqa":  # Its labels are its answers.
            served.append(manifest.labels)
        digest = content_hash(json.dumps(served))
        return f"{manifest.task}-{manifest.recipe}-{digest[:12]}"

    def network[S: BaseModel, N: nn.Module](
        self, layout: type[S], build: Callable[[S], N], backbone: str
    ) -> tuple[S, N]:
        """The trained network, once it is seen to fit the manifest and the image backbone."""
        manifest = self.manifest
        if manifest.preprocessing.get("images") != backbone:
            raise InputError(
                "bad_bundle", "The bundle was trained on another image backbone. Upgrade Tuwen."
            )
        try:
            shape = layout.model_validate(manifest.architecture)
            with torch.device("meta"):
                network = build(shape).eval()
            network.load_state_dict(self.weights, assign=True)
        except (ValidationError, RuntimeError) as error:
            raise _misfit("architecture") from error
        if manifest.architecture.get("words", 0) != len(manifest.vocabulary):
            raise _misfit("vocabulary")
        if manifest.architecture.get("answers", len(manifest.labels)) != len(manifest.labels):
            raise _misfit("answers")
        return shape, network


def _misfit(part: str) -> InputError:
    return InputError("bad_bundle", f"The bundle's weights do not fit its {part}. Copy it again.")


def check_free(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("bundle_exists", f"{folder} already exists. Remove it or choose another.")


def write_bundle(folder: Path, manifest: Manifest, weights: dict[str, Tensor]) -> Bundle:
    """The folder appears whole or not at all."""
    check_free(folder)
    data = safetensors.torch.save({name: t.contiguous() for name, t in weights.items()})
    manifest = manifest.model_copy(update={"checksums": {WEIGHTS: content_hash(data)}})
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        staged = Path(scratch, "bundle")
        write_atomically(staged / WEIGHTS, data)
        write_atomically(staged / MANIFEST, manifest.model_dump_json(indent=1).encode())
        settings = {k: v for k, v in manifest.config.items() if v is not None and k != "device"}
        run = {"task": manifest.task, "recipe": manifest.recipe} | settings
        write_atomically(staged / RUN, tomli_w.dumps(run).encode())
        for file in staged.iterdir():
            # Bundles get handed to a server that runs as another user, so follow the umask.
            file.chmod(staged.stat().st_mode & 0o666)
        staged.replace(folder)
    return Bundle(manifest, weights)


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads(_read(folder, MANIFEST))
        if isinstance(fields, dict) and fields.get("format_version") != FORMAT_VERSION:
            raise _unusable(
                folder,
                f"its format is {fields.get('format_version')}, and this version of Tuwen reads "
                f"format {FORMAT_VERSION}. Upgrade Tuwen.",
            )
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise _unusable(folder, f"{MANIFEST} is damaged ({describe(error.errors())}).") from None
    except ValueError as error:
        cause = f"{MANIFEST} is damaged ({error}). Copy the bundle again."
        raise _unusable(folder, cause) from None


def read_bundle(folder: Path) -> Bundle:
    manifest, data = read_manifest(folder), _read(folder, WEIGHTS)
    if manifest.checksums.get(WEIGHTS) != content_hash(data):
        raise _unusable(folder, f"{WEIGHTS} does not match its checksum. Copy the bundle again.")
    return Bundle(manifest, safetensors.torch.load(data))


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise _unusable(folder, f"{error}. Give the folder that `tuwen train` wrote.") from None


def _unusable(folder: Path, cause: str) -> InputError:
    return InputError("bad_bundle", f"{folder} is not a usable bundle: {cause}")
