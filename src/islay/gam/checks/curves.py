"""Derivatives of a GAM's curves and differences between them, with pointwise or simultaneous intervals.

Each is linear in the coefficients. Its weights come from rows of the model matrix, so any kind of smooth will do.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from islay.base.marginal.predictors import Levels
from islay.base.marginal.tables import changes_along, class_column, contrast_label, scale_text
from islay.errors import DataError, OptionError, suggestion
from islay.gam.checks.frames import CurveEstimate, CurveFrame, curve_frame
from islay.gam.checks.grids import Grid, grids_of, level_settings, observed_levels, typical_rows
from islay.gam.checks.tables import fixed_terms
from islay.gam.inference.bands import simultaneous_critical_value
from islay.gam.inference.contributions import AdditiveTerm
from islay.linalg.triangular import column_norms

if TYPE_CHECKING:
    from islay.gam.base import AdditiveModel

# The steps of central differences, as fractions of the covariate's range. They balance rounding against truncation.
_FIRST_STEP, _SECOND_STEP = 1e-6, 1e-4
_MAX_CURVES = 2000
_DERIVATIVE_NAMES = "Value", "First derivative", "Second derivative"


class CurveOptions(NamedTuple):
    """Which curves the user asked for, at which values, and with what intervals."""

    name: Any
    at: Mapping[str, Any]
    n_points: int
    level: float
    simultaneous: bool


class _Contrast(NamedTuple):
    """A quantity at each point of a grid, as `weights` on some `columns` of the model matrix."""

    keys: dict[str, str]
    grid: Grid
    columns: np.ndarray
    weights: np.ndarray


def derivatives(model: "AdditiveModel", order: int, options: CurveOptions) -> CurveFrame:
    terms = [term for term in fixed_terms(model) if term.curve]
    grids = grids_of(model._fitted.design, terms, options.name, options.at, options.n_points)
    _require_few(len(grids))
    contrasts = (
        _Contrast({"term": term.label}, grid, np.r_[term.span], _derivative_weights(model, term, grid, order))
        for term, grid in grids
    )
    note = f"Each term is taken alone, on the scale of the {_link_scale(model)}."
    return _table(model, contrasts, options, _DERIVATIVE_NAMES[order], note)


def _derivative_weights(model: "AdditiveModel", term: AdditiveTerm, grid: Grid, order: int) -> np.ndarray:
    assert term.curve is not None
    level, x = term.curve.level, grid.values

    def basis(values: np.ndarray) -> np.ndarray:
        return model._solution.design(grid.filled(np.zeros(model._fitted.design.width), level, values))[:, term.span]

    if order == 0:
        return basis(x)
    step = (_FIRST_STEP if order == 1 else _SECOND_STEP) * (grid.along.high - grid.along.low)
    # A step that is a whole multiple of the spacing of floats at x is added exactly.
    spacing = np.spacing(2 * (np.abs(x) + step))
    steps = np.ceil(step / spacing) * spacing
    before, after = basis(x - steps), basis(x + steps)
    if order == 1:
        return (after - before) / (2 * steps[:, None])
    return (after - 2 * basis(x) + before) / steps[:, None] / steps[:, None]


def differences(model: "AdditiveModel", by: Any, reference: Any, means: bool, options: CurveOptions) -> CurveFrame:
    terms = fixed_terms(model)
    design = model._fitted.design
    # One curve stands for each smooth that has a curve for each level.
    leaders = {id(term.curve.smooth): term for term in terms if term.curve and term.curve.smooth.by is not None}
    factors = [term.curve.smooth.by_name for term in leaders.values() if term.curve]
    if not factors:
        raise OptionError("The model has no curves for a factor's levels. Write them as g + s(x, by=g).")
    chosen = [
        term
        for term, factor in zip(leaders.values(), factors, strict=True)
        if by is None or factor in (by, f"factor({by})")
    ]
    if not chosen:
        raise OptionError(f"No smooth has by={by!r}. {suggestion(str(by), list(dict.fromkeys(factors)), 'factors')}")
    grids = [grid for _, grid in grids_of(design, chosen, options.name, options.at, options.n_points)]
    pairs = [_pairs(observed_levels(design, grid.smooth), grid.smooth.by_name, reference) for grid in grids]
    _require_few(sum(map(len, pairs)))

    def contrasts() -> Iterator[_Contrast]:
        for grid, its_pairs in zip(grids, pairs, strict=True):
            smooth = grid.smooth
            included = [term for term in terms if means or (term.curve and term.curve.smooth is smooth)]
            columns = np.r_[tuple(term.span for term in included)]
            settings = level_settings(design, smooth) if means else None
            for pair in its_pairs:
                first, second = (_level_rows(model, grid, level, settings)[:, columns] for level in pair)
                differs = (first != second).any(axis=0)
                label = contrast_label(smooth.levels[pair[0]], "-", smooth.levels[pair[1]])
                keys = {"term": f"{smooth.label}:{smooth.by_name}", "contrast": label}
                yield _Contrast(keys, grid, columns[differs], (first - second)[:, differs])

    note = f"The differences are in the {_link_scale(model)}, " + (
        "with the levels' means, and any other predictors at typical values." if means else "without the levels' means."
    )
    if means and any(curve.smooth.is_random for curve in model._solution.all_curves):
        note += " Random effects are at 0."
    return _table(model, contrasts(), options, "Difference", note)


def _pairs(levels: tuple[str, ...], factor: str, reference: Any) -> list[tuple[int, int]]:
    if len(levels) < 2:
        raise DataError(f"{factor!r} has only one level besides its missing values, so there is nothing to compare.")
    codes = range(len(levels))
    if reference is None:
        return list(combinations(codes, 2))
    baseline = Levels(levels, np.array(codes)).index_of(reference, factor)
    return [(code, baseline) for code in codes if code != baseline]


def _level_rows(
    model: "AdditiveModel", grid: Grid, level: int, settings: dict[int, dict[str, float]] | None
) -> np.ndarray:
    """Return the model matrix of a level along the grid. Without `settings`, only the smooth's columns are of use."""
    design, smooth = model._fitted.design, grid.smooth
    if settings is None:
        return model._solution.design(grid.filled(np.zeros(design.width), level))
    if level not in settings:
        raise DataError(
            f"No typical row has the level {smooth.levels[level]!r} of {smooth.by_name!r}, so its mean cannot be "
            "found. Make that factor a column of its own, or give means=False (--no-means)."
        )
    varied = grid.table_values() | {name: np.full(len(grid.values), value) for name, value in settings[level].items()}
    return model._solution.design(grid.filled(typical_rows(design, varied), level))


