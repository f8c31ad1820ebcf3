"""The base classes of the four estimators: their fitted attributes, and how the classifiers predict."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from islay.base.dependence.variations import Variations
from islay.base.estimator import Estimator
from islay.base.fitted import SolutionT
from islay.base.lazy import row_wise_method
from islay.base.shapley.structure import LINEAR, Additivity
from islay.base.tasks import Classifier
from islay.data.columns import Columns, Matrix
from islay.docstrings import fill_docstring
from islay.errors import ConvergenceWarning
from islay.reporting.figures import Picture
from islay.runtime.job import Job
from islay.svm import calibration, figures, report
from islay.svm.dependence import machine_variations
from islay.svm.evaluator import UncertaintyTest, ValueTransform
from islay.svm.expansion import KernelExpansion
from islay.svm.fitting import FittedMachines
from islay.svm.multiclass import REST, MulticlassScheme, break_exact_ties


def scalar_if_single(values: np.ndarray) -> Any:
    """Return a Python number if there is one machine, and otherwise a copy of the machines' values."""
    return values.item() if len(values) == 1 else values.copy()


class SVMEstimator(Estimator[SolutionT]):
    """An estimator whose fit is one or more machines, which are functions b + sum_i alpha_i K(x, x_i)."""

    standardize: bool

    @property
    def _machines(self) -> FittedMachines:
        solution = self._solution
        assert isinstance(solution, FittedMachines)
        return solution

    @property
    def _expansion(self) -> KernelExpansion:
        return self._machines.expansion

    @property
    def _plot_title(self) -> str:
        name = self._expansion.feature_map.kernel.name
        return "custom kernel" if name == "function" else f"{name} kernel"

    @property
    def _additivity(self) -> Additivity | None:
        """Among three classes or more, neither votes nor probabilities are linear in the machines' values."""
        machines = self._machines
        scheme, is_calibrated = machines.scheme, machines.platt_parameters is not None
        is_combined = scheme is not None and scheme.n_classes > 2 and (scheme.is_pairwise or is_calibrated)
        return LINEAR if self._expansion.feature_map.kernel.name == "linear" and not is_combined else None

    @property
    def _score_name(self) -> str | None:
        return "score" if self._machines.platt_parameters is None else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags

    def _evaluate(
        self, columns: Columns, transform: ValueTransform, is_uncertain: UncertaintyTest | None = None
    ) -> np.ndarray:
        """Return a function of the rows' decision values, which it gets in shape (n_machines, n_rows)."""
        X = self._fitted.design.encode(columns, self._expansion.feature_map.is_sparse)
        with self._job() as job:
            return self._expansion.evaluator.map(X, transform, job, is_uncertain)

    def _outputs_of_values(self, values: np.ndarray) -> np.ndarray:
        """Turn decision values, of shape (n_rows, n_machines), into what `_outputs` gives."""
        return values

    def _variations(self, rows: Columns, job: Job) -> Variations:
        return machine_variations(super()._variations(rows, job), self._expansion, self._outputs_of_values)

    @staticmethod
    def _warn_unless_converged(machines: FittedMachines) -> None:
        if machines.n_unconverged:
            warnings.warn(report.convergence_note(machines), ConvergenceWarning, stacklevel=5)

    @property
    def support_(self) -> np.ndarray:
        """The support vectors' positions in the table that was fitted, in order."""
        return self._expansion.support.copy()

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors as the formula encodes them, in their own units."""
        if (vectors := self._expansion.support_vectors) is None:
            raise AttributeError("A precomputed kernel has no rows to keep; see support_.")
        is_sparse_table = self._fitted.design.encoding is not None and sparse.issparse(vectors)
        return self._in_input_order(sparse.csr_array(vectors).toarray() if is_sparse_table else vectors.copy())

    @property
    def dual_coef_(self) -> np.ndarray:
        """The signed alpha of equation 9.23, of shape (machines, support vectors)."""
        return self._expansion.dual_coef.toarray()

    @property
    def center_(self) -> np.ndarray:
        """What standardising subtracts from each column."""
        return self._in_input_order(self._center)

    @property
    def _center(self) -> np.ndarray:
        """The centre that users see. Without ``standardize`` it is 0, though the fit may have centred the columns."""
        center = self._expansion.feature_map.scaling.center
        return center if self._fitted.options["standardize"] else np.zeros_like(center)

    @property
    def scale_(self) -> np.ndarray:
        """What standardising divides each column by; 0 marks a constant column, which is ignored."""
        return self._in_input_order(self._expansion.feature_map.scaling.scale.copy())

    @property
    def _value_scale(self) -> np.ndarray:
        """What each machine's coefficients and decision values are divided by before users see them."""
        return np.ones(len(self._expansion.intercepts))

    @property
    def coef_(self) -> np.ndarray:
        """A linear kernel's coefficients, of shape (machines, columns), on standardised columns if they are."""
        if self._expansion.coef is None:
            raise AttributeError("Only a linear kernel has coefficients.")
        return self._in_input_order(self._expansion.coef / self._value_scale[:, None])

    @property
    def intercept_(self) -> np.ndarray:
        """Each machine's intercept, to go with ``coef_`` or with ``dual_coef_``."""
        if self._expansion.coef is None:
            return self._expansion.intercepts.copy()
        return self._expansion.linear_values_at(self._center) / self._value_scale

    @property
    def unscaled_coef_(self) -> np.ndarray:
        """The coefficients for the columns in their own units."""
        return self.coef_ * self._in_input_order(self._expansion.feature_map.scaling.multiplier)

    @property
    def unscaled_intercept_(self) -> np.ndarray:
        """The intercepts to go with ``unscaled_coef_``."""
        return self.intercept_ - self.unscaled_coef_ @ self.center_

    @property
    def dual_objective_(self) -> float | np.ndarray:
        """The dual objective that each machine reached."""
        return scalar_if_single(self._machines.dual_objectives)

    @property
    def duality_gap_(self) -> float | np.ndarray:
        """Primal minus dual objective for each machine: the most by which either can miss the optimum."""
        return scalar_if_single(self._machines.duality_gaps)

    @property
    def n_iter_(self) -> int | np.ndarray:
        """The solver's steps for each machine."""
        return scalar_if_single(self._machines.n_iter)

    @property
    def converged_(self) -> bool:
        """Whether every machine converged."""
        return not self._machines.n_unconverged

    def _coefficients(self) -> report.LinearMachineCoefficients | None:
        if self._expansion.coef is None:
            return None
        slopes = self._expansion.coef / self._value_scale[:, None]  # in the formula's order
        return report.LinearMachineCoefficients(
            np.column_stack([self.intercept_, slopes]),
            np.column_stack([self.unscaled_intercept_, slopes * self._expansion.feature_map.scaling.multiplier]),
        )


