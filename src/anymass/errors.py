"""The exceptions and warnings that users see, and the checks that several packages share."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

_MAX_LISTED_NAMES = 8
_MAX_LISTED_NAME_LENGTH = 40


class AnymassError(Exception):
    """The base class of errors that the user can correct. The CLI prints them with no traceback.

    Examples
    --------
    >>> import anymass
    >>> try:
    ...     anymass.run("no_such_config.yaml")
    ... except anymass.AnymassError as error:
    ...     print(type(error).__name__)
    InputError
    """

    def __init__(self, message: str) -> None:
        super().__init__(redact_urls_in_text(message))


class InputError(AnymassError, ValueError):
    """The events, files or settings are invalid. It is also a `ValueError`.

    Examples
    --------
    >>> import anymass
    >>> try:
    ...     anymass.upper_limit(signal=[1, 2], background=[3])
    ... except anymass.InputError as error:
    ...     print(error)
    background has shape (1,), but signal has (2,).
    """


class ModelFileError(AnymassError, ValueError):
    """A model file is missing, is corrupt, or has an unsupported format version.

    Examples
    --------
    >>> import anymass
    >>> try:
    ...     anymass.load("analysis.yaml")
    ... except anymass.ModelFileError:
    ...     print("This is not a model file.")
    This is not a model file.
    """


class ToolError(AnymassError):
    """An external program or an optional dependency is missing or has failed."""


class ExportError(AnymassError):
    """An exported file does not reproduce the model's scores."""


class AnymassWarning(UserWarning):
    """A result was computed, but the input or the settings are probably not as intended.

    Examples
    --------
    This makes the warning an error, as a batch job may prefer. The score has only two values, so
    no cut on it can keep 60% of the events.

    >>> import warnings
    >>> import numpy as np
    >>> import anymass
    >>> score, mass = np.arange(2000) % 2, np.linspace(100, 500, 2000)
    >>> fitted = anymass.fit_flat_score(score, mass)
    >>> with warnings.catch_warnings(action="error", category=anymass.AnymassWarning):
    ...     fitted.select(score, mass, background_efficiency=0.6)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    anymass.errors.AnymassWarning: ...
    """


def redact_url(url: str) -> str:
    """Return `url` with *** for its user information and its query, which may be credentials.

    A local path is returned unchanged. Outside HTTP, a `?` that no `key=` follows is a glob
    character.
    """
    if "://" not in url:
        return url
    url = re.sub(r"://[^/]*@", "://***@", url)
    # The query of each of several URLs in `a + b` ends at the separator.
    key_pattern = "" if re.search("https?://", url) else r"[\w.-]+="
    return re.sub(rf"\?(?!\*\*\*){key_pattern}.*?(?= \+ |$)", "?***", url)


def redact_urls_in_text(text: str) -> str:
    """Apply `redact_url` to each URL in `text`."""
    return re.sub(r"\b\w+://\S*[^\s.,:;'\")]", lambda match: redact_url(match[0]), text)


def warn_caller(message: str) -> None:
    """Issue an `AnymassWarning` that points at the first caller outside this package."""
    prefixes = (os.path.dirname(__file__),)
    warnings.warn(redact_urls_in_text(message), AnymassWarning, skip_file_prefixes=prefixes)


def format_name_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return the final clause of an error message about the unknown `name`.

    It suggests the closest of `valid_names`, ignoring case, or else lists the first few.
    """
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    if matches := get_close_matches(name.lower(), names_by_lowercase, n=1):
        return f"did you mean {names_by_lowercase[matches[0]]!r}?"
    quoted_names = [
        repr(valid_name[:_MAX_LISTED_NAME_LENGTH]) for valid_name in names_by_lowercase.values()
    ]
    text = ", ".join(quoted_names[:_MAX_LISTED_NAMES]) or "none"
    if len(quoted_names) > _MAX_LISTED_NAMES:
        text += f" and {len(quoted_names) - _MAX_LISTED_NAMES} more"
    return f"it has {text}."


def require_columns(table_name: str, required: Iterable[str], available: Iterable[str]) -> None:
    """Raise InputError unless each name in `required` occurs exactly once in `available`."""
    names = Counter(available)
    for name in required:
        if name not in names:
            raise InputError(
                f"{table_name} has no column {name!r}; {format_name_suggestion(name, names)}"
            )
        if names[name] > 1:
            raise InputError(f"{table_name} has {names[name]} columns named {name!r}.")


def require_extra(extra: str, *modules: str) -> None:
    """Raise a ToolError that names the package `extra` if any of its `modules` is not installed."""
    if missing_modules := [name for name in modules if not find_spec(name)]:
        raise ToolError(
            f"The module {missing_modules[0]} is not installed. Install the {extra!r} extra; in "
            f"the anymass clone: pip install '.[{extra}]'"
        )
