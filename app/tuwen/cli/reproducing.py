"""`tuwen reproduce`. It needs no database or server."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

StudyName = Literal[
    "retrieval-baselines", "retrieval-ablation", "vqa-optimizers", "cifar-restart", "leaky-relu"
]


def reproduce(
    study: StudyName,
    data: Annotated[
        Path,
        typer.Option(
            help="A data set with a test split, such as Pascal Sentences or DAQUAR. For the last "
            "two studies, the folder that holds MNIST and CIFAR, or that they are downloaded to."
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="By default, studies/STUDY-PRESET.")] = None,
    preset: Annotated[
        Literal["reduced", "full"],
        typer.Option(help="reduced takes under 90 minutes on 2 cores. full wants a GPU."),
    ] = "reduced",
    seeds: Annotated[int | None, typer.Option(min=2, max=1000, help="Not the preset's.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, max=10**5, help="Not the preset's.")] = None,
) -> None:
    """Rerun one of the papers' experiments, and write its table, plots and raw JSON.

    If it is interrupted, the same command goes on where it stopped. Copies share the work.
    """
    from filelock import FileLock

    from tuwen.cli.inputs import open_caches
    from tuwen_training.progress import Reporter
    from tuwen_training.studies import pictures, questions, retrieval
    from tuwen_training.studies.plan import Inputs, Study
    from tuwen_training.studies.report import write_report
    from tuwen_training.studies.runner import Runner

    kinds: dict[StudyName, Callable[[Inputs], Study]] = {
        "retrieval-baselines": retrieval.Baselines,
        "retrieval-ablation": retrieval.Ablation,
        "vqa-optimizers": questions.Optimizers,
        "cifar-restart": pictures.CifarRestart,
        "leaky-relu": pictures.LeakyRelu,
    }
    folder, reporter = out or Path("studies", f"{study}-{preset}"), Reporter()
    with FileLock(folder / "runs" / "data.lock"):  # One copy downloads and encodes for all.
        prepared = kinds[study](Inputs(data, preset, epochs, *open_caches(), reporter))
    results = Runner(prepared, folder, reporter).results(seeds or prepared.seeds)
    print(write_report(folder, results))
    reporter.note(f"Wrote table.md, results.json and the plots to {folder}.")
