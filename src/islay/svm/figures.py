"""The book's figures for chapter 9, as plain data."""

import numpy as np
from scipy import sparse

from islay.base.view import View
from islay.data.columns import Matrix
from islay.errors import OptionError
from islay.reporting.figures import CurvePlot, DecisionRegionPlot, HighlightedPoints, SurfacePlot
from islay.runtime.job import Job
from islay.svm.evaluator import ValueTransform
from islay.svm.expansion import KernelExpansion
from islay.svm.fitting import FittedMachines

_MIN_WINNING_SCORE = 1e-12  # keeps the predicted class ahead of the others' 0, even on the boundary


def decision_regions(
    view: View, machines: FittedMachines, to_scores: ValueTransform, title: str, job: Job
) -> DecisionRegionPlot:
    """Return the decision regions and their boundaries. Two classes also get the margins, at f = -1 and 1."""
    expansion = _drawable_expansion(machines)
    classes = view.design.response.classes
    assert classes is not None

    def evaluate(X: Matrix) -> np.ndarray:
        """Return a column for the first machine's decision value, and then one for each class's score."""
        return expansion.evaluator.map(X, lambda values: np.vstack([values[:1], continuous_scores(values)]).T, job)

    def continuous_scores(values: np.ndarray) -> np.ndarray:
        """Votes jump, which would draw a ragged boundary. So the winner scores the least |f| among its machines."""
        scheme = machines.scheme
        scores = to_scores(values)
        if scheme is None or not scheme.is_pairwise or machines.platt_parameters is not None:
            return scores
        winners = scores.argmax(axis=0)
        involves_winner = (scheme.class_pairs[:, :, None] == winners).any(axis=1)
        closest = np.where(involves_winner, np.abs(values), np.inf).min(axis=0)
        return (np.arange(len(scores))[:, None] == winners) * (closest + _MIN_WINNING_SCORE)

    plane = view.plane(evaluate)
    return DecisionRegionPlot(
        frame=plane.frame(title, _support_vector_marks(view, expansion)),
        scores=plane.values[..., 1:],
        class_names=classes.names,
        display_order=classes.display_order,
        margin=plane.values[..., 0] if len(classes) == 2 else None,
    )


def regression_function(view: View, machines: FittedMachines, title: str, job: Job) -> CurvePlot | SurfacePlot:
    """Return the fitted curve with its tube of half-width epsilon, or the fitted surface."""
    expansion = _drawable_expansion(machines)
    plane = view.plane(lambda X: expansion.evaluator.map(X, np.transpose, job))
    frame = plane.frame(title, _support_vector_marks(view, expansion))
    if len(frame.axes) == 2:
        return SurfacePlot(frame, plane.values[..., 0])
    return CurvePlot(frame, plane.values[:, 0], machines.epsilon)


def _drawable_expansion(machines: FittedMachines) -> KernelExpansion:
    if machines.expansion.support_vectors is None:
        raise OptionError("A precomputed kernel has no predictors to draw against. Fit with a named kernel to plot.")
    return machines.expansion


def _support_vector_marks(view: View, expansion: KernelExpansion) -> HighlightedPoints | None:
    """Mark the rows that equal a support vector. Positions would not do, since any table may be drawn."""
    if view.columns is None:
        return None
    direction = np.random.default_rng(0).uniform(1, 2, view.design.width)
    row_keys = _row_hashes(view.design.encode(view.columns), direction)
    support_keys = _row_hashes(expansion.support_vectors, direction)
    if view.classes is not None:  # The class must match too, so it becomes the key's imaginary part.
        row_keys = row_keys + 1j * view.classes
        support_keys = support_keys + 1j * expansion.support_classes
    return HighlightedPoints("support vector", np.isin(row_keys, support_keys))


def _row_hashes(X: Matrix, direction: np.ndarray) -> np.ndarray:
    """Project the rows on a direction. A sparse product adds in a fixed order, so equal rows get equal numbers."""
    return sparse.csr_array(X).sorted_indices() @ direction
