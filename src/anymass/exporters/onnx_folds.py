"""The fold of an event id, in the ONNX operators that ONNX Runtime 1.10 implements.

`assign_fold` needs uint64 addition, multiplication and XOR, which that runtime lacks. Here a 64-bit
number is instead a pair of int64 words, (low, high), with the value low + high × 2³² modulo 2⁶⁴.
A word may exceed 32 bits but stays below 2³⁹, so no operation overflows.
"""

import numpy as np
from onnx import TensorProto

from anymass.arrays import Floats, Ids, Ints
from anymass.events.folds import FOLD_COUNT, MIX_STEPS, Split
from anymass.exporters.graph import Graph, Tensor

ID_PIECE_COUNT, ID_PIECE_BITS = 4, 16
"""How an id is split for float32, which holds integers exactly only up to 2²⁴."""

_ID_BITS, _WORD_BITS = 64, 32


def split_event_id(event_id: Ids) -> Floats:
    """Return the float32 pieces of each id, of shape (events, 4), least significant first."""
    shifts = ID_PIECE_BITS * np.arange(ID_PIECE_COUNT, dtype=np.uint64)
    return ((event_id[:, None] >> shifts) % np.uint64(2**ID_PIECE_BITS)).astype(np.float32)


def add_words_from_uint64(graph: Graph, event_id: Tensor) -> Tensor:
    """Add the words, of shape (events, 2), of the uint64 `event_id`."""
    column, left_shifts = graph("Unsqueeze", event_id, [1]), np.array([_WORD_BITS, 0], np.uint64)
    aligned = graph("BitShift", column, left_shifts, direction="LEFT")
    words = graph("BitShift", aligned, np.uint64(_WORD_BITS), direction="RIGHT")
    return graph("Cast", words, to=TensorProto.INT64)


def add_words_from_pieces(graph: Graph, pieces: Tensor) -> tuple[Tensor, Tensor]:
    """Add the words of an id in the `pieces` of `split_event_id`, and a flag for a valid id.

    An id is valid if every piece is an integer from 0 to 2¹⁶ − 1. The flag exposes a caller that
    casts a large id to float32 without splitting it, which would select another fold.
    """
    zero, max_piece = np.float32(0), np.float32(2**ID_PIECE_BITS - 1)
    is_valid = graph("Equal", pieces, graph("Floor", graph.add_clip(pieces, zero, max_piece)))
    integers = graph("Cast", graph("Where", is_valid, pieces, zero), to=TensorProto.INT64)
    piece_values = _make_words([1 << ID_PIECE_BITS * index for index in range(ID_PIECE_COUNT)])
    flags = graph("Cast", is_valid, to=TensorProto.INT64)
    valid_count = graph("Squeeze", graph("MatMul", flags, [[1]] * ID_PIECE_COUNT), [1])
    return graph("MatMul", integers, piece_values), graph("Equal", valid_count, ID_PIECE_COUNT)


def add_fold(graph: Graph, words: Tensor) -> Tensor:
    """Add `assign_fold` of the id in `words`, as int64 of shape (events,)."""
    words = graph("Add", words, _make_words([int(Split.FOLD.offset)]))
    bit_index = np.arange(_ID_BITS)
    for shift, multiplier in MIX_STEPS.tolist():
        # x XOR (x >> shift) is the parity of the sum of two bits.
        bits = _add_bits(graph, words)
        shifted = graph("Gather", bits, (bit_index + shift) % _ID_BITS, axis=1)
        shifted = graph("Mul", shifted, (bit_index + shift < _ID_BITS).astype(np.int64))
        bits = graph("Mod", graph("Add", bits, shifted), 2)
        # Long multiplication: bit k contributes multiplier × 2ᵏ.
        words = graph("MatMul", bits, _make_words([multiplier << k for k in range(_ID_BITS)]))
    residues = [[pow(2, k, FOLD_COUNT)] for k in range(_ID_BITS)]
    residue_sum = graph("Squeeze", graph("MatMul", _add_bits(graph, words), residues), [1])
    return graph("Mod", residue_sum, FOLD_COUNT)


def _add_bits(graph: Graph, words: Tensor) -> Tensor:
    """Add the bits of `words`, of shape (events, 64), least significant first."""
    carry = graph("MatMul", graph("Div", words, 2**_WORD_BITS), [[0, 1], [0, 0]])
    word_index, bit_index = np.divmod(np.arange(_ID_BITS), _WORD_BITS)
    word_of_bit = graph("Gather", graph("Add", words, carry), word_index, axis=1)
    return graph("Mod", graph("Div", word_of_bit, 2**bit_index), 2)


def _make_words(values: list[int]) -> Ints:
    """Return the words of each of `values` modulo 2⁶⁴, of shape (len(values), 2)."""
    words = [[value % 2**_WORD_BITS, value % 2**_ID_BITS >> _WORD_BITS] for value in values]
    return np.array(words, np.int64)
