"""Expressions, compared with Awkward and Vector code and with Python's own evaluation."""

import math

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import vector
from numpy.testing import assert_allclose, assert_array_equal

from anymass import InputError
from anymass.expressions.definitions import ColumnDefinitions
from anymass.expressions.functions import FUNCTIONS
from anymass.expressions.syntax import MAX_EXPRESSION_DEPTH


def evaluate_expression(text, table, missing=()):
    """Return the value of the expression `text` for each row of `table`."""
    definitions = ColumnDefinitions((("result", text),))
    available = getattr(table, "column_names", None) or getattr(table, "fields", table)
    if unknown_columns := set(definitions.get_required_columns(["result"])) - set(available):
        raise InputError(f"no column {unknown_columns}")
    return definitions.evaluate_columns(table, ["result"], missing)["result"]


def make_jagged_events(event_count=300, seed=0):
    """Return random events with jets and muons, with NanoAOD's branch names and types."""
    rng, branches = np.random.default_rng(seed), {}
    for collection, mean_multiplicity in ("Jet", 3), ("Muon", 1.5):
        counts = rng.poisson(mean_multiplicity, event_count)
        item_count = counts.sum()
        attributes = {
            "pt": rng.exponential(40, item_count).astype("f4") + 5,
            "eta": rng.normal(0, 1.5, item_count).astype("f4"),
            "phi": rng.uniform(-np.pi, np.pi, item_count).astype("f4"),
            "mass": rng.uniform(0.1, 10, item_count).astype("f4"),
        }
        if collection == "Jet":
            attributes["jetId"] = rng.integers(0, 8, item_count, "i4")
        else:
            attributes["jetIdx"] = rng.integers(-1, 3, item_count, "i4")
            attributes["tightId"] = rng.random(item_count) < 0.6
        branches[f"n{collection}"] = counts.astype("i4")
        for name, values in attributes.items():
            branches[f"{collection}_{name}"] = ak.unflatten(values, counts)
    branches["MET_pt"] = rng.exponential(30, event_count).astype("f4")
    branches["event"] = np.arange(event_count, dtype="u8") + 2**60
    return ak.Array(branches)


def make_four_vectors(events, collection):
    coordinates = {
        name: ak.values_astype(events[f"{collection}_{name}"], float)
        for name in ("pt", "eta", "phi", "mass")
    }
    return vector.zip(coordinates)


def get_item(lists, index):
    """Return the item at `index` of each list, or None where the list is too short."""
    return ak.pad_none(lists, index + 1)[:, index]


# Each expression, and the same computation written directly with Awkward and Vector.
REFERENCE_IMPLEMENTATIONS = {
    "Jet_pt[1]": lambda events: get_item(events.Jet_pt, 1),
    "Jet_pt[:, 0] / MET_pt": lambda events: get_item(events.Jet_pt, 0) / events.MET_pt,
    "Jet_pt[-1]": lambda events: get_item(events.Jet_pt[:, ::-1], 0),
    "sum(Jet_pt[(Jet_pt > 30) & (abs(Jet_eta) < 2.4)])": lambda events: ak.sum(
        events.Jet_pt[(events.Jet_pt > 30) & (abs(events.Jet_eta) < 2.4)], axis=1
    ),
    "ak.sum(Jet_pt > MET_pt, axis=1)": lambda events: ak.sum(events.Jet_pt > events.MET_pt, axis=1),
    "Sum$((Jet_jetId & 2) != 0)": lambda events: ak.sum(events.Jet_jetId & 2 != 0, axis=1),
    "len(Muon_pt[~Muon_tightId])": lambda events: ak.sum(~events.Muon_tightId, axis=1),
    "max(Jet_pt)": lambda events: ak.max(events.Jet_pt, axis=1),
    "Jet_eta[argmin(Jet_pt)]": lambda events: ak.firsts(
        events.Jet_eta[ak.argmin(events.Jet_pt, axis=1, keepdims=True)]
    ),
    "sum(Jet_pt[:2])": lambda events: ak.sum(events.Jet_pt[:, :2], axis=1),
    "reverse(sort(concatenate(Jet_pt, Muon_pt)))[1]": lambda events: get_item(
        ak.sort(ak.concatenate([events.Jet_pt, events.Muon_pt], axis=1), ascending=False), 1
    ),
    "any(Muon_tightId and Muon_pt > 20)": lambda events: ak.any(
        events.Muon_tightId & (events.Muon_pt > 20), axis=1
    ),
    "all(Jet_pt > 20)": lambda events: ak.all(events.Jet_pt > 20, axis=1),
    "alt(Muon_pt[0], -1)": lambda events: ak.fill_none(get_item(events.Muon_pt, 0), -1),
    "(p4(Muon)[0] + p4(Muon)[1]).mass": lambda events: (
        (
            get_item(make_four_vectors(events, "Muon"), 0)
            + get_item(make_four_vectors(events, "Muon"), 1)
        ).mass
    ),
    "sum(p4(Jet)).Pt()": lambda events: np.hypot(
        ak.sum(make_four_vectors(events, "Jet").px, axis=1),
        ak.sum(make_four_vectors(events, "Jet").py, axis=1),
    ),
    "min(delta_r(p4(Jet), p4(Muon)[0]))": lambda events: ak.min(
        make_four_vectors(events, "Jet").deltaR(get_item(make_four_vectors(events, "Muon"), 0)),
        axis=1,
    ),
    "delta_phi(Jet_phi[0], Jet_phi[1])": lambda events: get_item(
        make_four_vectors(events, "Jet"), 0
    ).deltaphi(get_item(make_four_vectors(events, "Jet"), 1)),
    "nJet == 0 || Jet_pt[0] > 30": lambda events: ak.fill_none(
        get_item(events.Jet_pt, 0) > 30, True
    ),
    "!(Jet_pt[0] > 30)": lambda events: get_item(events.Jet_pt, 0) <= 30,
    "event % 7": lambda events: ak.Array([int(number) % 7 for number in events.event]),
}