def _has_probabilities(model: "SVMClassifierBase") -> bool:
    """Tell ``available_if`` whether there is a ``predict_proba``. Once there is a fit, that decides, not the option."""
    if not (model._machines.platt_parameters is not None if model.__sklearn_is_fitted__() else model.probability):
        raise AttributeError("Probabilities need a fit with probability=True.")
    return True


class SVMClassifierBase(Classifier[SolutionT], SVMEstimator[SolutionT]):
    """A classifier that turns its machines' decision values into scores, classes and probabilities."""

    probability: bool
    random_state: int | np.random.RandomState | None

    @property
    def _main_fit_fraction(self) -> float:
        """The fraction of the progress bar that is for the fit to all rows. The rest is for calibration."""
        return 1 / (calibration.N_FOLDS + 1) if self.probability else 1.0

    @property
    def _scheme(self) -> MulticlassScheme:
        assert self._machines.scheme is not None
        return self._machines.scheme

    @property
    def machines_(self) -> list[tuple[Any, Any]]:
        """Each machine's positive and negative class; None stands for all the others."""
        labels = self._classes.labels
        pairs = self._scheme.class_pairs
        return [(labels[positive], None if negative == REST else labels[negative]) for positive, negative in pairs]

    @property
    def n_support_(self) -> np.ndarray:
        """How many support vectors each class has."""
        return np.bincount(self._expansion.support_classes, minlength=len(self._classes))

    @row_wise_method
    @fill_docstring()
    def margins(self, X: Any) -> np.ndarray:
        """Return each machine's decision value, before any voting or calibration.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_machines)
            The values. A positive one favours the first class of that machine's entry in ``machines_``.
        """
        return self._evaluate(self._columns(X), lambda values: values.T / self._value_scale)

    @row_wise_method
    @fill_docstring()
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, of which `predict` takes the largest.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes there is one score a row, and a positive one means ``classes_[1]``. With more, each class
            has its one-versus-all value, or its one-versus-one votes plus a fraction that grows with its summed values.
            With ``probability=True`` they are log odds for two classes, and log probabilities for more.
        """
        if len(self._classes) == 2:
            return self._evaluate(self._columns(X), lambda values: self._scores(values)[1])
        return self._evaluate(self._columns(X), lambda values: self._scores(values).T)

    @available_if(_has_probabilities)
    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, after a fit with ``probability=True``.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._outputs(self._columns(X))

    def _outputs(self, columns: Columns) -> np.ndarray:
        return self._evaluate(columns, lambda values: self._outputs_of_values(values.T))

    def _outputs_of_values(self, values: np.ndarray) -> np.ndarray:
        scores = self._scores(values.T).T
        if self._machines.platt_parameters is None:
            return scores
        return expit(scores) if len(self._classes) == 2 else np.exp(scores)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        """Turn decision values, of shape (n_machines, n_rows), into scores of shape (n_classes, n_rows)."""
        machines, scheme = self._machines, self._scheme
        platt = machines.platt_parameters
        if platt is None:
            return break_exact_ties(scheme.scores(values / self._value_scale[:, None]), machines.class_totals)
        calibrated = values * platt[:, :1] + platt[:, 1:]
        if scheme.n_classes == 2:
            return scheme.scores(calibrated)
        return calibration.log_probabilities(calibrated, scheme)

    def _predict(self, columns: Columns) -> np.ndarray:
        # The test that allows float32 knows the rules for votes and raw values, but not those for probabilities.
        is_uncertain = self._scheme.is_uncertain if self._machines.platt_parameters is None else None
        return self._evaluate(columns, lambda values: self._scores(values).argmax(axis=0), is_uncertain)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        with self._job() as job:
            return figures.decision_regions(self._view(X, y, axes), self._machines, self._scores, self._plot_title, job)
