"""The `tuwen` command. Each command imports what it needs itself, so that `--help` is quick."""

import atexit
import gc
import os
import sys

import typer

from tuwen.cli import evaluating, exporting, importing, keys, models, reproducing, serving, training
from tuwen_models.errors import TuwenError, storage_error

app = typer.Typer(
    help="Self-hosted image-text search. Settings are TUWEN_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("serve")(serving.serve)
app.command("worker")(serving.work)
app.command("import")(importing.import_path)
app.command("export")(exporting.export)
app.command("backup")(exporting.backup)
app.command("restore")(exporting.restore)
app.add_typer(training.train, name="train")
app.command("evaluate")(evaluating.evaluate_model)
app.command("reproduce")(reproducing.reproduce)
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Training loads it, and it would list its objects as leaks.
        gc.freeze()


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # OpenMP's idle threads would spin for milliseconds, on the cores that a backbone needs next.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # The libraries make a million lasting objects. Searching those for garbage slows the start
    # and the exit by a second each.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        app(prog_name="tuwen")
    except (TuwenError, OSError) as error:
        sys.exit(f"Error: {storage_error(error) or error}")
