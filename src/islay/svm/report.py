"""The summaries of the support vector machines and of the margin classifiers."""

from dataclasses import dataclass, replace

import numpy as np

from islay.base.fitted import Fitted
from islay.errors import counted
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell
from islay.svm.fitting import FittedMachines
from islay.svm.hyperplanes import SIDES, FittedHyperplanes
from islay.svm.multiclass import REST

_MAX_COEFFICIENTS_LISTED = 200_000
_ZERO_COEFFICIENT = 1e-12  # on standardised columns
_NO_HYPERPLANE = (
    "that no hyperplane does better than giving every row one class. "
    "Try class_weight='balanced', enlarged features or a kernel."
)
_FACT_LABELS = {
    # This class is always the second in sorted order, whatever the option ``positive`` says.
    "positive_class": "Class with decision function > 0",
    "tube_half_width": "Tube half-width",
}


@dataclass(frozen=True)
class LinearMachineCoefficients:
    """Both arrays have a row for each machine, which holds its intercept and then its coefficients."""

    fitted: np.ndarray  # for the columns as they were fitted, which may be standardised
    unscaled: np.ndarray  # for the columns in their own units


def convergence_note(machines: FittedMachines) -> str:
    gaps = machines.duality_gaps
    subject = "The solver" if len(gaps) == 1 else f"In {counted(machines.n_unconverged, 'machine')} the solver"
    relative_gap = (gaps / np.maximum(np.abs(machines.dual_objectives) + gaps, np.finfo(float).tiny)).max()
    return (
        f"{subject} did not converge: it reached max_iter or the limit of rounding, with a duality gap of "
        f"{relative_gap:.2g} of the objective. Standardize the columns, lower C, or raise max_iter or tol."
    )


def kernel_machine_summary(fitted: Fitted[FittedMachines], coefficients: LinearMachineCoefficients | None) -> Summary:
    machines, options = fitted.solution, fitted.options
    kernel = machines.expansion.feature_map.kernel
    facts: dict[str, Cell] = {
        "kernel": kernel.name,
        **{name: kernel.parameters.get(name) for name in ("gamma", "degree", "coef0")},
        "cost": float(options["C"]),
    }
    if machines.scheme is None:
        facts |= {"epsilon": float(options["epsilon"]), "tube_half_width": machines.epsilon}
    else:
        facts["probabilities"] = machines.platt_parameters is not None
    summary = _summary("Support vector machine", fitted, machines, facts, {}, coefficients)
    coef = machines.expansion.coef
    has_unitless_coef = machines.scheme is not None and options["standardize"]
    if has_unitless_coef and coef is not None and np.abs(coef).max(axis=1).min() < _ZERO_COEFFICIENT:
        return replace(summary, notes=(*summary.notes, f"Coefficients of 0 mean {_NO_HYPERPLANE}"))
    return summary


def hyperplane_summary(
    fitted: Fitted[FittedHyperplanes], coefficients: LinearMachineCoefficients | None, is_soft: bool
) -> Summary:
    hyperplanes = fitted.solution
    by_machine: dict[str, list[Cell]] = {
        "margin": [1 / norm if norm else "infinite" for norm in hyperplanes.coef_norms.tolist()]
    }
    tables = []
    if is_soft:
        by_machine |= {"cost": hyperplanes.costs.tolist(), "budget": hyperplanes.budgets.tolist()}
        n_rows = np.bincount(hyperplanes.support_sides(), minlength=len(SIDES))
        n_rows[0] = fitted.counts.used - n_rows.sum()  # All but the support vectors are outside the margin.
        tables.append(SummaryTable("sides", ("side", "rows"), list(zip(SIDES, n_rows.tolist(), strict=True))))
    title = "Support vector classifier" if is_soft else "Maximal margin classifier"
    summary = _summary(title, fitted, hyperplanes.machines, {}, by_machine, coefficients)
    notes = () if hyperplanes.coef_norms.all() else (f"An infinite margin means {_NO_HYPERPLANE}",)
    return replace(summary, tables=(*summary.tables, *tables), notes=summary.notes + notes)


def _summary(
    title: str,
    fitted: Fitted,
    machines: FittedMachines,
    facts: dict[str, Cell],
    by_machine: dict[str, list[Cell]],
    coefficients: LinearMachineCoefficients | None,
) -> Summary:
    """Add what every summary has. ``by_machine`` becomes facts if there is one machine, and otherwise a table."""
    expansion, scheme = machines.expansion, machines.scheme
    classes = fitted.design.response.classes
    is_standardized = bool(fitted.options["standardize"]) and expansion.support_vectors is not None
    facts = facts | {"standardized": is_standardized, "support_vectors": len(expansion.support)}
    by_machine = by_machine | {
        "dual_objective": machines.dual_objectives.tolist(),
        "duality_gap": machines.duality_gaps.tolist(),
    }
    tables = []
    machine_names = [""]
    if classes is not None and scheme is not None:
        names = classes.names
        n_support = np.bincount(expansion.support_classes, minlength=len(classes)).tolist()
        totals = [number(total, whole=True) for total in machines.class_totals]
        rows: list[tuple[Cell, ...]] = [(names[k], totals[k], n_support[k]) for k in classes.display_order]
        tables.append(SummaryTable("classes", ("class", "rows", "support_vectors"), rows))
        machine_names = [
            f"{names[positive]} / {'rest' if negative == REST else names[negative]}"
            for positive, negative in scheme.class_pairs
        ]
        if len(machine_names) == 1:
            facts["positive_class"] = names[1]
        else:
            facts["multiclass"] = "one-versus-one" if scheme.one_versus_one else "one-versus-all"
    if len(machine_names) == 1:
        facts |= {key: values[0] for key, values in by_machine.items()}
    else:
        rows = list(zip(machine_names, np.diff(expansion.dual_coef.indptr).tolist(), *by_machine.values(), strict=True))
        columns = ("positive_negative", "support_vectors", *by_machine)
        tables.append(SummaryTable("machines", columns, rows, labels={"positive_negative": "Positive / negative"}))
    facts["converged"] = not machines.n_unconverged

    notes = [convergence_note(machines)] if machines.n_unconverged else []
    if coefficients is not None and coefficients.fitted.size > _MAX_COEFFICIENTS_LISTED:
        notes.append("The coefficients are too many to list; see coef_.")
    elif coefficients is not None:
        terms = ["(Intercept)", *fitted.design.column_names()]
        tables.append(_coefficient_table(coefficients, terms, machine_names, is_standardized))
    if is_standardized and (n_constant := int((expansion.feature_map.scaling.scale == 0).sum())):
        notes.append(f"Ignored for being constant in the training rows: {counted(n_constant, 'column')}.")
    return Summary(title, facts, tuple(tables), tuple(notes), labels=_FACT_LABELS)


def _coefficient_table(
    coefficients: LinearMachineCoefficients, terms: list[str], machine_names: list[str], is_standardized: bool
) -> SummaryTable:
    columns: dict[str, list] = {}
    if len(machine_names) > 1:
        columns["machine"] = [name for name in machine_names for _ in terms]
    columns |= {"term": terms * len(machine_names), "coefficient": coefficients.fitted.ravel().tolist()}
    if is_standardized:
        columns["unscaled"] = coefficients.unscaled.ravel().tolist()
    return SummaryTable("coefficients", tuple(columns), list(zip(*columns.values(), strict=True)))
