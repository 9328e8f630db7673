"""Convert the output of `anymass vlq reconstruct` to the tables that the package distributes.

    python scripts/pack_table.py signal.parquet background.parquet

The features are rounded, and the largest background weights are capped. docs/vlq-table.md gives
the reasons, and benchmarks/vlq_table.py measures the effect of each step.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.ndimage import gaussian_filter1d

from anymass.events.weights import compute_relative_weights
from anymass.vlq.benchmark import EXTENDED_FEATURES, PAPER_FEATURES

TABLE_DIRECTORY = Path(__file__).parents[1] / "src/anymass/vlq/table"
MAX_RELATIVE_WEIGHT = 6
MANTISSA_BITS = dict.fromkeys(EXTENDED_FEATURES, 7) | dict.fromkeys(PAPER_FEATURES, 10)
MANTISSA_BITS |= {"m_rec": 13, "weight": 8}


def round_mantissa(values, bit_count):
    """Round `values` to the nearest float32 with `bit_count` mantissa bits after the leading 1."""
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(mantissa * 2 ** (bit_count + 1)), exponent - bit_count - 1)
    return rounded.astype(np.float32)


def compute_cap_factor(mass, weight):
    """Return the factor that caps each weight at MAX_RELATIVE_WEIGHT times the local mean.

    The excess weight is redistributed over the events of similar mass.
    """
    relative_weight = compute_relative_weights(mass, weight)
    capped_weight = np.minimum(relative_weight, MAX_RELATIVE_WEIGHT)
    quantile_bin = np.argsort(np.argsort(mass)) * 1000 // len(mass)
    original_sum, capped_sum = (
        gaussian_filter1d(np.bincount(quantile_bin, values), 40)
        for values in (relative_weight, capped_weight)
    )
    return capped_weight / relative_weight * (original_sum / capped_sum)[quantile_bin]


def pack_table(input_path, kind):
    table = pq.read_table(input_path).sort_by("event")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    if kind == "background":
        factor = compute_cap_factor(columns["m_rec"], columns["weight"])
        columns["weight"] = columns["weight"] * factor
        columns["uncap"] = round_mantissa(1 / factor, MANTISSA_BITS["weight"])
    columns |= {name: round_mantissa(columns[name], bits) for name, bits in MANTISSA_BITS.items()}
    output_path = TABLE_DIRECTORY / f"{kind}.parquet"
    pq.write_table(
        pa.table(columns, metadata=table.schema.metadata),
        output_path,
        compression="zstd",
        compression_level=15,
        use_dictionary=[name for name in columns if name != "event"],
        column_encoding={"event": "DELTA_BINARY_PACKED"},
    )
    print(f"{kind}: {len(table):,} events, {output_path.stat().st_size / 1e6:.1f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("signal", type=Path, help="the reconstructed signal events")
    parser.add_argument("background", type=Path, help="the reconstructed background events")
    arguments = parser.parse_args()
    pack_table(arguments.signal, "signal")
    pack_table(arguments.background, "background")


if __name__ == "__main__":
    main()
