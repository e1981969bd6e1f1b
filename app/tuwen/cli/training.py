"""`tuwen train` and `tuwen evaluate`. Neither needs a database or a server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tuwen.cli.output import print_table
from tuwen_models.errors import InputError, describe

if TYPE_CHECKING:
    from tuwen_training.datasets import Dataset
    from tuwen_training.features import FeatureCache
    from tuwen_training.progress import Reporter

train = typer.Typer(help="Train a model and write it as a bundle.", no_args_is_help=True)

DatasetPath = Annotated[
    Path, typer.Argument(help="A table, or a folder that holds captions.csv.", show_default=False)
]


@train.command("retrieval")
def train_retrieval(
    dataset: DatasetPath,
    out: Annotated[Path, typer.Option(help="The bundle folder to create.")],
    recipe: Annotated[Literal["paper"], typer.Option(help="VGG-16 and Word2Vec.")] = "paper",
    seed: int = 0,
    epochs: Annotated[int | None, typer.Option(help="By default, fitted to the data.")] = None,
    batch_size: int | None = None,
    rate: Annotated[float | None, typer.Option(help="The highest learning rate.")] = None,
    restarts: Annotated[int | None, typer.Option(help="How often the rate restarts.")] = None,
    word2vec: Literal["skip-gram", "cbow"] = "skip-gram",
    word_vectors: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A word2vec file, instead of training one."),
    ] = None,
) -> None:
    """Learn a shared space from photos with captions and labels.

    If it is interrupted, the same command goes on where it stopped.
    """
    from pydantic import ValidationError

    from tuwen_training.retrieval import PaperConfig, train_paper

    options: dict[str, Any] = {
        "seed": seed,
        "epochs": epochs,
        "batch_size": batch_size,
        "rate": rate,
        "restarts": restarts,
        "word2vec": word2vec,
    }
    try:
        config = PaperConfig(**{name: v for name, v in options.items() if v is not None})
    except ValidationError as error:
        raise InputError("bad_option", f"{describe(error.errors())}.") from None
    data, cache, reporter = _inputs(dataset)
    bundle = train_paper(data, out, config, cache, reporter, word_vectors)
    curves = bundle.manifest.curves
    print(
        f"Wrote {bundle.id} to {out}. Epoch {curves.best_epoch} of {len(curves.epochs)} was best; "
        "on the validation photos:"
    )
    _print_figures(bundle.manifest.metrics)


def evaluate_model(
    model: Annotated[str, typer.Argument(help="A bundle folder, an added id, or `pretrained`.")],
    dataset: DatasetPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    split: Annotated[Literal["test", "val"], typer.Option(help="Tune on `val`.")] = "test",
) -> None:
    """Score a model: class mAP and exact-pair recall, in both directions.

    A data set without splits is scored whole. Photos that the model trained on are left out.
    """
    from tuwen.settings import read_settings
    from tuwen_models.bundle import read_bundle
    from tuwen_models.spaces import PRETRAINED, pretrained_space, trained_space
    from tuwen_training.evaluation import evaluate

    added = read_settings().models_dir / model
    folder = added if added.exists() and not Path(model).exists() else Path(model)
    space = pretrained_space() if model == PRETRAINED else trained_space(read_bundle(folder))
    figures = evaluate(space, *_inputs(dataset), split)
    if as_json:
        print(json.dumps({"model": space.id, **figures}))
    else:
        _print_figures(figures)


def _inputs(path: Path) -> tuple["Dataset", "FeatureCache", "Reporter"]:
    from tuwen.settings import read_settings
    from tuwen_training.datasets import read_dataset
    from tuwen_training.features import FeatureCache
    from tuwen_training.progress import Reporter

    dataset, reporter = read_dataset(path), Reporter()
    for problem in dataset.problems:
        reporter.note(f"Left out {problem}")
    for warning in dataset.label_warnings():
        reporter.note(warning)
    return dataset, FeatureCache(read_settings().feature_cache), reporter


def _print_figures(figures: dict[str, Any]) -> None:
    print_table(("figure", "value"), figures.items())
