"""Formatting a guessed config as commented YAML, and as a summary for the terminal."""

import json
import os
import re
from pathlib import Path
from textwrap import wrap

from anymass.config.generator.guess import ConfigGuess
from anymass.config.generator.samples import InferredSample
from anymass.config.schema import UNDECIDED_KIND
from anymass.io.locations import FileLocation

_MAX_NAMES_PER_COMMENT = 12
_COMMENT_WIDTH = 98
_YAML_KEYWORDS = ("true", "false", "null")
_ARBITRARY_MASS_NOTE = "no column is named like a mass, so this is only the first column"


def format_yaml(guess: ConfigGuess, config_directory: Path) -> str:
    """Return the config's text, with relative paths that start at `config_directory`."""
    lines = [
        *_format_column_keys(guess),
        "",
        "# Limits need weights that count events. If yours do not, give a luminosity here, and",
        "# each simulated sample its cross_section and sum_of_weights.",
        *_format_name_comment("Left out as empty", guess.omitted_files),
        *_format_name_comment("Other tables in these files", guess.other_tables),
        "samples:",
    ]
    for sample in guess.samples:
        lines += _format_sample(sample, config_directory)
    return "\n".join(lines) + "\n"


def describe_guesses(guess: ConfigGuess) -> list[str]:
    """Return a line for each inferred value to check. No line contains a path or a URL."""
    samples, roles = guess.samples, guess.roles
    sample_weights = [f"{sample.weight} in {sample.name}" for sample in samples if sample.weight]
    values = {
        kind: ", ".join(sample.name for sample in samples if sample.kind == kind)
        for kind in ("signal", "background", "data")
    } | {
        "mass": f"{roles.mass} ({_ARBITRARY_MASS_NOTE})" if roles.is_mass_arbitrary else roles.mass,
        "weight": ", ".join(guess.weights[:1] or sample_weights),
        "event id": ", ".join(roles.event_id),
        "features": str(len(roles.features)),
    }
    lines = [f"{title}: {value or 'none found'}" for title, value in values.items()]
    for title, names in ("empty files", guess.omitted_files), ("other tables", guess.other_tables):
        lines += [f"{title}, not used: {_format_names(names)}"] if names else []
    return lines + [
        f"{UNDECIDED_KIND}: {sample.name} ({sample.decision.reason})"
        for sample in samples
        if sample.kind == UNDECIDED_KIND
    ]


def _format_column_keys(guess: ConfigGuess) -> list[str]:
    """Return the YAML lines that precede `samples`."""
    roles = guess.roles
    mass_comment = f"  # {_ARBITRARY_MASS_NOTE}" if roles.is_mass_arbitrary else ""
    lines = [
        "# Written by anymass init. Every value is a guess: check each, then use anymass run.",
        "",
        "# The reconstructed mass, in which the background must keep its shape.",
        *_format_name_comment("Other candidates", roles.alternative_masses),
        f"mass: {_format_scalar(roles.mass)}{mass_comment}",
        "",
        "# Keep only what data have too. Each may be an expression.",
        "features:",
        *(f"  - {_format_scalar(feature)}" for feature in roles.features),
    ]
    for reason, names in roles.excluded_by_reason.items():
        lines += _format_name_comment(f"Left out as {reason}", names)
    return [
        *lines,
        "",
        *_format_name_comment("Other candidates", guess.weights[1:]),
        f"weight: {_format_scalar(guess.weights[0])}"
        if guess.weights
        else "# weight: no column was found that all simulated samples have",
        f"event_id: [{', '.join(map(_format_scalar, roles.event_id))}]"
        if roles.event_id
        else "# event_id: no column was found; shifted samples need one",
        *([f"missing: {roles.missing:g}"] if roles.missing else []),
        '# preselection: "nJet >= 2 && Jet_pt[0] > 200"',
    ]


def _format_sample(sample: InferredSample, config_directory: Path) -> list[str]:
    """Return the YAML lines of one entry of `samples`."""
    is_undecided = sample.kind == UNDECIDED_KIND
    preface = "replace with signal, background or data:" if is_undecided else "from"
    lines = [
        f"  {_format_scalar(sample.name)}:",
        f"    kind: {sample.kind}  # {preface} {sample.decision.reason}",
        "    files:",
        *(
            f"      - {_format_scalar(_format_location(location, config_directory))}"
            for location in sample.locations
        ),
    ]
    if sample.true_mass_note:
        lines.append(f"    # true_mass: {sample.true_mass_note}")
    values = {"true_mass": sample.true_mass, "selection": sample.selection, "weight": sample.weight}
    for key, value in values.items():
        if value is not None:
            text = _format_scalar(value) if isinstance(value, str) else f"{value:.12g}"
            lines.append(f"    {key}: {text}")
    return lines


def _format_location(location: FileLocation, config_directory: Path) -> str:
    """Return `path[:table][ + friend]`, with a relative path rebased on `config_directory`."""
    path = location.path
    if "://" not in path and not os.path.isabs(path):
        path = os.path.relpath(path, config_directory)
    friends = [_format_location(friend, config_directory) for friend in location.friends]
    return " + ".join([f"{path}:{location.table}" if location.table else path, *friends])


def _format_name_comment(title: str, names: list[str]) -> list[str]:
    """Return the lines of a YAML comment that lists `names`, or no lines if there are none."""
    if not names:
        return []
    text = f"{title}: {_format_names(names)}"
    return wrap(text, _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="#   ")


def _format_names(names: list[str]) -> str:
    text = ", ".join(map(_format_scalar, names[:_MAX_NAMES_PER_COMMENT]))
    omitted_count = len(names) - _MAX_NAMES_PER_COMMENT
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _format_scalar(text: str) -> str:
    """Return `text` as a YAML scalar, quoted unless YAML is certain to read it as that string."""
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text.lower() not in _YAML_KEYWORDS:
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
