"""The reconstructed events that are distributed with the package. See docs/vlq-table.md."""

import json
from importlib.resources import files
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from anymass.vlq.record import METADATA_KEY

Kind = Literal["signal", "background"]


def load(kind: Kind) -> pd.DataFrame:
    """Return the signal or background events, with the columns of `anymass vlq reconstruct`.

    >>> int(load("signal").m_true.nunique())
    28
    """
    return pq.read_table(_open_table(kind)).to_pandas()


def provenance(kind: Kind) -> dict[str, Any]:
    """Return the program versions, cards and seeds of the events, and each sample's cut flow.

    >>> provenance("background")["versions"]["pythia"]
    '8.312'
    """
    return json.loads(pq.read_metadata(_open_table(kind)).metadata[METADATA_KEY.encode()])


def _open_table(kind: Kind) -> pa.BufferReader:
    return pa.BufferReader((files("anymass.vlq") / "table" / f"{kind}.parquet").read_bytes())
