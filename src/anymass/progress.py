"""The callback through which library code reports progress, independently of any terminal."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    """Wraps an iterable of steps, and may display how many have been consumed.

    The result yields `steps` unchanged. `title` describes the work, and `total` is the number of
    steps, or None if that is unknown.
    """

    def __call__[Step](
        self, steps: Iterable[Step], title: str, total: int | None, /
    ) -> Iterable[Step]: ...


def ignore_progress[Step](steps: Iterable[Step], title: str, total: int | None) -> Iterable[Step]:
    """Return `steps` unchanged. This is the `Progress` that displays nothing."""
    return steps
