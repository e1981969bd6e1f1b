"""`tuwen train`. It needs no database or server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from tuwen.cli.inputs import DatasetPath, open_inputs
from tuwen.cli.output import print_table
from tuwen_models.errors import InputError, describe

if TYPE_CHECKING:
    from tuwen_models.bundle import Bundle

C = TypeVar("C")

train = typer.Typer(help="Train a model and write it as a bundle.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(help="The bundle folder to create.")]
Epochs = Annotated[int | None, typer.Option(help="By default, fitted to the data.")]
Rate = Annotated[float | None, typer.Option(help="The highest learning rate.")]
Restarts = Annotated[int | None, typer.Option(help="How often the rate restarts.")]


@train.command("retrieval")
def train_retrieval(
    dataset: DatasetPath,
    out: Out,
    recipe: Annotated[
        Literal["adapt", "paper"],
        typer.Option(help="adapt: a head on SigLIP 2. paper: VGG-16 and Word2Vec."),
    ] = "adapt",
    seed: int = 0,
    epochs: Epochs = None,
    batch_size: int | None = None,
    rate: Rate = None,
    restarts: Restarts = None,
    word2vec: Annotated[
        Literal["skip-gram", "cbow"] | None,
        typer.Option(help="For `paper`. By default, skip-gram."),
    ] = None,
    word_vectors: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For `paper`: a word2vec file to use."),
    ] = None,
) -> None:
    """Learn a shared space from photos with captions and labels. For `adapt`, either will do.

    If it is interrupted, the same command goes on where it stopped.
    """
    from tuwen_training.retrieval import PaperConfig, train_paper
    from tuwen_training.retrieval_adapt import TuningConfig, train_tuned

    loop = {"epochs": epochs, "batch_size": batch_size, "rate": rate, "restarts": restarts}
    if recipe == "paper":
        paper = _configured(PaperConfig, seed=seed, word2vec=word2vec, **loop)
        data, features, _, reporter = open_inputs(dataset)
        _report(train_paper(data, out, paper, features, reporter, word_vectors), out)
    elif word2vec or word_vectors:
        raise InputError("bad_option", "--word2vec and --word-vectors need --recipe paper.")
    else:
        adapt = _configured(TuningConfig, seed=seed, **loop)
        data, features, _, reporter = open_inputs(dataset)
        _report(train_tuned(data, out, adapt, features, reporter), out)


@train.command("vqa")
def train_vqa(
    dataset: DatasetPath,
    out: Out,
    recipe: Annotated[
        Literal["adapt", "paper"],
        typer.Option(help="adapt: a head on BLIP. paper: stacked attention over VGG-16."),
    ] = "adapt",
    seed: int = 0,
    epochs: Epochs = None,
    batch_size: int | None = None,
    rate: Rate = None,
    restarts: Restarts = None,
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
    from tuwen_training.vqa_adapt import AdaptConfig, train_adapt
    from tuwen_training.vqa_paper import AttentionConfig, train_attention

    loop = {"epochs": epochs, "batch_size": batch_size, "rate": rate, "restarts": restarts}
    shared = {"seed": seed, "answers": answers, **loop}
    if recipe == "paper":
        paper = _configured(AttentionConfig, question_model=question_model, layers=layers, **shared)
        data, _, regions, reporter = open_inputs(dataset)
        _report(train_attention(data, out, paper, regions, reporter), out)
    elif question_model is not None or layers is not None:
        raise InputError("bad_option", "--question-model and --layers need --recipe paper.")
    else:
        adapt = _configured(AdaptConfig, **shared)
        data, features, regions, reporter = open_inputs(dataset)
        _report(train_adapt(data, out, adapt, regions, features, reporter), out)


def _configured(config: type[C], **options: Any) -> C:
    from pydantic import ValidationError

    try:
        return config(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise InputError("bad_option", f"{describe(error.errors())}.") from None


def _report(bundle: "Bundle", out: Path) -> None:
    curves = bundle.manifest.curves
    print(
        f"Wrote {bundle.id} to {out}. Epoch {curves.best_epoch} of {len(curves.epochs)} was best; "
        "on the validation photos:"
    )
    print_table(("figure", "value"), bundle.manifest.metrics.items())
