"""`anymass.init`: a first config, guessed from the user's files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from anymass.atomic_write import stage_exclusive_output
from anymass.config.generator.guess import ConfigGuess, guess_config
from anymass.config.generator.text import describe_guesses, format_yaml
from anymass.config.schema import UNDECIDED_KIND, Analysis, parse_analysis
from anymass.errors import InputError
from anymass.progress import Progress, ignore_progress
from anymass.report.summary import Summarizable, Summary
from anymass.workflows.outputs import CONFIG_SUFFIXES, OutputPath, resolve_output_file

type PathPattern = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class InitResult(Summarizable):
    """A guessed config. Check every guess before relying on it.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.init(["signal.parquet", "background.parquet"])
    >>> result.undecided_samples, result.analysis.mass
    ([], 'mass')
    >>> result.save("guessed").name
    'analysis.yaml'
    """

    guess: ConfigGuess

    @property
    def text(self) -> str:
        """The commented YAML, with paths relative to the working directory."""
        return format_yaml(self.guess, Path())

    @property
    def undecided_samples(self) -> list[str]:
        """The names of the samples whose kind must be set in the saved config before it runs."""
        return [sample.name for sample in self.guess.samples if sample.kind == UNDECIDED_KIND]

    @property
    def analysis(self) -> Analysis:
        """The config, ready for `run`. Raises `InputError` if there are `undecided_samples`."""
        return parse_analysis(YAML(typ="safe", pure=True).load(self.text), "In the guessed config")

    def make_summary(self) -> Summary:
        return Summary(lines=[f"  {line}" for line in describe_guesses(self.guess)])

    def save(self, output_directory: OutputPath, *, replace: bool = False) -> Path:
        """Write analysis.yaml into `output_directory`, and return the file's path.

        A path with the suffix .yaml or .yml names the file itself. An existing file is overwritten
        only with `replace`.
        """
        path = resolve_output_file(output_directory, "analysis", CONFIG_SUFFIXES, replace)
        with stage_exclusive_output(path, replace) as temporary_path:
            temporary_path.write_text(format_yaml(self.guess, path.parent), encoding="utf-8")
        return path


def init(
    files: PathPattern | Sequence[PathPattern], *, progress: Progress = ignore_progress
) -> InitResult:
    """Guess the samples, the mass, the features and the weight from the files' names and columns.

    A sample whose kind is not evident gets the kind `undecided`, which the user must replace.

    Parameters
    ----------
    files : path or list of paths
        Paths, globs or URLs, each with an optional `:tree`.
    progress : callable, optional
        As for `run`.

    Examples
    --------
    >>> import anymass
    >>> anymass.init(["signal.parquet", "background.parquet"]).analysis.features
    ['pt_1', 'pt_2', 'jet_mass', 'angle']
    """
    patterns: Sequence[Any] = files if isinstance(files, list | tuple) else [files]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError("files must be paths. For tables in memory, build an anymass.Analysis.")
    return InitResult(guess_config([os.fspath(pattern) for pattern in patterns], progress))
