"""A run as a TOML file describes it, with options on top."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tuwen_models.bundle import TaskName
from tuwen_models.errors import InputError, describe
from tuwen_training.config import LoopConfig
from tuwen_training.recipes import CONFIGS


def read_run(
    task: TaskName, path: Path | None, options: dict[str, Any]
) -> tuple[LoopConfig, Path | None]:
    """The configuration, and the file of word vectors if it has one. Options may be None."""
    settings = _read(path) if path else {}
    if options.get("optimizer") not in (None, settings.get("optimizer", "sgd")):
        for name in ("rate", "schedule", "period", "decay"):  # They suit the file's optimiser.
            settings.pop(name, None)
    settings |= {name: value for name, value in options.items() if value is not None}
    if (named := settings.pop("task", task)) != task:
        raise InputError("bad_option", f"{path} is for the task `{named}`, not `{task}`.")
    recipe, vectors = settings.pop("recipe", "adapt"), settings.pop("word_vectors", None)
    if recipe not in ("adapt", "paper"):
        raise InputError("bad_option", f"`recipe` must be adapt or paper, not {recipe!r}.")
    config = CONFIGS[task, recipe]
    elsewhere = CONFIGS[task, "paper"].model_fields.keys() - config.model_fields.keys()
    misplaced = sorted(settings.keys() & elsewhere)
    if vectors and "word2vec" not in config.model_fields:
        misplaced.append("word_vectors")
    elif vectors and not vectors.is_file():
        raise InputError("bad_option", f"{vectors} does not exist. Give it with --word-vectors.")
    if misplaced:
        raise InputError("bad_option", f"To set {', '.join(misplaced)}, you need --recipe paper.")
    try:
        return config.model_validate(settings), vectors
    except ValidationError as error:
        unknown = any(each["type"] == "extra_forbidden" for each in error.errors())
        takes = f" This recipe takes {', '.join(config.model_fields)}." * unknown
        raise InputError("bad_option", f"{describe(error.errors())}.{takes}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError("bad_option", f"{path} is not TOML in UTF-8: {error}.") from None
    if "word_vectors" in settings:
        settings["word_vectors"] = path.parent / str(settings["word_vectors"])
    return settings
