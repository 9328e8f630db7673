"""The short summary of a result that the command line prints and that a notebook displays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from anymass.verdict import Verdict

_VERDICT_COLOURS = {"passed": "#1a9850", "failed": "#d73027", "not testable": "#b8860b"}


@dataclass(frozen=True)
class Summary:
    """Each of `verdicts` is a subject, a verdict and a reason. `table` starts with a header."""

    verdicts: Sequence[tuple[str, Verdict, str]] = ()
    table: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    has_failed: bool = False
    """Whether the result must not be used, for which a command exits with a non-zero status."""

    def format_text(self, style_verdict: Callable[[Verdict], str] = str) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
        return "\n".join(
            [
                *(f"{name}: {style_verdict(v)}. {reason}" for name, v, reason in self.verdicts),
                *("  ".join(map(str.rjust, row, widths, strict=True)) for row in self.table),
                *self.lines,
            ]
        )

    def format_html(self) -> str:
        verdict_template = Markup('<p>{}: <b style="color: {}">{}</b>. {}</p>')
        parts = [
            verdict_template.format(subject, _VERDICT_COLOURS[verdict], verdict, reason)
            for subject, verdict, reason in self.verdicts
        ]
        if self.table:
            header, *body = self.table
            rows = [_wrap_each("th", header), *(_wrap_each("td", row) for row in body)]
            parts.append(_wrap_each("table", [_wrap_each("tr", rows)]))
        return str(Markup().join([*parts, _wrap_each("p", self.lines)]))


class Summarizable(ABC):
    """A result whose `repr` and notebook display are its `Summary`."""

    @abstractmethod
    def make_summary(self) -> Summary:
        """Return the result's main figures."""

    def __repr__(self) -> str:
        return self.make_summary().format_text()

    def _repr_html_(self) -> str:
        return self.make_summary().format_html()


def _wrap_each(tag: str, contents: Sequence[str]) -> Markup:
    """Return each of `contents`, escaped unless it is `Markup`, in an element `tag`."""
    return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, content) for content in contents)
