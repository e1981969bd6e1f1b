"""Progress bars and notes for a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from tuwen_models.bundle import Curves

# Takes the number of units just done, and a status to show beside the bar.
Advance = Callable[[int, str], None]


class Reporter:
    """Writes to standard error, which leaves standard output to results."""

    def __init__(self, quiet: bool = False) -> None:
        # Notes quote file names and captions, which must not be read as markup.
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False
        )

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def watch(self, title: str, curves: Curves) -> None:
        """Told of curves that training is about to add to. A terminal has only its bar."""

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0) -> Iterator[Advance]:
        columns = (
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[status]}", markup=False),
        )
        live = self._console.is_terminal and done < total
        with Progress(*columns, console=self._console, disable=not live) as progress:
            task = progress.add_task(title, total=total, completed=done, status="")

            def advance(units: int, status: str) -> None:
                nonlocal done
                before, done = done, done + units
                progress.update(task, completed=done, status=status)
                # A log file cannot redraw a bar, so it gets a line for every tenth.
                if not live and before < total and 10 * before // total < 10 * done // total:
                    self.note(f"{title}: {done}/{total} {status}".rstrip())

            yield advance
