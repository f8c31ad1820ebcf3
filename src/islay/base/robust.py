"""The options `covariance` and `cluster`, and what a summary says of them."""

from dataclasses import replace
from typing import Any

from islay.base import options
from islay.base.fitted import Fitted
from islay.base.options import Rule
from islay.design.training import RowCounts
from islay.errors import counted
from islay.glm.predictor import COVARIANCE_TYPES
from islay.glm.sandwich import SandwichOptions
from islay.reporting.summary import Summary

ROBUST_RULES = {
    "covariance": options.one_of(*COVARIANCE_TYPES) | options.NONE,
    "cluster": Rule("the name of a column", options.TEXT.accepts) | options.NONE,
}
_FEW_CLUSTERS = 30


class RobustOptions:
    """The options of an estimator whose covariance can be replaced by a sandwich."""

    covariance: str | None
    cluster: str | None

    def _sandwich(self, counts: RowCounts, type_for_clusters: str = "HC0") -> SandwichOptions | None:
        """Return the sandwich that the options or the weights call for, or None for the model-based covariance."""
        kind = self.covariance or (None if self.cluster is None else type_for_clusters)
        return SandwichOptions(kind, self.cluster, counts) if kind or counts.needs_sandwich else None


def with_covariance(summary: Summary, fitted: Fitted[Any]) -> Summary:
    """Add to a summary which robust covariance the fit has, if any, and the reasons to doubt it."""
    if (robust := fitted.solution.predictor.robust) is None:
        return summary
    facts = {"covariance": robust.type, "cluster": fitted.options["cluster"], "clusters": robust.n_clusters}
    notes = []
    if robust.n_clusters is not None and robust.n_clusters < _FEW_CLUSTERS:
        notes.append(
            f"There are only {robust.n_clusters} clusters. With fewer than about {_FEW_CLUSTERS}, clustered standard "
            "errors and p-values tend to be too small."
        )
    if robust.is_singular:
        notes.append(
            "The clustered covariance is singular: the clusters are too few for the coefficients, or some terms single "
            "out clusters. The errors of such terms are too small, and some joint tests are not defined."
        )
    if robust.n_exact_rows:
        effect = (
            f"Under {robust.type} a residual of 0 makes the errors of the coefficients that rest on it too small."
            if robust.type in ("HC0", "HC1")
            else f"{robust.type} is not defined there, so the model's variance is used."
        )
        notes.append(f"The leverage is 1 in {counted(robust.n_exact_rows, 'row')}, as in a level's only row. {effect}")
    return replace(summary, facts={**summary.facts, **facts}, notes=(*summary.notes, *notes))
