"""The Numba kernels that score events.

Trees and networks process blocks of events, with one event in each SIMD lane. The same instructions
run for every position in a block, so an event's score does not depend on the other events. The
kernels do no bounds checking: the classes that own the arrays validate them on construction.
"""

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.jit import jit_compile

BLOCK_SIZE, TREE_BLOCK_SIZE = 128, 1024
LOOKUPS_PER_PASS = 4
FLOAT32_MAX = np.finfo(np.float32).max


@jit_compile
def _digitize_values(
    values: Floats, edges: Floats, bin_index: Ints, nan_first: Ints, nan_last: Ints
) -> None:
    """Count the `edges` that are at most each of `values`, by binary search.

    The count goes to `nan_first`, where NaN gets the first bin, and to `nan_last`, where it gets
    the last. `edges` is ascending and padded with NaN to a power of two. `bin_index` is a buffer.
    """
    for i in range(len(values)):
        bin_index[i] = 0
    step = np.uint32(len(edges) // 2)
    while step:
        for i in range(len(values)):
            is_above = min(values[i], FLOAT32_MAX) >= edges[np.uint32(bin_index[i] + step - 1)]
            bin_index[i] += step if is_above else np.uint32(0)
        step = np.uint32(step // 2)
    for i in range(len(values)):
        is_number = values[i] == values[i]
        nan_first[i], nan_last[i] = (
            bin_index[i] if is_number else 0,
            bin_index[i] if is_number else len(edges) - 1,
        )


@jit_compile
def sum_forest_leaves(
    inputs: Floats,
    edges: Floats,
    split_row: Ints,
    split_bin: Ints,
    leaf_table: Floats,
    trees_per_lookup: int,
    out: Floats,
) -> None:
    """Write the sum of each event's leaves to `out`, for `inputs` of shape (input, event).

    Each input is replaced by its bin index in `edges`, so that one instruction compares up to 64
    events. A node sends an event right if `bins[split_row] >= split_bin`, where the second half of
    the rows of `bins` sends NaN right. The trees are complete and stored breadth first. To avoid
    branches, every node is evaluated, from the leaves up and two levels at a time.

    One row of `leaf_table` holds the sum for each combination of the leaves of `trees_per_lookup`
    trees. Its row count must be a multiple of `LOOKUPS_PER_PASS`.
    """
    input_count, event_count = inputs.shape
    leaf_count = split_row.shape[1] + 1
    block_size = min(TREE_BLOCK_SIZE, -(-event_count // 64) * 64)
    bins = np.zeros((2 * input_count, block_size), split_bin.dtype)
    buffer = np.zeros(block_size, np.uint32)
    # leaf[node, i] is the index of the leaf that event i reaches if it starts at that node.
    leaf = np.zeros((leaf_count // 2, block_size), np.uint8)
    table_index = np.zeros((LOOKUPS_PER_PASS, block_size), np.uint8)
    total, byte = np.zeros(block_size, np.float32), np.uint8
    for start in range(0, event_count, max(block_size, 1)):
        size = min(block_size, event_count - start)
        for j in range(input_count):
            values = inputs[j, start : start + size]
            _digitize_values(values, edges[j], buffer, bins[j], bins[input_count + j])
        total[:] = 0
        for tree in range(len(split_row)):
            level_width = leaf_count // 4
            while level_width:
                for k in range(level_width):
                    node = level_width - 1 + k
                    left_node, right_node = 2 * node + 1, 2 * node + 2
                    node_row, node_bin = split_row[tree, node], split_bin[tree, node]
                    left_row, left_bin = split_row[tree, left_node], split_bin[tree, left_node]
                    right_row, right_bin = split_row[tree, right_node], split_bin[tree, right_node]
                    # a, b, c and d are the leaves reached from the node's four grandchildren.
                    if 4 * level_width == leaf_count:
                        a, b, c, d = byte(4 * k), byte(4 * k + 1), byte(4 * k + 2), byte(4 * k + 3)
                        for i in range(block_size):
                            left = b if bins[left_row, i] >= left_bin else a
                            right = d if bins[right_row, i] >= right_bin else c
                            leaf[node, i] = right if bins[node_row, i] >= node_bin else left
                    else:
                        grandchild = 4 * node + 3
                        for i in range(block_size):
                            a, b = leaf[grandchild, i], leaf[grandchild + 1, i]
                            c, d = leaf[grandchild + 2, i], leaf[grandchild + 3, i]
                            left = b if bins[left_row, i] >= left_bin else a
                            right = d if bins[right_row, i] >= right_bin else c
                            leaf[node, i] = right if bins[node_row, i] >= node_bin else left
                if level_width == 2:  # At an odd depth, the root remains to be evaluated.
                    node_row, node_bin = split_row[tree, 0], split_bin[tree, 0]
                    for i in range(block_size):
                        a, b = leaf[1, i], leaf[2, i]
                        leaf[0, i] = b if bins[node_row, i] >= node_bin else a
                level_width //= 4
            slot = tree // trees_per_lookup % LOOKUPS_PER_PASS
            stride = byte(leaf_count if tree % trees_per_lookup else 0)
            for i in range(block_size):
                table_index[slot, i] = table_index[slot, i] * stride + leaf[0, i]
            if (tree + 1) % (trees_per_lookup * LOOKUPS_PER_PASS) == 0:
                last_row = tree // trees_per_lookup
                sums0, sums1 = leaf_table[last_row - 3], leaf_table[last_row - 2]
                sums2, sums3 = leaf_table[last_row - 1], leaf_table[last_row]
                for i in range(size):
                    total[i] += (sums0[table_index[0, i]] + sums1[table_index[1, i]]) + (
                        sums2[table_index[2, i]] + sums3[table_index[3, i]]
                    )
        for i in range(size):
            out[start + i] = total[i]


@jit_compile
def interpolate_linear(x: Floats, knots: Floats, levels: Floats, out: Floats) -> None:
    """Interpolate `levels` between ascending `knots`: constant outside them, and 0 for NaN."""
    for i in range(len(x)):
        out[i] = levels[0]
    for k in range(len(knots) - 1):
        low, high = knots[k], knots[k + 1]
        if high > low:
            level_step, width = levels[k + 1] - levels[k], high - low
            for i in range(len(x)):
                out[i] += (min(max(x[i], low), high) - low) / width * level_step
    for i in range(len(x)):
        out[i] = out[i] if x[i] == x[i] else 0


@jit_compile
def _apply_layer(x: Floats, weight: Floats, bias: Floats, out: Floats) -> None:
    """Write hard_swish(`weight` @ `x` + `bias`) to `out`, for one block of events.

    The product is unrolled in tiles of 4 × 4, so both dimensions of `weight` must divide by 4.
    """
    for o in range(0, weight.shape[0], 4):
        for k in range(4):
            for i in range(BLOCK_SIZE):
                out[o + k, i] = bias[o + k]
        for j in range(0, weight.shape[1], 4):
            a0, a1, a2, a3 = weight[o, j], weight[o, j + 1], weight[o, j + 2], weight[o, j + 3]
            p, q, r = o + 1, o + 2, o + 3
            b0, b1, b2, b3 = weight[p, j], weight[p, j + 1], weight[p, j + 2], weight[p, j + 3]
            c0, c1, c2, c3 = weight[q, j], weight[q, j + 1], weight[q, j + 2], weight[q, j + 3]
            d0, d1, d2, d3 = weight[r, j], weight[r, j + 1], weight[r, j + 2], weight[r, j + 3]
            for i in range(BLOCK_SIZE):
                x0, x1, x2, x3 = x[j, i], x[j + 1, i], x[j + 2, i], x[j + 3, i]
                out[o, i] = out[o, i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                out[p, i] = out[p, i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
                out[q, i] = out[q, i] + c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3
                out[r, i] = out[r, i] + d0 * x0 + d1 * x1 + d2 * x2 + d3 * x3
    zero, half, one, sixth = np.float32(0), np.float32(0.5), np.float32(1), np.float32(1 / 6)
    for o in range(weight.shape[0]):
        for i in range(BLOCK_SIZE):
            out[o, i] *= min(max(out[o, i] * sixth + half, zero), one)


@jit_compile
def evaluate_network(
    inputs: Floats, w1: Floats, b1: Floats, w2: Floats, b2: Floats, w3: Floats, out: Floats
) -> None:
    """Write the output of `Network` less b3 to `out`, for `inputs` of shape (input, event)."""
    input_count, event_count = inputs.shape
    x = np.zeros((w1.shape[1], BLOCK_SIZE), np.float32)
    hidden1 = np.zeros((len(b1), BLOCK_SIZE), np.float32)
    hidden2 = np.zeros((len(b2), BLOCK_SIZE), np.float32)
    total = np.zeros(BLOCK_SIZE, np.float32)
    for start in range(0, event_count, BLOCK_SIZE):
        size = min(BLOCK_SIZE, event_count - start)
        for j in range(input_count):
            for i in range(size):
                x[j, i] = inputs[j, start + i]
        _apply_layer(x, w1, b1, hidden1)
        _apply_layer(hidden1, w2, b2, hidden2)
        for i in range(BLOCK_SIZE):
            total[i] = 0
        for j in range(len(w3)):
            for i in range(BLOCK_SIZE):
                total[i] += w3[j] * hidden2[j, i]
        for i in range(size):
            out[start + i] = total[i]


@jit_compile
def _find_intervals(nodes: Floats, x: Floats, index: Ints, fraction: Floats) -> None:
    """Write the `index` of the interval of ascending `nodes` that contains each of `x`.

    `fraction` gets the position within the interval, from 0 to 1. Each step of the binary search
    runs over all of `x`, so that consecutive loads are independent.
    """
    index[:] = 0
    interval_count = len(nodes) - 1
    while interval_count > 1:
        step = np.uint32(interval_count // 2)
        for i in range(len(x)):
            index[i] += step * np.uint32(nodes[np.uint32(index[i] + step)] <= x[i])
        interval_count -= interval_count // 2
    for i in range(len(x)):
        low, high = nodes[index[i]], nodes[np.uint32(index[i] + 1)]
        fraction[i] = min(max((x[i] - low) / (high - low), 0.0), 1.0)


@jit_compile
def interpolate_bilinear(
    x_nodes: Floats, y_nodes: Floats, table: Floats, x: Floats, y: Floats, out: Floats
) -> None:
    """Interpolate `table` on the grid of its nodes: constant outside the grid, and NaN for NaN."""
    index, fraction = np.zeros((2, BLOCK_SIZE), np.uint32), np.zeros((2, BLOCK_SIZE))
    for start in range(0, len(x), BLOCK_SIZE):
        x_block, y_block = x[start : start + BLOCK_SIZE], y[start : start + BLOCK_SIZE]
        _find_intervals(x_nodes, x_block, index[0], fraction[0])
        _find_intervals(y_nodes, y_block, index[1], fraction[1])
        for k in range(len(x_block)):
            i, j, u, v = index[0, k], index[1, k], fraction[0, k], fraction[1, k]
            low = table[i, j] + u * (table[i + 1, j] - table[i, j])
            high = table[i, j + 1] + u * (table[i + 1, j + 1] - table[i, j + 1])
            is_number = x_block[k] == x_block[k] and y_block[k] == y_block[k]
            out[start + k] = low + v * (high - low) if is_number else np.nan