def evaluate_reference(text, events):
    return np.array(ak.to_list(REFERENCE_IMPLEMENTATIONS[text](events)), float)


@pytest.mark.parametrize("text", REFERENCE_IMPLEMENTATIONS)
def test_list_expressions_match_awkward(text):
    events = make_jagged_events()
    expected = evaluate_reference(text, events)
    arrow_table = ak.to_arrow_table(events, extensionarray=False)
    for table in events, arrow_table, arrow_table.to_pandas():
        assert_allclose(evaluate_expression(text, table), expected, rtol=1e-5)
    assert len(evaluate_expression(text, arrow_table[:0])) == 0


def test_computed_negative_index_gives_missing_value():
    table = pa.table({"pt": [[1.0, 2], [3], []], "idx": [[1, -1], [0], [0]]})
    assert_array_equal(evaluate_expression("take(pt, idx)[-1]", table), [np.nan, 3, np.nan])


def generate_equivalent_expressions(rng, depth):
    """Return one random expression in Python syntax and in ROOT syntax.

    Arithmetic is not parenthesized, so that the result depends on operator precedence.
    """
    if not depth:
        return (str(rng.choice(["a", "b", "n", "2", "0", "0.5"])),) * 2
    (python_1, root_1), (python_2, root_2), (python_3, root_3) = (
        generate_equivalent_expressions(rng, rng.integers(depth)) for _ in range(3)
    )
    arithmetic, comparison = rng.choice(["+", "-", "*"]), rng.choice(["<", "<=", "==", "!=", ">"])
    candidates = [
        (f"{python_1} {arithmetic} {python_2}", f"{root_1} {arithmetic} {root_2}"),
        (f"{python_1} / (1 + abs({python_2}))", f"{root_1} / (1 + TMath::Abs({root_2}))"),
        (f"-abs({python_1}) ** 2", f"-pow(fabs({root_1}), 2)"),
        (f"({python_1} {comparison} {python_2})", f"({root_1} {comparison} {root_2})"),
        (f"((not {python_1}) + 0)", f"!({root_1})"),
        (
            f"(({python_1} and {python_2} or not {python_3}) != 0)",
            f"({root_1} && {root_2} || !({root_3}))",
        ),
        (f"({python_1} if {python_2} else {python_3})", f"({root_2} ? {root_1} : {root_3})"),
        (f"max({python_1}, {python_2})", f"std::max({root_1}, {root_2})"),
    ]
    return candidates[rng.integers(len(candidates))]


def test_python_and_root_syntax_match_python_eval(rng):
    table = pd.DataFrame(
        {"a": rng.integers(-8, 8, 30) / 4, "b": rng.normal(size=30), "n": rng.integers(0, 4, 30)}
    )
    for _ in range(400):
        python_text, root_text = generate_equivalent_expressions(rng, 4)
        expected = [float(eval(python_text, row)) for row in table.to_dict("records")]
        for text in python_text, root_text:
            assert_allclose(evaluate_expression(text, table), expected, err_msg=text)


