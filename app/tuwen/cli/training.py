"""`tuwen train`. It needs no database or server."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tuwen.cli.inputs import DatasetPath, open_inputs
from tuwen.cli.output import print_table

train = typer.Typer(help="Train a model and write it as a bundle.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(help="The bundle folder to create.")]
RunFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A TOML file of settings. Options override it."),
]
Seed = Annotated[int | None, typer.Option(help="By default, 0.")]
Epochs = Annotated[int | None, typer.Option(help="By default, fitted to the data.")]
Rate = Annotated[float | None, typer.Option(help="The highest learning rate.")]
Restarts = Annotated[int | None, typer.Option(help="How often the rate restarts.")]
Optimizer = Annotated[
    Literal["sgd", "rmsprop", "adam", "adadelta"] | None, typer.Option(help="By default, sgd.")
]
Schedule = Annotated[
    Literal["restart", "stepped", "constant", "decay", "cosine"] | None,
    typer.Option(help="By default, restart for sgd and otherwise constant."),
]
Activation = Annotated[
    Literal["relu", "leaky-relu", "tanh", "gelu"] | None,
    typer.Option(help="By default, the recipe's own."),
]


@train.command("retrieval")
def train_retrieval(
    dataset: DatasetPath,
    out: Out,
    recipe: Annotated[
        Literal["adapt", "paper"] | None,
        typer.Option(help="adapt, the default: a head on SigLIP 2. paper: VGG and Word2Vec."),
    ] = None,
    config: RunFile = None,
    seed: Seed = None,
    epochs: Epochs = None,
    batch_size: int | None = None,
    optimizer: Optimizer = None,
    schedule: Schedule = None,
    rate: Rate = None,
    restarts: Restarts = None,
    activation: Activation = None,
    word2vec: Annotated[
        Literal["skip-gram", "cbow"] | None,
        typer.Option(help="For `paper`. By default, skip-gram."),
    ] = None,
    word_vectors: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For `paper`: a word2vec file to use."),
    ] = None,
    unfreeze: Annotated[
        Literal["vgg16", "vgg19"] | None,
        typer.Option(help="For `paper`: train this backbone too. It wants a GPU."),
    ] = None,
) -> None:
    """Learn a shared space from photos with captions and labels. For `adapt`, either will do.

    If it is interrupted, the same command goes on where it stopped.
    """
    _train("retrieval", **locals())


@train.command("vqa")
def train_vqa(
    dataset: DatasetPath,
    out: Out,
    recipe: Annotated[
        Literal["adapt", "paper"] | None,
        typer.Option(help="adapt, the default: a head on BLIP. paper: stacked attention over VGG."),
    ] = None,
    config: RunFile = None,
    seed: Seed = None,
    epochs: Epochs = None,
    batch_size: int | None = None,
    optimizer: Optimizer = None,
    schedule: Schedule = None,
    rate: Rate = None,
    restarts: Restarts = None,
    activation: Activation = None,
    answers: Annotated[
        int | None, typer.Option(help="How many of the commonest to learn. By default, 1000.")
    ] = None,
    question_model: Annotated[
        Literal["cnn", "lstm"] | None, typer.Option(help="For `paper`. By default, cnn.")
    ] = None,
    layers: Annotated[
        int | None, typer.Option(help="Attention layers, for `paper`. By default, 2.")
    ] = None,
) -> None:
    """Learn to answer questions about photos, beside a baseline that sees only the question.

    If it is interrupted, the same command goes on where it stopped.
    """
    _train("vqa", **locals())


def _train(
    task: Literal["retrieval", "vqa"], dataset: Path, out: Path, config: Path | None, **options: Any
) -> None:
    from tuwen_training import recipes, team
    from tuwen_training.run_files import read_run

    settings, word_vectors = read_run(task, config, options)
    with team.joined():
        data, features, regions, reporter = open_inputs(dataset)
        bundle = recipes.train(settings, data, out, features, regions, reporter, word_vectors)
        if team.leads():
            curves = bundle.manifest.curves
            print(
                f"Wrote {bundle.id} to {out}. Epoch {curves.best_epoch} of {len(curves.epochs)} "
                "was best; on the validation photos:"
            )
            print_table(("figure", "value"), bundle.manifest.metrics.items())
