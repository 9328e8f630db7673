"""Evaluating named expressions on the columns of a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from anymass.arrays import Bools
from anymass.errors import InputError
from anymass.expressions.operators import apply_binary_operator, apply_unary_operator
from anymass.expressions.syntax import SyntaxNode, is_name, parse_expression, quote_expression
from anymass.expressions.values import (
    BOOLEAN_DTYPE,
    ExpressionError,
    ExpressionValue,
    broadcast_values,
    convert_column,
    convert_nested_column,
    to_booleans,
    to_numbers,
)

Definitions = tuple[tuple[str, str], ...]
"""Pairs of a name and its expression, in order of evaluation."""

_LITERAL_DTYPES = {bool: BOOLEAN_DTYPE, int: np.int64, float: float, str: object}


@dataclass(frozen=True)
class ColumnDefinitions:
    """Columns that are computed from those of a table.

    A definition may refer to earlier definitions, and shadows a table column of the same name.
    """

    definitions: Definitions = ()

    def __contains__(self, name: str) -> bool:
        return any(_refers_to(name, defined_name) for defined_name, _ in self.definitions)

    def select_used(self, names: Iterable[str]) -> tuple[ColumnDefinitions, list[str]]:
        """Return the definitions that `names` depend on, and the table columns that they read."""
        unresolved, used_definitions = dict.fromkeys(names), []
        for defined_name, text in reversed(self.definitions):
            if resolved := [name for name in unresolved if _refers_to(name, defined_name)]:
                unresolved = {name: None for name in unresolved if name not in resolved}
                unresolved |= dict.fromkeys(parse_expression(text).iterate_column_names())
                used_definitions.append((defined_name, text))
        return ColumnDefinitions(tuple(reversed(used_definitions))), list(unresolved)

    def get_required_columns(self, names: Iterable[str]) -> list[str]:
        """Return the table columns that are needed to evaluate `names`."""
        _, columns = self.select_used(names)
        return columns

    def evaluate_columns(
        self, table: Any, names: Sequence[str], missing: Sequence[float] = ()
    ) -> dict[str, Any]:
        """Return a column for each of `names`.

        A defined name gives a NumPy array with one number per event. Any other name gives that
        column of `table`, unchanged. Within expressions, the sentinel values in `missing` are NaN.
        """
        used, _ = self.select_used(names)
        evaluator = used._evaluate_all(table, missing)
        return {
            name: _to_event_numbers(name, evaluator.evaluate_tree(SyntaxNode("column", name), name))
            if name in used
            else table[name]
            for name in names
        }

    def evaluate_definition(
        self, table: Any, name: str, missing: Sequence[float]
    ) -> ExpressionValue:
        """Return the value of the definition `name`, which need not be one number per event."""
        used, _ = self.select_used([name])
        return used._evaluate_all(table, missing).defined_values[name]

    def _evaluate_all(self, table: Any, missing: Sequence[float]) -> _ExpressionEvaluator:
        row_count = len(next(iter(table.values()), ()) if isinstance(table, Mapping) else table)
        evaluator = _ExpressionEvaluator(table, missing, row_count)
        for name, text in self.definitions:
            evaluator.defined_values[name] = evaluator.evaluate_tree(parse_expression(text), text)
        return evaluator


def compute_selection_mask(values: Any, name: str) -> Bools:
    """Return the mask of events whose `values` are neither zero nor missing.

    `name` is the text of the selection, for error messages.
    """
    try:
        return to_booleans(_to_event_numbers(name, convert_column(values, ()))) == 1
    except ExpressionError as error:
        raise _make_input_error(name, error) from None


def _make_input_error(text: str, error: ExpressionError) -> InputError:
    """Return an InputError that adds the expression's `text` to the message of `error`."""
    punctuation = "" if str(error).endswith("?") else "."
    return InputError(f"In {quote_expression(text)}, {error}{punctuation}")


def _get_base_name(name: str) -> str:
    """Return the part of a dotted `name` before the first dot, as `pair` for `pair.mass`.

    If `pair` is defined, `pair.mass` is its mass. Otherwise `pair.mass` is the name of a branch.
    """
    return name.partition(".")[0] if "." in name and is_name(name) else name


def _refers_to(name: str, defined_name: str) -> bool:
    """Return whether `name` is `defined_name` or an attribute of it."""
    return defined_name in (name, _get_base_name(name))