FUZZ_OPERANDS = [
    *("Jet_pt", "Jet_jetId", "Muon_tightId", "nJet", "MET_pt", "event", "word"),
    *("record", "records", "momenta", "matrix", "matrix[0]", "0xFFFFFFFFFFFFFFFF"),
    *("p4(Jet)", "p4(Muon)[0]"),
    *("0", "-1", "2", "1e308", "0.5", "'a'", "true"),
]
FUZZ_OPERATORS = [
    *("+", "-", "*", "/", "//", "%", "**"),
    *("&", "|", "&&", "||", "<<", ">>", "<", "==", "!=", "and"),
]
FUZZ_FRAGMENTS = [
    *FUZZ_OPERANDS,
    *FUZZ_OPERATORS,
    *"()[],.:?!~^=`'\\;\n\0é²",
    *("lambda", "__class__", "import", "if", "else", "not", "axis"),
]


def generate_random_expression(rng, depth):
    """Return a random expression that is syntactically valid, but may have type errors."""
    if not depth or rng.random() < 0.15:
        return str(rng.choice(FUZZ_OPERANDS))
    operand_count = rng.choice([1, 1, 1, 2, 2, 3, 4])
    operands = [generate_random_expression(rng, depth - 1) for _ in range(operand_count)]
    left, right, function_name = operands[0], operands[-1], rng.choice(list(FUNCTIONS))
    candidates = (
        f"{function_name}({', '.join(operands)})",
        f"({left} {rng.choice(FUZZ_OPERATORS)} {right})",
        f"{left}[{right}]",
        f"({left}).{function_name}",
        f"{rng.choice(list('-!~'))}{left}",
        f"{left}[1:]",
    )
    return candidates[rng.choice(len(candidates), p=[0.4, 0.3, 0.15, 0.05, 0.05, 0.05])]


def mutate_text(rng, text):
    """Insert a Poisson number of random fragments into `text`. Each may replace one character."""
    for _ in range(rng.poisson(0.3)):
        index = rng.integers(len(text) + 1)
        text = text[:index] + str(rng.choice(FUZZ_FRAGMENTS)) + text[index + rng.integers(2) :]
    return text


def test_random_text_gives_one_number_per_event_or_input_error(rng):
    full_table = ak.to_arrow_table(make_jagged_events(12), extensionarray=False)
    full_table = full_table.append_column("word", pa.array(["a", None] * 6))
    nested_columns = {
        "record": [{"pt": 1.0, "size": [1, 2]}, None],
        "records": [[{"pt": 1.0, "size": [2]}, None], []],
        "momenta": [[{"px": 1.0, "py": 2.0, "pz": 0.0, "E": 5.0}], None],
        "matrix": [[[1.0, None], None, []], []],
    }
    for name, rows in nested_columns.items():
        full_table = full_table.append_column(name, pa.array(rows * 6))
    valid_count = 0
    for _ in range(3000):
        text = mutate_text(rng, generate_random_expression(rng, rng.integers(1, 4)))
        table = full_table[:0] if rng.random() < 0.05 else full_table
        try:
            result = evaluate_expression(text, table)
        except InputError:
            continue
        except Exception as error:
            raise AssertionError(text) from error
        assert result.shape == (len(table),), text
        assert result.dtype.kind in "iuf", text
        valid_count += 1
    assert valid_count > 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MET_pt^2", r"write \*\* or pow"),
        ("1 < nJet < 4", "disagree on < next to <"),
        ("nJet > 1 & MET_pt > 5", "disagree on &"),
        ("nJet & 2 == 2", "disagree on &"),
        ("(nJet - 2) % 2", "negative number"),
        ("nJet = 2", "write =="),
        ("nJet == 010", "octal"),
        ("Jet_pt[Muon_jetIdx][0]", "a mask in ROOT"),
        ("delta_r(1, 2, 3, 4)", "takes 2 arguments"),
        ("Jet_pt", r"Index it with \[0\]"),
        ("sum(Jet_pt + Muon_pt)", "different lengths"),
        ("event * 100", "overflows a 64-bit integer"),
        ("sqr(MET_pt)", "did you mean 'sqrt'"),
        ("__import__('os').system('touch x')", "no function"),
        ("(1).__class__", "no function"),
        ("[x for x in Jet_pt]", "out of place"),
        ("1 + " * 3000 + "1", "longer than the limit"),
        ("(" * 300 + "1" + ")" * 300, "deeper than the limit"),
        ("1+" * 300 + "1", "deeper than the limit"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_ambiguous_or_unsafe_expression_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        evaluate_expression(text, make_jagged_events())


SCALAR_TABLE = {
    "pt": np.array([-999, 4000.0]),
    "n jets": np.array([1, 2]),
    "label": np.array(["s", "b"]),
}


def test_sentinel_value_propagates_as_missing():
    result = evaluate_expression("pt / 1000 * `n jets`", SCALAR_TABLE, missing=[-999])
    assert_array_equal(result, [np.nan, 8])


def test_calls_nested_to_the_depth_limit_are_evaluated():
    call_count = MAX_EXPRESSION_DEPTH - 1
    text = "abs(" * call_count + "pt" + ")" * call_count
    assert_array_equal(evaluate_expression(text, SCALAR_TABLE), [999, 4000])


def test_text_column_is_compared_with_string_literal():
    assert_array_equal(evaluate_expression("label == 's'", SCALAR_TABLE), [1, 0])


def test_definition_shadows_column_and_unused_definition_is_skipped():
    definitions = ColumnDefinitions(
        (("pt", "pt / 1000"), ("unused", "undefined_column"), ("scaled", "2 * pt * np.pi"))
    )
    assert definitions.get_required_columns(["scaled"]) == ["pt"]
    assert definitions.evaluate_columns(SCALAR_TABLE, ["scaled"])["scaled"][1] == 8 * math.pi


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("take(pt, argsort(-tag))[0]", [30, 50]),
        ("take(pt, argsort(tag))[0]", [10, 40]),
        ("take(pt, reverse(argsort(tag)))[0]", [np.nan, 50]),
        ("take(pt, argsort(tag))[-1]", [np.nan, 50]),
        ("sort(tag)[0]", [0.2, 0.1]),
    ],
)
@pytest.mark.parametrize("missing_tag", [np.nan, None, -999])
def test_missing_item_never_ranks_first(text, expected, missing_tag):
    table = pa.table({"pt": [[10, 20, 30], [40, 50]], "tag": [[0.2, missing_tag, 0.9], [0.1, 0.7]]})
    assert_array_equal(evaluate_expression(text, table, missing=[-999]), expected)


