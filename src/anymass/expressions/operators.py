"""Element-wise operators. Logic is three-valued, as in SQL: `false && missing` is false."""

import numpy as np

from anymass.expressions.values import (
    BOOLEAN_DTYPE,
    ExpressionError,
    Items,
    combine_numbers,
    make_nullable_booleans,
    narrow_integers,
    to_booleans,
    to_float64,
    to_numbers,
)

_COMPARISON_UFUNCS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_ARITHMETIC_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply}
_BITWISE_UFUNCS = {
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "<<": np.left_shift,
    ">>": np.right_shift,
}
_MAX_EXACT_FLOAT64_INTEGER = 2**53
_MAX_SAFE_INT64 = 2.0**62
"""A float64 estimate below this proves that the exact result fits in int64."""
_INTEGER_BIT_COUNT = 64
_ROUNDED_INTEGER_MESSAGE = (
    "an operand of {operator} is a float above 2**53, which is not exact. Integers become floats "
    "where an item is missing, so index last, as in (bits >> 60)[0]"
)


def apply_unary_operator(operator: str, operand: Items) -> Items:
    """Apply `operator`, which is "!", "unary ~", "unary -" or "unary +", to each item."""
    if operator == "!" or (operator == "unary ~" and operand.dtype == BOOLEAN_DTYPE):
        return 1 - to_booleans(operand)
    if operator == "unary ~":
        # The result is signed for any operand, so that it does not depend on the other items.
        return _propagate_missing(~_to_integers(operand).astype(np.int64), operand)
    numbers = to_numbers(operand)
    if operator == "unary -" and numbers.dtype.kind == "u":
        return narrow_integers(-numbers.astype(object))
    return -numbers if operator == "unary -" else numbers


def apply_binary_operator(operator: str, left: Items, right: Items) -> Items:
    """Apply `operator` to each pair of items. `left` and `right` must have equal lengths."""
    if operator in ("+", "-") and left.ndim == right.ndim == 2:  # Four-vectors.
        return _ARITHMETIC_UFUNCS[operator](left, right)
    if operator in ("==", "!=") and object in (left.dtype, right.dtype) and len(left):
        if left.dtype != right.dtype and (left == left).any() and (right == right).any():
            raise ExpressionError("text is compared with a number")
        return make_nullable_booleans(_COMPARISON_UFUNCS[operator](left, right), left, right)
    if operator in ("&&", "||") or (
        operator in ("&", "|") and left.dtype == right.dtype == BOOLEAN_DTYPE
    ):
        left, right = to_booleans(left), to_booleans(right)
        # True for OR and false for AND: it decides the result even if the other operand is missing.
        short_circuit_value = BOOLEAN_DTYPE(operator[0] == "|")
        is_decided = (left == short_circuit_value) | (right == short_circuit_value)
        return np.where(is_decided, short_circuit_value, left * right)
    if not left.size and operator in ("==", "!="):  # An empty column's dtype is arbitrary.
        return np.zeros(0, BOOLEAN_DTYPE)
    left, right = to_numbers(left), to_numbers(right)
    if operator in ("==", "!=", "%"):
        _reject_rounded_integers(operator, left, right)
    if operator in _COMPARISON_UFUNCS:
        return make_nullable_booleans(_COMPARISON_UFUNCS[operator](left, right), left, right)
    if operator in _BITWISE_UFUNCS:
        bits = _apply_bitwise_operator(operator, _to_integers(left), _to_integers(right))
        return _propagate_missing(bits, left, right)
    if operator in _ARITHMETIC_UFUNCS:
        return _apply_checked_arithmetic(operator, left, right)
    if operator == "/":
        return left / right
    if operator == "**":
        return _propagate_missing(to_float64(left) ** right, left, right)
    if operator == "%" and ((left < 0) | (right < 0)).any():
        raise ExpressionError(
            "an operand of % is a negative number, for which C++ and Python disagree; use abs()"
        )
    divisor = np.where(right == 0, 1, right)
    result = combine_numbers(np.remainder if operator == "%" else np.floor_divide, left, divisor)
    return np.where(right == 0, np.nan, result) if (right == 0).any() else result


def _apply_checked_arithmetic(operator: str, left: Items, right: Items) -> Items:
    """Add, subtract or multiply. An integer result is exact, or raises ExpressionError."""
    ufunc, kinds = _ARITHMETIC_UFUNCS[operator], {left.dtype.kind, right.dtype.kind}
    if "f" in kinds or (
        kinds == {"i"} and (np.abs(ufunc(to_float64(left), right)) < _MAX_SAFE_INT64).all()
    ):
        return ufunc(left, right)
    return narrow_integers(ufunc(left.astype(object), right.astype(object)))


def _apply_bitwise_operator(operator: str, left: Items, right: Items) -> Items:
    """Apply `operator` as for Python's integers, which do not overflow."""
    needs_python_integers = "u" in (left.dtype.kind, right.dtype.kind)
    if operator in ("<<", ">>"):
        if (right < 0).any():
            raise ExpressionError(f"the right operand of {operator} is negative")
        right = np.minimum(right, _INTEGER_BIT_COUNT).astype(np.int64)
        if operator == "<<":
            needs_python_integers |= bool((np.abs(left * 2.0**right) >= _MAX_SAFE_INT64).any())
    if needs_python_integers:
        return narrow_integers(_BITWISE_UFUNCS[operator](left.astype(object), right.astype(object)))
    return _BITWISE_UFUNCS[operator](left, right)


def _reject_rounded_integers(operator: str, left: Items, right: Items) -> None:
    """Raise ExpressionError if the result depends on digits that a float64 operand has lost."""
    for floats, integers in (left, right), (right, left):
        if floats.dtype.kind == "f" and integers.dtype.kind != "f":
            is_rounded = np.isfinite(floats) & (np.abs(floats) > _MAX_EXACT_FLOAT64_INTEGER)
            if (is_rounded if operator == "%" else is_rounded & (floats == integers)).any():
                raise ExpressionError(_ROUNDED_INTEGER_MESSAGE.format(operator=operator))


def _to_integers(items: Items) -> Items:
    """Convert the operand of a bitwise operator to integers. Missing items become 0."""
    items = to_numbers(items)
    if items.dtype.kind == "f":
        items = np.where(items == items, items, 0)
        if (np.abs(items) > _MAX_EXACT_FLOAT64_INTEGER).any():
            raise ExpressionError(_ROUNDED_INTEGER_MESSAGE.format(operator="a bitwise operator"))
        if (items != np.floor(items)).any():
            raise ExpressionError(
                "an operand of a bitwise operator is not an integer; use && or || for logic"
            )
        return items.astype(np.int64)
    return items


def _propagate_missing(result: Items, *operands: Items) -> Items:
    """Return `result` with NaN wherever any of `operands` is missing."""
    is_missing = np.any([operand != operand for operand in operands], axis=0)
    return np.where(is_missing, np.nan, result) if is_missing.any() else result