def _to_event_numbers(name: str, value: ExpressionValue) -> Any:
    """Return `value` as one number per event, or raise an InputError that quotes `name`."""
    if value.counts is not None:
        raise InputError(
            f"{quote_expression(name)} is a list for each event, not one value. Index it with [0], "
            "or reduce it with sum(), max() or any()."
        )
    if value.elements is not None:
        raise InputError(
            f"{quote_expression(name)} is a record, not one value. Name one of its fields: "
            f"{', '.join(value.elements.fields[:8])}."
        )
    try:
        return to_numbers(value.items)
    except ExpressionError as error:
        raise _make_input_error(name, error) from None


@dataclass(frozen=True)
class _ExpressionEvaluator:
    """Evaluates syntax trees on `table`, and converts each of its columns at most once."""

    table: Any
    sentinels: Sequence[float]
    row_count: int
    defined_values: dict[str, ExpressionValue] = field(default_factory=dict)
    column_cache: dict[str, ExpressionValue] = field(default_factory=dict)

    def evaluate_tree(self, root: SyntaxNode, text: str) -> ExpressionValue:
        """Evaluate the tree at `root`. Error messages quote `text`."""
        try:
            with np.errstate(all="ignore"):
                return self.evaluate_node(root)
        except ExpressionError as error:
            raise _make_input_error(text, error) from None

    def resolve_name(self, name: str) -> ExpressionValue:
        """Return the value of a definition, of a definition's attribute, or of a table column."""
        if name in self.defined_values:
            return self.defined_values[name]
        if _get_base_name(name) in self.defined_values:
            receiver, _, attribute = name.rpartition(".")
            call_node = SyntaxNode("call", attribute, (SyntaxNode("column", receiver),))
            return self.evaluate_node(call_node)
        if name not in self.column_cache:
            self.column_cache[name] = convert_nested_column(self.table[name], self.sentinels)
        return self.column_cache[name]

    def evaluate_node(self, node: SyntaxNode) -> ExpressionValue:
        if node.kind == "column":
            return self.resolve_name(node.value)
        if node.kind == "literal":
            is_unsigned = node.is_integer_literal and node.value >= 2**63
            dtype = np.uint64 if is_unsigned else _LITERAL_DTYPES[type(node.value)]
            return ExpressionValue(np.full(self.row_count, node.value, dtype))
        if node.kind == "call" and node.value.lower() == "pi" and not node.children:
            return ExpressionValue(np.full(self.row_count, np.pi))
        operands = [self.evaluate_node(child) for child in node.children]
        result = _apply_operation(node, operands)
        # `at(x, k, default)` exists to replace a missing item.
        has_default = node.kind == "call" and node.value.lower() == "at" and len(operands) == 3
        return result if has_default else _propagate_missing_lists(result, operands)


def _apply_operation(node: SyntaxNode, operands: list[ExpressionValue]) -> ExpressionValue:
    """Apply the operator, function, subscript or slice of `node` to the values of its children."""
    is_operator = node.kind not in ("call", "index", "slice")
    if is_operator and all(operand.elements is None for operand in operands):
        items, counts = broadcast_values(operands)
        if len(items) == 2:
            return ExpressionValue(apply_binary_operator(node.kind, *items), counts)
        return ExpressionValue(apply_unary_operator(node.kind, *items), counts)

    # These modules import Awkward and Vector, which is slow, so they are imported on first use.
    from anymass.expressions import functions, lists

    if is_operator:
        return _apply_operation(node, list(map(functions.convert_records, operands)))
    if node.kind == "call":
        return functions.call_function(node.value, operands)
    target = operands[0]
    if target.counts is None:
        target = functions.convert_records(target)
    if node.kind == "slice":
        return functions.restore_elements(lists.slice_lists(target, node.value), target)
    _, key_node = node.children
    key = functions.convert_records(operands[1])
    from_end = key_node.is_integer_literal and key_node.value < 0
    return functions.restore_elements(lists.apply_subscript(target, key, from_end), target)


def _propagate_missing_lists(
    result: ExpressionValue, operands: list[ExpressionValue]
) -> ExpressionValue:
    """Make `result` missing in each event in which a list among its `operands` is missing."""
    masks = [value.is_list_missing for value in operands if value.is_list_missing is not None]
    if not masks or not (is_missing := np.any(masks, axis=0)).any():
        return result
    if result.counts is None:
        return replace(result, items=np.where(is_missing, np.nan, result.items))
    if result.is_list_missing is not None:
        is_missing = is_missing | result.is_list_missing
    return replace(result, is_list_missing=is_missing)
