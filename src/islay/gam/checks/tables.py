"""The tables of concurvity and of the tests of linearity."""

from functools import partial
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from islay.data.partitions import Partition, Partitions, is_partitioned, schema_of
from islay.data.table import as_table
from islay.errors import DataError, OptionError
from islay.gam.inference import concurvity, contributions
from islay.gam.inference.concurvity import TermSpace
from islay.gam.inference.contributions import AdditiveTerm
from islay.gam.inference.edf import to_standard_coefficients
from islay.gam.inference.linearity import LinearityTest, linearity_test
from islay.gam.records import AdditiveFit
from islay.linalg.triangular import merge_factors, overflow_error, qr_factor
from islay.reporting.frames import NOTES_ATTR, ReportFrame
from islay.reporting.labels import LABELS_ATTR
from islay.runtime.job import Job, serial_job, slices, start_job

if TYPE_CHECKING:
    from islay.gam.base import AdditiveModel

_BLOCK_VALUES = 400_000
_ROWS_PER_COLUMN = 4  # at least, to repay the merging of two R factors
_MAX_PAIRED_TERMS = 200


def fixed_terms(model: "AdditiveModel") -> list[AdditiveTerm]:
    """Return the curves and then the parametric terms, without the random effects."""
    terms = contributions.terms_of(model._fitted.design, model._solution)
    terms = [term for term in terms if not term.is_random]
    if not any(term.curve for term in terms):
        raise OptionError("The model has no smooth, other than any random effects. Write one as s(x).")
    return terms


def _is_separated(fit: AdditiveFit, term: AdditiveTerm) -> bool:
    return bool(fit.predictor.part(term.span).separation_directions.any())


def linearity_table(model: "AdditiveModel") -> ReportFrame:
    fit, reference = model._solution, model._reference
    terms = [term for term in fixed_terms(model) if term.curve]
    if not (reference.can_test and reference.scale > 0):
        raise DataError("The fit is exact or did not converge, so there are no tests.")
    tests, status = [], []
    for term in terms:
        assert term.curve is not None
        test = linearity_test(fit.effective_df, term.curve, fit.scale, reference.df, fit.sandwich_factor)
        reason = "separated" if _is_separated(fit, term) else "no curvature" if np.isnan(test.p_value) else ""
        tests.append(LinearityTest(test.edf, np.nan, np.nan) if reason else test)
        status.append(reason)
    edf, statistic, p_value = np.array(tests).T
    labels = [term.label for term in terms]
    frame = ReportFrame(
        {"term": labels, "nonlinear_edf": edf, "statistic": statistic, "p_value": p_value, "status": status}
    )
    frame.attrs[LABELS_ATTR] = {"nonlinear_edf": "Nonlinear edf", "statistic": "F"}
    frame.attrs[NOTES_ATTR] = [*filter(None, [model._overdispersion])]
    return frame


def concurvity_table(model: "AdditiveModel", table: Any, y: Any, sample_weight: Any, pairwise: bool) -> ReportFrame:
    fit, terms = model._solution, fixed_terms(model)
    if pairwise and len(terms) > _MAX_PAIRED_TERMS:
        raise OptionError(f"The model has {len(terms):,} terms, and pairs are given for {_MAX_PAIRED_TERMS} at most.")
    R = _model_factor(model, terms, table, y, model._training_weights(sample_weight))
    n_intercepts = int(fit.predictor.has_intercept)
    ends = n_intercepts + np.cumsum([0, *(term.span.stop - term.span.start for term in terms)])
    intercept, *blocks, _ = np.split(R, ends, axis=1)
    # The fitted equations treat all classes alike, which log odds against a baseline do not.
    beta = np.linalg.solve(fit.family.to_baseline, fit.predictor.theta).T
    spaces = []
    for term, block in zip(terms, blocks, strict=True):
        # The measure called estimate depends on the basis, so it is taken in mgcv's.
        columns = block if term.curve is None else np.linalg.solve(to_standard_coefficients(term.curve).T, block.T).T
        spaces.append(TermSpace.of(columns, block @ beta[term.span]))
    labels = [term.label for term in terms]
    if pairwise:
        pairs = list(permutations(range(len(terms)), 2))
        keys = {"term": [labels[i] for i, _ in pairs], "other": [labels[j] for _, j in pairs]}
        measures = np.array([concurvity.with_one_other(spaces[i], spaces[j]) for i, j in pairs]).reshape(-1, 3)
    else:
        keys = {"term": labels}
        measures = concurvity.with_all_others([*spaces, *[TermSpace.of(intercept, intercept)] * n_intercepts])
        measures = measures[: len(terms)]
    return ReportFrame(keys | dict(zip(concurvity.MEASURES, measures.T, strict=True)))


def _model_factor(
    model: "AdditiveModel", terms: list[AdditiveTerm], table: Any, y: Any, sample_weight: Any
) -> np.ndarray:
    """Return the R factor of the intercept and the terms' centred columns, from one pass over the table."""
    design = model._fitted.design
    spans = [slice(0, int(model._solution.predictor.has_intercept)), *(term.span for term in terms)]
    of_rows = partial(_factor_of_rows, model, np.r_[tuple(spans)])
    with start_job("Reading", model.n_jobs) as job:
        if is_partitioned(table):
            names = [*design.inputs.all_names, *(design.response.node.names() if design.response.node else ())]
            names = names if design.inputs.by_name else list(schema_of(table).names)

            def of_partition(part: Partition) -> np.ndarray | None:
                return of_rows(part.table, part.y, part.sample_weight, serial_job())

            R = Partitions(table, names, y, sample_weight, job).fold(of_partition, merge_factors)
        else:
            R = of_rows(table, y, sample_weight, job)
    if R is None:
        raise DataError("The table has no complete row.")
    if not np.isfinite(R).all():
        raise overflow_error()
    return R


def _factor_of_rows(
    model: "AdditiveModel", indices: np.ndarray, table: Any, y: Any, sample_weight: Any, job: Job
) -> np.ndarray | None:
    fit, design, table = model._solution, model._fitted.design, as_table(table)
    if y is None and (design.response.node is None or not set(design.response.node.names()) <= set(table.names)):
        y = np.zeros(table.n_rows)  # The response only tells which rows are incomplete, so a table may lack it.
    columns, _, weights = model._weighted(table, y, sample_weight, may_be_empty=True)
    if not len(columns):
        return None
    average = contributions.average_row(fit)
    average[: int(fit.predictor.has_intercept)] = 0

    def of_block(rows: slice) -> np.ndarray:
        return qr_factor((fit.design(design.encode(columns.window(rows))) - average)[:, indices], weights[rows])

    block_rows = max(_BLOCK_VALUES // len(average), _ROWS_PER_COLUMN * len(indices))
    return job.fold(of_block, slices(len(columns), block_rows), merge_factors)
