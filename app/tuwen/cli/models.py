"""`tuwen models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuwen.cli.output import print_table

if TYPE_CHECKING:
    from tuwen.service import Service

app = typer.Typer(help="Add, list, activate and fetch models.", no_args_is_help=True)


@app.command("add")
def add(
    bundle: Annotated[Path, typer.Argument(help="A folder that `tuwen train` wrote.")],
    activate: Annotated[bool, typer.Option("--activate", help="Use it from now on.")] = False,
) -> None:
    """Copy a trained bundle into this installation."""
    service = open_service()
    model_id = service.versions.add(bundle)
    print(f"Added {model_id}.", flush=True)
    if activate:
        _activate(service, model_id)


@app.command("list")
def list_models() -> None:
    """List the models, with their figures on validation."""
    versions = open_service().versions
    active = versions.active_ids()
    figures = ("map", "text_to_image_r1", "image_to_text_r1", "accuracy", "question_only_accuracy")
    print_table(
        ("id", "active", *figures, "added (UTC)"),
        (
            (v.id, "yes" if v.id in active else "no", *map(v.metrics.get, figures), v.created_at)
            for v in versions.all()
        ),
    )


@app.command("activate")
def activate_model(
    model_id: Annotated[str, typer.Argument(metavar="ID", help="From `tuwen models list`.")],
) -> None:
    """Search or answer with a model. A running server follows.

    A search model first indexes the catalogue.
    """
    _activate(open_service(), model_id)


@app.command("fetch")
def fetch() -> None:
    """Download the pretrained models into HF_HOME, to copy to a host without the internet."""
    from huggingface_hub.constants import HF_HOME

    from tuwen_models.hub import BLIP, SIGLIP2, VGG16

    for model in (SIGLIP2, BLIP, VGG16):
        model.file("model.safetensors")
        if model is not VGG16:
            model.file("tokenizer.json")
        print(f"{model.name} is in {HF_HOME}.", flush=True)


def open_service() -> Service:
    from tuwen.service import Service
    from tuwen.settings import read_settings

    return Service(read_settings())


def _activate(service: Service, model_id: str) -> None:
    from tuwen.jobs.switching import activate
    from tuwen_training.progress import Reporter

    index = activate(service, model_id, Reporter())
    counts = [f"{c.indexed} of {c.indexed + c.left_out} {kind}" for kind, c in index.items()]
    work = f"searches {' and '.join(counts)}" if counts else "answers questions"
    print(f"{model_id} is active, and {work}.")