def _require_few(n_curves: int) -> None:
    if n_curves > _MAX_CURVES:
        raise OptionError(
            f"That would be {n_curves:,} curves, and the limit is {_MAX_CURVES:,}. Name a covariate or a reference."
        )


def _link_scale(model: "AdditiveModel") -> str:
    return scale_text(model, model._family.link.name)


def _table(
    model: "AdditiveModel", contrasts: Iterator[_Contrast], options: CurveOptions, quantity: str, note: str
) -> CurveFrame:
    estimates = [estimate for contrast in contrasts for estimate in _estimates(model, contrast, options)]
    kind = "simultaneous along each curve" if options.simultaneous else "pointwise"
    notes = [f"{note} The intervals are at {100 * options.level:.6g}%, and {kind}."]
    if not model._reference.can_test:
        notes.append("The fit is exact or did not converge, so it has no standard errors.")
    title = f"{model._fitted.design.response.name}: {quantity.lower()}s"
    return curve_frame(estimates, options.level, title, quantity, [*notes, *filter(None, [model._overdispersion])])


def _estimates(model: "AdditiveModel", contrast: _Contrast, options: CurveOptions) -> Iterator[CurveEstimate]:
    """Yield the contrast's estimate in each equation. As in the plot, an aliased line counts as 0."""
    predictor, reference, weights = model._drawn_predictor, model._reference, contrast.weights
    is_aliased = changes_along(weights, predictor.null_space[contrast.columns])
    for equation, theta in enumerate(predictor.theta):
        indices = equation * len(theta) + contrast.columns
        is_separated = changes_along(weights, predictor.separation_directions[indices])
        status = np.select([is_aliased, is_separated], ["aliased", "separated"], "")
        loadings = weights @ predictor.covariance_factor[indices]
        values = np.where(status == "", weights @ theta[contrast.columns], np.nan)
        errors = np.where((status == "") & reference.can_test, column_norms(loadings.T), np.nan) * reference.scale
        critical_value = reference.critical_value(options.level)
        if options.simultaneous and reference.can_test:
            critical_value = simultaneous_critical_value(loadings[status == ""], options.level, reference.df)
        classes = {key: str(name) for key, name in class_column(model, np.array(equation + 1)).items()}
        yield CurveEstimate(classes | contrast.keys, contrast.grid, values, errors, critical_value, status)
