"""A study's table, plots and raw results."""

import io
import json
import math
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel
from scipy.stats import ttest_ind

from tuwen_models.disk import write_atomically
from tuwen_training.studies.runner import ArmResult, ComparisonResult


class Summary(BaseModel):
    """Of the runs that did not diverge. `p` is two-sided, by Welch's test."""

    mean: float | None
    deviation: float | None
    difference: float | None
    p: float | None


def summarise(own: list[float], reference: list[float]) -> Summary:
    with warnings.catch_warnings(action="ignore"):  # Too few runs give NaN.
        figures = {
            "mean": np.mean(own),
            "deviation": np.std(own, ddof=1),
            "difference": np.mean(own) - np.mean(reference),
            "p": ttest_ind(own, reference, equal_var=False).pvalue,
        }
    return Summary(**{name: None if math.isnan(x) else float(x) for name, x in figures.items()})


def write_report(folder: Path, results: list[ComparisonResult]) -> str:
    """Returns the tables."""
    tables, raw = [], []
    for number, comparison in enumerate(results, start=1):
        summaries = [summarise(_tests(a), _tests(comparison.arms[0])) for a in comparison.arms]
        tables.append(_table(comparison, summaries))
        raw.append(comparison.model_dump())
        for arm, summary in zip(raw[-1]["arms"], summaries, strict=True):
            arm |= summary.model_dump()
        write_atomically(folder / f"plot-{number}.png", _plot(comparison))
    write_atomically(folder / "results.json", json.dumps(raw, indent=1).encode())
    write_atomically(folder / "table.md", (text := "\n".join(tables)).encode())
    return text


def _tests(arm: ArmResult) -> list[float]:
    return [run.test for run in arm.runs if run.test is not None]


def _table(comparison: ComparisonResult, summaries: list[Summary]) -> str:
    rows = [["Arm", "Chosen", "Seeds", comparison.figure, "SD", "Against the first", "Welch's p"]]
    rows.append(["---", "---", *["---:"] * 5])
    for arm, own in zip(comparison.arms, summaries, strict=True):
        kept, first = len(_tests(arm)), arm is comparison.arms[0]
        rows.append(
            [
                arm.name,
                ", ".join(f"{name} {value}" for name, value in arm.chosen.items()),
                f"{kept}" + f", and {len(arm.runs) - kept} diverged" * (kept < len(arm.runs)),
                _shown(own.mean, ".4f"),
                _shown(own.deviation, ".4f"),
                _shown(None if first else own.difference, "+.4f"),
                _shown(None if first else own.p, ".2g"),
            ]
        )
    return f"## {comparison.title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _plot(comparison: ComparisonResult) -> bytes:
    figure = Figure((14, 4.2), layout="constrained")
    figure.suptitle(comparison.title)
    tests, epochs, rates = figure.subplots(1, 3)
    for place, arm in enumerate(comparison.arms):
        colour, own = f"C{place}", _tests(arm)
        tests.plot(own, [place] * len(own), "o", color=colour, alpha=0.7)
        if runs := [run for run in arm.runs if run.by_epoch]:
            scores = np.array([run.by_epoch for run in runs])
            numbers = np.arange(1, scores.shape[1] + 1)
            epochs.plot(numbers, scores.mean(0), color=colour)
            epochs.fill_between(numbers, scores.min(0), scores.max(0), color=colour, alpha=0.15)
            rates.semilogy(np.linspace(0, 1, len(runs[0].rates)), runs[0].rates, color=colour)
    tests.set_yticks(range(len(comparison.arms)), [arm.name for arm in comparison.arms])
    tests.invert_yaxis()
    tests.set_xlabel(f"{comparison.figure} on the test split, by seed")
    epochs.set(xlabel="Epoch", ylabel="Validation: the seeds' mean and range")
    rates.set(xlabel="Share of the run", ylabel="Learning rate")
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
