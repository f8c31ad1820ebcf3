"""Leaving out the models that a table with nearly as many columns as rows, or more, does not suit (section 6.4)."""

from collections.abc import Iterable

from islay.catalog import MODELS
from islay.model_selection.compare.candidates import MAX_UNPOOLED_LEVELS
from islay.model_selection.dataset import Dataset

_MAX_ROWS_PER_COLUMN = 2  # with fewer, estimating the coefficients at least doubles the error of least squares
_MIN_COLUMNS = 20  # with fewer every model is quick, and the folds can judge it


def unsuited_to_width(short_names: Iterable[str], dataset: Dataset) -> dict[str, str]:
    """Return the reason for each of those models that should not run by default."""
    more_dummies = sum(max(min(count, MAX_UNPOOLED_LEVELS) - 2, 0) for count in dataset.level_counts.values())
    n_columns, n_rows = dataset.training.design.width + more_dummies, dataset.training.counts.n_observations
    if n_columns < _MIN_COLUMNS or n_rows > _MAX_ROWS_PER_COLUMN * n_columns:
        return {}
    reason = (
        f"The table is wide, with {n_columns:,} predictor columns for {n_rows:,.0f} rows, and such a model would "
        "overfit it or be slow. To run one anyway, list it in models (--models)."
    )
    return {name: reason for name in short_names if n_columns > MODELS[name].max_wide_columns}
