"""Write docs/api.md from the signatures and docstrings of the names in `anymass.__all__`.

python scripts/write_api_reference.py
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import anymass

PAGE_PATH = Path(__file__).parents[1] / "docs/api.md"
INTRODUCTION = """\
# API reference

This page lists every public name of the package `anymass`. For an introduction, read
[Python](python.md). The page is generated from the docstrings by `scripts/write_api_reference.py`.

The tests run every example. Those that read files use a small
[example analysis](../tests/example_analysis.py): the config `analysis.yaml`, its samples
`signal.parquet`, `background.parquet` and `data.parquet`, and `model.anymass` trained on them."""

_FIELD_SECTIONS = {"Parameters", "Attributes", "Returns", "Raises", "See Also"}
_SECTION_TITLE = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_INTERNAL_METHODS = {
    "get_all_carried_columns",
    "get_carried_columns",
    "get_weight_columns",
    "score_inputs",
    "validate_domain",
}
"""The methods of public classes that only other modules of the package call."""
_MAX_LINE_LENGTH = 100


class _FunctionName(str):
    """The default value of a callable parameter, whose own `repr` would hold a memory address."""

    __repr__ = str.__str__


def format_signature(name: str, function: Any) -> str:
    """Return the call of `function` with its parameters and defaults, without annotations."""
    parameters = []
    for parameter in inspect.signature(
        function, annotation_format=Format.STRING
    ).parameters.values():
        default = parameter.default
        if inspect.isfunction(default):
            default = _FunctionName(default.__name__)
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return name + inspect.Signature(parameters).format(max_width=_MAX_LINE_LENGTH - len(name))


def format_fields(text: str) -> str:
    """Convert numpydoc entries, each `name : type` and an indented description, to a list."""
    items = []
    for entry in re.split(r"\n(?=\S)", text):
        header, *description = entry.splitlines()
        name, _, type_name = header.partition(" : ")
        item = f"- `{name}`" + (f" ({type_name})" if type_name and description else "")
        if details := " ".join(map(str.strip, description)) or type_name:
            item += f": {details}"
        items.append(item)
    return "\n".join(items)


def format_paragraphs(text: str) -> str:
    """Convert reStructuredText citations and doctest blocks to Markdown."""
    text = re.sub(r"^\.\. (\[\d+\])", r"- \1", text, flags=re.MULTILINE)
    paragraphs = re.sub(r"(\[\d+\])_", r"\1", text).split("\n\n")
    blocks = []
    for is_code, group in groupby(paragraphs, lambda paragraph: paragraph.startswith(">>>")):
        block = "\n\n".join(group)
        blocks.append(f"```pycon\n{block}\n```" if is_code else block)
    return "\n\n".join(blocks)


def format_docstring(definition: Any) -> Iterator[str]:
    """Yield the Markdown blocks of the numpydoc docstring of `definition`."""
    summary, *sections = _SECTION_TITLE.split(inspect.getdoc(definition) or "")
    yield format_paragraphs(summary.strip())
    for title, body in batched(sections, 2, strict=True):
        yield f"**{title}**"
        yield (format_fields if title in _FIELD_SECTIONS else format_paragraphs)(body.strip())


def format_members(class_object: type) -> Iterator[str]:
    """Yield the Markdown blocks of the documented public methods and properties of a class."""
    for name, member in vars(class_object).items():
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        is_public = not name.startswith("_") and name not in _INTERNAL_METHODS
        if not (is_public and (is_property or is_method) and member.__doc__):
            continue
        member = getattr(class_object, name)
        # scikit-learn adds methods such as set_fit_request, which its own docs describe.
        if is_method and not member.__module__.startswith("anymass."):
            continue
        yield f"### `{class_object.__name__}.{name}`"
        if is_method:
            yield f"```\n{format_signature(name, member)}\n```"
        yield from format_docstring(member)


def format_api_reference() -> str:
    """Return the Markdown page, with the functions first and then the classes."""
    names = sorted(anymass.__all__, key=lambda name: (not name.islower(), name))
    blocks = [INTRODUCTION, ",\n".join(f"[`{name}`](#anymass{name.lower()})" for name in names)]
    for name in names:
        definition = getattr(anymass, name)
        blocks.append(f"## `anymass.{name}`")
        if "Parameters\n" in definition.__doc__ or inspect.isfunction(definition):
            blocks.append(f"```\n{format_signature(name, definition)}\n```")
        blocks += format_docstring(definition)
        if inspect.isclass(definition):
            blocks += format_members(definition)
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    PAGE_PATH.write_text(format_api_reference(), encoding="utf-8")


if __name__ == "__main__":
    main()
