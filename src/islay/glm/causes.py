"""Putting separation into words: which terms have no finite estimate, and which levels or columns cause it."""

from collections.abc import Sequence

import numpy as np

from islay.design.response import Response
from islay.design.rows import Block, Rows
from islay.errors import listing
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor

_MAX_CAUSES = 8
_WEIGHT_ROUNDING = 1e-9  # relative to the total weight
# The classes of `separation.as_classes`, and what is said of a level that lacks one.
_COUNT_CLASSES, _BINOMIAL_CLASSES = ("0", "above 0"), ("a failure", "a success")
_PHRASES = {"is 'above 0'": "has a count above 0", "is 'a failure'": "has a failure", "is 'a success'": "has a success"}

TermColumns = Sequence[tuple[str, slice, tuple[str, ...] | None]]
"""Each term's label and its columns of X, and its levels if it is a single factor."""


def _separated_terms(terms: TermColumns, predictor: LinearPredictor) -> TermColumns:
    is_separated = predictor.is_separated[:, predictor.has_intercept :]
    return [term for term in terms if is_separated[:, term[1]].any()]


def outcome_names(family: Family, response: Response) -> Sequence[str]:
    """Return names for the two classes that stand for a numeric response in the search for separation."""
    if response.outcomes is not None:
        return response.outcomes.as_modelled.names
    return _BINOMIAL_CLASSES if family.mean_range[1] == 1 else _COUNT_CLASSES


def separation_remedy(family: Family, causes: Sequence[str]) -> str:
    if any(cause.startswith("no row with") for cause in causes):
        return "Merge such levels, or leave out their rows."
    if family.mean_range[1] == 1:
        return "Leave out a term that separates, or use LogisticRegression with firth=True."
    return "Leave out a term that separates."


def find_causes(
    rows: Rows,
    terms: TermColumns,
    column_names: Sequence[str],
    classes: Sequence[str],
    class_totals: np.ndarray,
    predictor: LinearPredictor,
) -> tuple[str, ...]:
    """Name the levels and cells that lack a class, and the columns along which a class lies apart from the others.

    Separation by a combination of columns has no such simple cause, so the result may be empty.
    """

    def summarise(block: Block) -> tuple[np.ndarray, ...]:
        is_member = block.y == np.arange(len(classes))[:, None]
        by_class = [block.X[in_class] for in_class in is_member]
        minima = [X.min(axis=0, initial=np.inf) for X in by_class]
        maxima = [X.max(axis=0, initial=-np.inf) for X in by_class]
        return block.weighted(1.0 * is_member) @ block.X, np.array(minima), np.array(maxima)

    # Each of these has the shape (n_classes, n_features).
    sums, low, high = rows.fold(summarise, lambda a, b: (a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])))
    empty_weight = min(rows.min_weight / 2, _WEIGHT_ROUNDING * class_totals.sum())
    others_low = np.array([np.delete(low, k, axis=0).min(axis=0) for k in range(len(classes))])
    others_high = np.array([np.delete(high, k, axis=0).max(axis=0) for k in range(len(classes))])
    is_absent = (low == 0) & (high == 0) & (others_low == 0) & (others_high > 0)
    is_apart = (low > others_high) | ((high < others_low) & (len(classes) > 2))
    causes, has_cause = [], (is_absent | is_apart).any(axis=0).tolist()
    for label, span, levels in _separated_terms(terms, predictor):
        if levels is not None:
            cell_weights = sums[:, span]
            if cell_weights.shape[1] < len(levels):  # the baseline level has the rest of each class
                cell_weights = np.column_stack([class_totals - cell_weights.sum(axis=1), cell_weights])
            empty_cells = np.argwhere(empty_weight >= cell_weights.T)
            causes += [f"no row with {label!r} = {levels[level]!r} is {classes[k]!r}" for level, k in empty_cells]
            continue
        if not any(has_cause[span]):
            continue
        for offset, k in np.argwhere((is_absent | is_apart)[:, span].T):
            column, name = column_names[span.start + offset], classes[k]
            if is_absent[k, span.start + offset]:
                causes.append(f"no row with {column!r} above 0 is {name!r}")
            else:
                causes.append(f"{column!r} alone sets {name!r} apart")
    if len(causes) > _MAX_CAUSES:
        causes[_MAX_CAUSES:] = [f"and {len(causes) - _MAX_CAUSES:,} more"]
    for plain, phrase in _PHRASES.items():
        causes = [cause.replace(plain, phrase) for cause in causes]
    return tuple(causes)


def separation_note(terms: TermColumns, predictor: LinearPredictor, causes: Sequence[str]) -> str:
    """Return the text for a warning and for the summary. The caller adds the remedy."""
    is_complete = predictor.covariance_factor.shape[1] == 0
    labels = listing(label for label, _, _ in _separated_terms(terms, predictor))
    return (
        f"{'Complete' if is_complete else 'Partial'} separation in {labels}{': ' if causes else ''}"
        f"{'; '.join(causes)}. "
        "The coefficients marked separated have no finite estimate, and so no standard error or p-value."
        + ("" if is_complete else " The others, and predictions for the other rows, stand.")
    )
