"""`tuwen evaluate`. It needs no database or server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tuwen.cli.inputs import DatasetPath, open_inputs
from tuwen.cli.models import open_service
from tuwen.cli.output import print_table
from tuwen_models.errors import InputError

if TYPE_CHECKING:
    from tuwen_models.trained import Model


def evaluate_model(
    model: Annotated[
        str,
        typer.Argument(help="A bundle folder, an added id, or `pretrained`."),
    ],
    dataset: DatasetPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    split: Annotated[Literal["test", "val"], typer.Option(help="Tune on `val`.")] = "test",
    results: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write the answers to a new file, in VQA's layout."),
    ] = None,
    shuffle_photos: Annotated[
        bool, typer.Option("--shuffle-photos", help="Ask each question about a wrong photo.")
    ] = False,
) -> None:
    """Score search by class mAP and exact-pair recall, or answers by their accuracy.

    A data set without splits is scored whole. Photos that the model trained on are left out.
    """
    from tuwen_models.answering import PRETRAINED_VQA
    from tuwen_models.spaces import PRETRAINED, SharedSpace
    from tuwen_training.evaluation import evaluate
    from tuwen_training.vqa_evaluation import evaluate_answers, official_results

    if results and (results.exists() or not results.parent.is_dir()):
        raise InputError("bad_option", f"{results} must be a new file in a folder that exists.")
    data, features, regions, reporter = open_inputs(dataset)
    if model == PRETRAINED and any(photo.questions for photo in data.photos):
        if results or shuffle_photos or not any(photo.captions for photo in data.photos):
            model = PRETRAINED_VQA
        else:
            reporter.note(f"Scoring search. For the questions, evaluate `{PRETRAINED_VQA}`.")

    opened = _open(model)
    figures: dict[str, Any]
    if isinstance(opened, SharedSpace):
        if results or shuffle_photos:
            raise InputError("bad_option", "--results and --shuffle-photos are for questions.")
        figures = evaluate(opened, data, features, reporter, split)
    else:
        figures, answers = evaluate_answers(opened, data, regions, reporter, split, shuffle_photos)
        if results:
            results.write_text(json.dumps(official_results(answers)), encoding="utf-8")

    if as_json:
        print(json.dumps({"model": opened.id, **figures}))
        return
    bands: Any = figures.pop("calibration", None)
    print_table(("figure", "value"), figures.items())
    if bands:
        print()
        print_table(list(bands[0]), (list(band.values()) for band in bands))


def _open(model: str) -> Model:
    from tuwen.settings import read_settings
    from tuwen_models.answering import PRETRAINED_VQA
    from tuwen_models.blip import pretrained_answerer
    from tuwen_models.bundle import read_bundle
    from tuwen_models.spaces import PRETRAINED, pretrained_space
    from tuwen_models.trained import trained_model

    if model == PRETRAINED:
        return pretrained_space()
    if model == PRETRAINED_VQA:
        return pretrained_answerer()
    settings = read_settings()
    if settings.storage_url and not Path(model).exists():
        return open_service().versions.model(model)
    added = settings.models_dir / model
    bundle = read_bundle(added if added.exists() and not Path(model).exists() else Path(model))
    return trained_model(bundle)