@pytest.mark.parametrize(
    "text",
    [
        *("bits", "bits >> 63", "bits >> 60 & 9", "bits % 10", "bits // 3", "bits - 6"),
        *("bits & (1 << 63)", "bits & 0x8000000000000001", "bits & 2**63", "bits | 2", "bits & ~1"),
        *("~bits & 6", "bits > 0", "bits == 9223372036854775809", "bits > small", "bits + small"),
        *("max(bits, small)", "bits if small > 1 else small"),
    ],
)
def test_unsigned_integers_match_python_integers(text):
    rows = [
        {"bits": 2**63 + 1, "small": 2},
        {"bits": 2**64 - 2, "small": 1},
        {"bits": 7, "small": 3},
    ]
    schema = pa.schema({"bits": pa.uint64(), "small": pa.int32()})
    expected = [eval(text, dict(row)) for row in rows]
    assert evaluate_expression(text, pa.Table.from_pylist(rows, schema)).tolist() == expected
    for row, value in zip(rows, expected, strict=True):
        assert evaluate_expression(text, pa.Table.from_pylist([row], schema)).tolist() == [value]


def test_lists_of_unsigned_integers_are_exact_or_rejected():
    table = pa.table({"bits": pa.array([[2**63 + 3, 2**63 + 1], []], pa.list_(pa.uint64()))})
    assert evaluate_expression("sort(bits)[0]", table[:1]).tolist() == [2**63 + 1]
    assert_array_equal(evaluate_expression("(bits & 2)[0]", table), [2, np.nan])
    for text in "bits[0] & 2", "bits[0] % 2", "bits[0] == 9223372036854775809":
        with pytest.raises(InputError, match="not exact"):
            evaluate_expression(text, table)
    with pytest.raises(InputError, match="overflows"):
        evaluate_expression("sum(bits)", table)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hits[0][1]", [2, np.nan, np.nan]),
        ("hits[-1][0]", [3, np.nan, np.nan]),
        ("len(hits)", [2, 1, 0]),
        ("len(hits[0])", [2, 0, np.nan]),
        ("sum(2 * hits[0])", [6, 0, np.nan]),
        ("sum(flatten(hits))", [6, 0, 0]),
        ("sum(flatten(hits[1:]))", [3, 0, 0]),
    ],
)
def test_lists_of_lists_are_indexed_and_flattened(text, expected):
    table = pa.table({"hits": [[[1, 2], [3]], [[]], []]})
    assert_array_equal(evaluate_expression(text, table), expected)
