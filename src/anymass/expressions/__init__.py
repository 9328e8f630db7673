"""Parsing and evaluating users' expressions, in Python or ROOT syntax. See docs/expressions.md.

Each module imports only those listed before it:

- `syntax` parses text into a syntax tree.
- `values` defines the values that expressions operate on, and their type conversions.
- `operators` and `lists` implement the element-wise operators and the list operations.
- `nested` gives access to records and to lists of lists.
- `functions` maps function names to their implementations.
- `definitions` evaluates named expressions on a table.
"""
