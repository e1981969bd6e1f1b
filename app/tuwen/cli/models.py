"""`tuwen models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuwen.cli.output import print_table

if TYPE_CHECKING:
    from tuwen.service import Service

app = typer.Typer(help="Add, list and activate search models.", no_args_is_help=True)


@app.command("add")
def add(
    bundle: Annotated[Path, typer.Argument(help="A folder that `tuwen train` wrote.")],
    activate: Annotated[bool, typer.Option("--activate", help="Search with it.")] = False,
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
    active, figures = versions.active_id(), ("map", "text_to_image_r1", "image_to_text_r1")
    print_table(
        ("id", "active", *figures, "added (UTC)"),
        (
            (v.id, "yes" if v.id == active else "no", *map(v.metrics.get, figures), v.created_at)
            for v in versions.all()
        ),
    )


@app.command("activate")
def activate_model(
    model_id: Annotated[str, typer.Argument(metavar="ID", help="`pretrained`, or an added id.")],
) -> None:
    """Index the catalogue with a model, then search with it. A running server follows."""
    _activate(open_service(), model_id)


def open_service() -> "Service":
    from tuwen.service import Service
    from tuwen.settings import read_settings

    return Service(read_settings())


def _activate(service: "Service", model_id: str) -> None:
    from tuwen.catalogue.reading import count_items
    from tuwen_training.progress import Reporter

    generation = service.activate(model_id, Reporter())
    with service.database.read() as session:
        stored = count_items(session)
    counts = (f"{len(index)} of {stored[f'{k}s']} {k}s" for k, index in generation.indexes.items())
    print(f"{model_id} is active, and searches {' and '.join(counts)}.")
