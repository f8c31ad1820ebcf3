"""Reading the column that the option `cluster` names."""

import numpy as np
import pandas as pd

from islay.data.columns import InvalidValues
from islay.data.subsets import TableSubset
from islay.data.table import InputTable
from islay.design.inputs import require_columns
from islay.errors import OptionError


def require_cluster_column(name: str | None, table: InputTable) -> None:
    if name is not None:
        require_columns([name], table.whole if isinstance(table, TableSubset) else table, OptionError, "cluster names")


def cluster_keys(name: str | None, table: InputTable, positions: np.ndarray) -> np.ndarray | None:
    """Return an integer for the cluster of each row at `positions`, or None if no column is named.

    A key depends on the label alone, so the partitions of a Dask DataFrame agree on it without a pass to list the
    labels. A whole number is its own key, whether a partition holds it as an integer or as a float. Any other label has
    a hash of 64 bits.
    """
    if name is None:
        return None
    vector = table.vector(name)
    codes, distinct = pd.factorize(vector.raw[positions])
    if (codes < 0).any():
        InvalidValues({vector.subject: positions[codes < 0]}).refuse(
            "Every row needs a cluster. Fill in the column, or leave out those rows."
        )
    labels = pd.Index(distinct).infer_objects().to_numpy()
    if labels.dtype.kind in "iub":
        return labels.astype(np.int64)[codes]
    if labels.dtype.kind != "f":
        return pd.util.hash_array(labels.astype(str).astype(object)).view(np.int64)[codes]
    keys = pd.util.hash_array(labels.astype(np.float64)).view(np.int64)
    is_whole = (labels == np.rint(labels)) & (np.abs(labels) < 2.0**63)
    keys[is_whole] = labels[is_whole]
    return keys[codes]
