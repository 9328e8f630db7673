"""Parsing an expression into a syntax tree. The text is never passed to `eval` or `compile`."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from anymass.errors import InputError

MAX_EXPRESSION_LENGTH = 10_000
MAX_EXPRESSION_DEPTH = 200
"""The parser uses up to four stack frames per level, and Python allows 1000 by default."""

_NAME_PATTERN = r"[^\W\d]\w*(?:(?:\.|::)[^\W\d]\w*){0,20}"
_TOKEN_REGEX = re.compile(
    rf"""\s*(?:
    (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[fF]?)(?![\w.])
    | (?P<name>{_NAME_PATTERN}\$?) | `(?P<quoted_name>[^`]+)` | (?P<string>'[^']*'|"[^"]*")
    | (?P<symbol>\*\*|//|<<|>>|<=|>=|==|!=|&&|\|\||[-+*/%<>!~&|^?:,.=()\[\]])
    )""",
    re.VERBOSE,
)
_END_OF_INPUT = ""
"""The symbol of the token that follows the last one in the text."""
_KEYWORD_SYMBOLS = {"and": "&&", "or": "||", "not": "not", "if": "if", "else": "else"}
_BOOLEAN_LITERALS = {
    "true": True,
    "True": True,
    "kTRUE": True,
    "false": False,
    "False": False,
    "kFALSE": False,
}
_NAMESPACE_REGEX = re.compile(r"^(?:(?:ROOT|VecOps|Math|TMath|std)::|(?:np|numpy|ak|math)\.)+")
_COMPARISON_OPERATORS = ("<", "<=", ">", ">=", "==", "!=")
_OPERATORS_BY_ASCENDING_PRECEDENCE = (
    "? if",
    "||",
    "&&",
    "not",
    " ".join(_COMPARISON_OPERATORS),
    "|",
    "&",
    "<< >>",
    "+ -",
    "* / // %",
    "",  # The level of the unary operators.
    "**",
)
_PRECEDENCE = {
    operator: precedence
    for precedence, operators in enumerate(_OPERATORS_BY_ASCENDING_PRECEDENCE, 1)
    for operator in operators.split()
}
_UNARY_PRECEDENCE = _PRECEDENCE["**"] - 1
_MAX_FLOAT32_LITERAL = 3e38
_MAX_INTEGER_LITERAL_LENGTH = 20
_HIGH_BIT_INDICES = range(53, 64)


@dataclass(frozen=True, eq=False)
class SyntaxNode:
    """A node of an expression's syntax tree.

    Attributes:
        kind: "column", "literal", "call", "index", "slice", or the symbol of an operator.
        value: The column's name, the literal's value, the function's name, or the slice.
        children: The operands or arguments.
        depth: The number of levels in the tree that has this node as its root.
        parenthesized: Whether the text enclosed this node in parentheses.
    """

    kind: str
    value: Any = None
    children: tuple[SyntaxNode, ...] = ()
    depth: int = 1
    parenthesized: bool = False

    @property
    def is_integer_literal(self) -> bool:
        return self.kind == "literal" and type(self.value) is int

    def iterate_column_names(self) -> Iterator[str]:
        """Yield the name of each column that this tree refers to, from left to right."""
        if self.kind == "column":
            yield self.value
        for child in self.children:
            yield from child.iterate_column_names()


def is_name(text: str) -> bool:
    """Return whether `text` is an identifier, which may contain `.` and `::`."""
    return bool(re.fullmatch(_NAME_PATTERN, text)) and text not in _BOOLEAN_LITERALS


def quote_expression(text: str) -> str:
    """Quote `text` for an error message, truncated to 60 characters."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@lru_cache(4096)
def parse_expression(text: str) -> SyntaxNode:
    """Return the syntax tree of `text`. Raise InputError if it is invalid or ambiguous."""
    parser = _ExpressionParser(text)
    root = parser.parse_subexpression()
    parser.expect_symbol(_END_OF_INPUT)
    return root


class _ExpressionToken(NamedTuple):
    """`kind` is the name of the group in `_TOKEN_REGEX` that matched `text`."""

    kind: str
    text: str


class _ExpressionParser:
    """A precedence-climbing parser. `tokens` is a stack, with the next token last."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.recursion_depth = 0
        if len(text) > MAX_EXPRESSION_LENGTH:
            self.raise_syntax_error(
                f"the expression is longer than the limit of {MAX_EXPRESSION_LENGTH:,} characters"
            )
        self.tokens = list(self.iterate_tokens())[::-1]

    def iterate_tokens(self) -> Iterator[_ExpressionToken]:
        offset = 0
        while remainder := self.text[offset:].strip():
            if not (match := _TOKEN_REGEX.match(self.text, offset)):
                self.raise_syntax_error(f"{remainder.split()[0][:20]!r} is not a valid token")
            kind, offset = str(match.lastgroup), match.end()
            if kind == "name" and match[kind] in _KEYWORD_SYMBOLS:
                yield _ExpressionToken("symbol", _KEYWORD_SYMBOLS[match[kind]])
            else:
                yield _ExpressionToken(kind, match[kind])
        yield _ExpressionToken("symbol", _END_OF_INPUT)

    @property
    def next_token(self) -> _ExpressionToken:
        return self.tokens[-1]

    def raise_syntax_error(self, reason: str) -> NoReturn:
        raise InputError(f"In {quote_expression(self.text)}, {reason}.")

    def reject_next_token(self) -> NoReturn:
        text = self.next_token.text
        reasons = {
            _END_OF_INPUT: "the expression ends unexpectedly",
            "^": "^ is a power in TTree::Draw but not in C++ or Python; write ** or pow()",
            "=": "= is not a comparison operator; write ==",
        }
        self.raise_syntax_error(reasons.get(text, f"{text[:20]!r} is out of place"))

    def peek_symbol(self, symbol: str) -> bool:
        """Return whether the next token is `symbol`, without consuming it."""
        return self.next_token == ("symbol", symbol)

    def accept_symbol(self, symbol: str) -> bool:
        """Consume the next token if it is `symbol`, and return whether it was."""
        is_match = self.peek_symbol(symbol)
        if is_match and symbol != _END_OF_INPUT:
            self.tokens.pop()
        return is_match

    def accept_tokens(self, *expected: tuple[str, str]) -> bool:
        """Consume the next tokens if they are all as `expected`, and return whether they were."""
        is_match = self.tokens[-len(expected) :] == list(reversed(expected))
        if is_match:
            del self.tokens[-len(expected) :]
        return is_match

    def expect_symbol(self, symbol: str) -> None:
        if not self.accept_symbol(symbol):
            self.reject_next_token()

    def validate_depth(self, depth: int) -> None:
        """Limit `depth`, so that parsing and evaluation stay below Python's recursion limit."""
        if depth > MAX_EXPRESSION_DEPTH:
            self.raise_syntax_error(
                f"the nesting is deeper than the limit of {MAX_EXPRESSION_DEPTH}"
            )

    def make_node(self, kind: str, *children: SyntaxNode, value: Any = None) -> SyntaxNode:
        depth = 1 + max((child.depth for child in children), default=0)
        self.validate_depth(depth)
        return SyntaxNode(kind, value, children, depth)

    def parse_subexpression(self, outer_precedence: int = 0) -> SyntaxNode:
        """Parse operands joined by operators whose precedence is above `outer_precedence`."""
        self.recursion_depth += 1
        self.validate_depth(self.recursion_depth)
        left = self.parse_operand()
        while True:
            kind, operator = self.next_token
            is_infix = kind == "symbol" and operator != "not"
            if not is_infix or _PRECEDENCE.get(operator, 0) <= outer_precedence:
                self.recursion_depth -= 1
                return left
            self.tokens.pop()
            if operator in ("?", "if"):
                middle = self.parse_subexpression()
                self.expect_symbol(":" if operator == "?" else "else")
                condition, if_true = (left, middle) if operator == "?" else (middle, left)
                if_false = self.parse_subexpression()
                left = self.make_node("call", condition, if_true, if_false, value="where")
                continue
            # `**` is right-associative, so its right operand may contain another `**`.
            right = self.parse_subexpression(
                _UNARY_PRECEDENCE if operator == "**" else _PRECEDENCE[operator]
            )
            for operand in (left, right) if operator in _COMPARISON_OPERATORS else ():
                if not operand.parenthesized and operand.kind in (*_COMPARISON_OPERATORS, "&", "|"):
                    self.raise_syntax_error(
                        f"Python and C++ disagree on {operand.kind} next to {operator}; add "
                        "parentheses, and join comparisons with && or and"
                    )
            # A power is a float, which would not be exact as the mask of a high bit.
            is_integer_power = (
                operator == "**" and left.is_integer_literal and right.is_integer_literal
            )
            if is_integer_power and left.value == 2 and right.value in _HIGH_BIT_INDICES:
                left = SyntaxNode("literal", 2**right.value)
            else:
                left = self.make_node(operator, left, right)

    def parse_operand(self) -> SyntaxNode:
        """Parse a unary operation, or an atom with its subscripts, attributes and method calls."""
        for operator in "not", "!", "~", "-", "+":
            if self.accept_symbol(operator):
                operand = self.parse_subexpression(
                    _PRECEDENCE["not"] if operator == "not" else _UNARY_PRECEDENCE
                )
                is_number = operand.kind == "literal" and type(operand.value) in (int, float)
                if (
                    operator == "-"
                    and is_number
                    and (type(operand.value) is float or operand.value < 2**63)
                ):
                    return SyntaxNode("literal", -operand.value)
                kind = "!" if operator in ("not", "!") else f"unary {operator}"
                return self.make_node(kind, operand)
        node = self.parse_atom()
        while True:
            if self.accept_symbol("["):
                node = self.parse_subscript(node)
            elif self.accept_symbol("."):
                node = self.parse_member_access(node)
            else:
                return node

    def parse_member_access(self, receiver: SyntaxNode) -> SyntaxNode:
        """Parse what follows a dot. `x.f` means `f(x)`, and `x.f(y)` means `f(x, y)`."""
        if self.next_token.kind != "name":
            self.reject_next_token()
        *leading_names, last_name = self.tokens.pop().text.split(".")
        for name in leading_names:
            receiver = self.make_node("call", receiver, value=name)
        arguments = self.parse_arguments() if self.accept_symbol("(") else []
        return self.make_node("call", receiver, *arguments, value=last_name)

    def parse_atom(self) -> SyntaxNode:
        """Parse a parenthesized expression, a literal, a function call or a column name."""
        if self.accept_symbol("("):
            node = self.parse_subexpression()
            self.expect_symbol(")")
            return replace(node, parenthesized=True)
        if self.next_token.kind == "symbol":
            self.reject_next_token()
        kind, text = self.tokens.pop()
        if kind == "number":
            return SyntaxNode("literal", self.parse_number(text))
        if kind == "string":
            return SyntaxNode("literal", text[1:-1])
        if kind == "quoted_name":
            return SyntaxNode("column", text)
        if text in _BOOLEAN_LITERALS:
            return SyntaxNode("literal", _BOOLEAN_LITERALS[text])
        unqualified_name = _NAMESPACE_REGEX.sub("", text)
        if self.accept_symbol("("):
            return self.make_call_node(unqualified_name, self.parse_arguments())
        # `np.pi` is the constant, but `pi` without a namespace may be a column.
        if unqualified_name == "pi" and text != "pi":
            return SyntaxNode("call", "pi")
        return SyntaxNode("column", text)

    def make_call_node(self, name: str, arguments: list[SyntaxNode]) -> SyntaxNode:
        """Return the call of `name`, which is a function or has the form `column.function`."""
        receiver, _, function_name = name.rstrip("$").rpartition(".")
        if receiver:
            arguments = [SyntaxNode("column", receiver), *arguments]
        if function_name == "p4" and [argument.kind for argument in arguments] == ["column"]:
            collection = arguments[0].value
            arguments = [
                SyntaxNode("column", f"{collection}_{coordinate}")
                for coordinate in ("pt", "eta", "phi", "mass")
            ]
        return self.make_node("call", *arguments, value=function_name)

    def parse_number(self, text: str) -> int | float:
        if text[:2].lower() != "0x" and not text.isdigit():
            number = float(text.rstrip("fF"))
            # C++ rounds 0.1f to float32, which affects a comparison with a float32 branch.
            is_float32 = text[-1] in "fF" and number < _MAX_FLOAT32_LITERAL
            return array("f", [number])[0] if is_float32 else number
        if text.isdigit() and text[0] == "0" and text.strip("0"):
            self.raise_syntax_error(f"{text[:20]} is octal in C++; remove the leading 0")
        if len(text) > _MAX_INTEGER_LITERAL_LENGTH or int(text, 0) >= 2**64:
            self.raise_syntax_error(
                f"the integer {text[:20]} is too large for 64 bits; write it with a decimal point"
            )
        return int(text, 0)

    def parse_arguments(self) -> list[SyntaxNode]:
        """Parse the arguments after an opening parenthesis. Awkward's `axis=1` is skipped."""
        arguments: list[SyntaxNode] = []
        while not self.accept_symbol(")"):
            if arguments:
                self.expect_symbol(",")
            if arguments and self.accept_tokens(("name", "axis"), ("symbol", "=")):
                if self.parse_subexpression().value not in (1, -1):
                    self.raise_syntax_error("only axis=1, the axis within each event, is supported")
            else:
                arguments.append(self.parse_subexpression())
        return arguments

    def parse_subscript(self, target: SyntaxNode) -> SyntaxNode:
        """Parse the index, mask or slice after the opening bracket that follows `target`."""
        # Awkward's `x[:, 0]` means `x[0]` here, because the event axis is implicit.
        self.accept_tokens(("symbol", ":"), ("symbol", ","))
        bounds = [None if self.peek_symbol(":") else self.parse_subexpression()]
        if self.accept_symbol(":"):
            bounds.append(None if self.peek_symbol("]") else self.parse_subexpression())
        self.expect_symbol("]")
        if len(bounds) == 1 and bounds[0]:
            return self.make_node("index", target, bounds[0])
        if any(bound and not bound.is_integer_literal for bound in bounds):
            self.raise_syntax_error("the bounds of a slice must be integer literals")
        item_slice = slice(*(bound.value if bound else None for bound in bounds))
        return self.make_node("slice", target, value=item_slice)
