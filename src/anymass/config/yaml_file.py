"""Reading a YAML config file, with limits on its size, nesting depth and number of values."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from anymass.errors import InputError

MAX_CONFIG_BYTES = 2**20
MAX_NESTING_DEPTH = 20
MAX_VALUE_COUNT = 200_000
_QUOTING_HINT = "Put an expression in quotes if it starts with ! or is inside [ ] or { }."


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file at `path`, or raise InputError."""
    if not path.is_file():
        raise InputError(f"There is no config file {path}.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(
            f"{path} is too large for a config: the limit is {MAX_CONFIG_BYTES >> 20} MiB."
        )
    try:
        _validate_structure(path)
        content = YAML(typ="safe", pure=True).load(path)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f" at line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", error)).splitlines()[0][:200]
        hint = f". {_QUOTING_HINT}" if "expected ','" in problem else ""
        raise InputError(f"{path} is not valid YAML{location}: {problem}{hint}") from error
    if not isinstance(content, dict):
        raise InputError(
            f"{path} is not a config: it must be a mapping with keys such as mass and samples."
        )
    return content


def _validate_structure(path: Path) -> None:
    """Reject tags, excessive nesting and excessive size, without constructing any value.

    An alias counts as all the values of its anchor, because nested aliases grow exponentially.
    """
    value_count = 0
    open_collections: list[tuple[str, int]] = []
    anchor_sizes: dict[str, int] = {}
    for event in YAML(typ="safe", pure=True).parse(path.read_bytes()):
        location = f"{path}, line {event.start_mark.line + 1}"
        # YAML would parse the ! of `! (a > 1)` as a tag, and silently drop the negation.
        if getattr(event, "ctag", None):
            raise InputError(
                f"{location} is not valid YAML for a config: it has a tag. {_QUOTING_HINT}"
            )
        is_alias = isinstance(event, events.AliasEvent)
        value_count += anchor_sizes.get(event.anchor, 1) if is_alias else 1
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, count_at_start = open_collections.pop()
            anchor_sizes[anchor] = value_count - count_at_start
        if len(open_collections) > MAX_NESTING_DEPTH:
            raise InputError(
                f"{location}: the nesting is deeper than the limit of {MAX_NESTING_DEPTH}."
            )
        if value_count > MAX_VALUE_COUNT:
            raise InputError(
                f"{location}: the config has more than the limit of {MAX_VALUE_COUNT:,} values."
            )
