"""Summaries on standard output, and progress on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from anymass.report.summary import Summarizable

FAILED_CHECK_STATUS = 3
_SECONDS_BETWEEN_LINES = 10
_VERDICT_COLOURS = {"passed": "green", "failed": "red", "not testable": "yellow"}


def show_progress[Step](steps: Iterable[Step], title: str, total: int | None) -> Iterable[Step]:
    """Show a progress bar on a terminal, or occasional lines in a log."""
    return (_show_bar if sys.stderr.isatty() else _print_lines)(steps, title, total)


def print_summary(result: Summarizable, *extra_lines: str) -> None:
    """Print the summary of a saved result, and exit with `FAILED_CHECK_STATUS` if it has failed."""
    summary = result.make_summary()
    text = summary.format_text(
        lambda verdict: click.style(verdict, fg=_VERDICT_COLOURS[verdict], bold=True)
    )
    click.echo("\n".join([text, *extra_lines]))
    if summary.has_failed:
        click.echo("Error: a check has failed. The outputs were written, and show which.", err=True)
        sys.exit(FAILED_CHECK_STATUS)


def _show_bar[Step](steps: Iterable[Step], title: str, total: int | None) -> Iterator[Step]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = f"{title:<15}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as bar:
        yield from bar.track(steps, total)


def _print_lines[Step](steps: Iterable[Step], title: str, total: int | None) -> Iterator[Step]:
    print(f"{title}...", file=sys.stderr, flush=True)
    last_print_time = time.monotonic()
    for finished_count, step in enumerate(steps, 1):
        yield step
        if time.monotonic() - last_print_time > _SECONDS_BETWEEN_LINES:
            last_print_time = time.monotonic()
            of_total = f" of {total}" if total else ""
            print(f"{title}: {finished_count}{of_total}", file=sys.stderr, flush=True)
