"""The terms of an additive model, and how they are read from its formula.

An encoded row holds the parametric columns, and then the covariates of the smooths and offsets, as they are.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from islay.data.columns import Columns
from islay.design.design import Design
from islay.design.terms.call import Call, Scope
from islay.design.terms.smooth_terms import arguments, is_covariate_term, is_random_effect
from islay.design.training import StreamingTraining
from islay.errors import FormulaError
from islay.gam.smooths.call import CovariateIndex, SmoothCall, covariate_columns
from islay.gam.smooths.cubic import CubicSmooth, cubic_smooth
from islay.gam.smooths.random_effect import RandomEffect, random_effect
from islay.gam.smooths.thin_plate import ThinPlateSmooth, thin_plate_smooth
from islay.records import require, stored
from islay.runtime.job import Job

_MIN_ROWS_FOR_THREADS = 20_000
_MIN_ABSORBED_COEFFICIENTS = 100

AnySmooth: TypeAlias = CubicSmooth | ThinPlateSmooth | RandomEffect
"""The union of the kinds of smooth that a model file may hold. A file tells them apart by their fields."""


class SmoothBuilder(NamedTuple):
    description: str
    build: Callable[[SmoothCall], AnySmooth]
    is_margin: bool = False  # whether it serves in te() and ti(). In s() it then takes only one column.


BUILDERS = {
    "cr": SmoothBuilder("cubic regression spline", cubic_smooth, is_margin=True),
    "cc": SmoothBuilder("cyclic", cubic_smooth, is_margin=True),
    "ps": SmoothBuilder("P-spline", cubic_smooth, is_margin=True),
    "mpi": SmoothBuilder("increasing", cubic_smooth, is_margin=True),
    "mpd": SmoothBuilder("decreasing", cubic_smooth, is_margin=True),
    "tp": SmoothBuilder("thin plate", thin_plate_smooth),
    "re": SmoothBuilder("random effect", random_effect),
}
"""The kinds of smooth, by the value of the argument bs."""


@dataclass(frozen=True, kw_only=True)
class AdditiveTerms:
    """The first `n_parametric` columns of an encoded row are unpenalised, and `offsets` are indices of later ones.

    The `absorbed` random effects share their groups, and are not among the `smooths`. See `islay.gam.covariance`.
    """

    n_parametric: int = stored("plain")
    smooths: tuple[AnySmooth, ...]
    offsets: tuple[int, ...]
    absorbed: tuple[RandomEffect, ...] = stored(default=())

    def check(self, design: Design) -> None:
        require(self.n_parametric == design.width - len(covariate_columns(design)), "list of terms")
        require(all(self.n_parametric <= column < design.width for column in self.offsets), "offset")
        for smooth in (*self.smooths, *self.absorbed):
            smooth.check(design, self.n_parametric)
        require(len({(effect.factors, effect.n_coefficients) for effect in self.absorbed}) < 2, "random effect")
        require(all(effect.by is None for effect in self.absorbed), "random effect")

    @property
    def random_effects(self) -> list[RandomEffect]:
        return [smooth for smooth in (*self.smooths, *self.absorbed) if isinstance(smooth, RandomEffect)]

    def with_absorbed(self) -> "AdditiveTerms":
        """Set apart the random effects of the grouping that has the most coefficients, if it has many."""
        by_grouping = defaultdict(list)
        for effect in self.random_effects:
            if effect.by is None:
                by_grouping[effect.factors].append(effect)
        sizes = {key: len(effects) * effects[0].n_coefficients for key, effects in by_grouping.items()}
        if max(sizes.values(), default=0) < _MIN_ABSORBED_COEFFICIENTS:
            return self
        absorbed = by_grouping[max(sizes, key=sizes.__getitem__)]
        others = [smooth for smooth in self.smooths if not any(smooth is effect for effect in absorbed)]
        return replace(self, smooths=tuple(others), absorbed=tuple(absorbed))

    def at_population(self, X: np.ndarray) -> np.ndarray:
        """Return the encoded rows with every random effect at 0, by giving them groups that the fit did not see."""
        if columns := [column for effect in self.random_effects for column in effect.factors]:
            X = X.copy()
            X[:, columns] = np.nan
        return X

    def offset(self, X: np.ndarray) -> np.ndarray | float:
        """Return the sum of the offsets in each encoded row."""
        return X[:, self.offsets].sum(axis=1) if self.offsets else 0.0


def learn_terms(training: StreamingTraining, job: Job) -> AdditiveTerms:
    """Build the smooths and find the offsets, from the formula's calls of s(), te(), ti() and offset()."""
    design = training.design
    for variable in design.encoding.variables if design.encoding else ():
        if is_covariate_term(variable.node) and variable.basis not in (None, 1):
            raise FormulaError(f"A smooth or an offset needs one column, but {variable.node.label!r} gives several.")
    index = CovariateIndex.of(training, job)
    no_rows = Scope(Columns(np.empty((0, 0)), (), np.empty(0, np.intp)), {})  # Options are constants, and need none.
    calls = [Call(node, no_rows) for node in training.specials]
    offsets = [index.numeric_column(call, arguments(call.node)["x"]) for call in calls if call.node.value == "offset"]
    smooth_calls = [call for call in calls if call.node.value != "offset"]
    requests = [SmoothCall.of(call, index) for call in smooth_calls]
    builds = [(_builder(request).build, request) for request in requests]
    # Sorting columns for their knots gains from threads. The other kinds make passes, which use the threads themselves.
    in_threads = training.counts.used >= _MIN_ROWS_FOR_THREADS and all(build is cubic_smooth for build, _ in builds)
    smooths = job.map(lambda pair: pair[0](pair[1]), builds, max_threads=len(builds) if in_threads else 1)
    seen = set()
    for call, smooth in zip(smooth_calls, smooths, strict=True):
        if (smooth.label, smooth.by_name) in seen:
            raise call.misuse(f"repeats the smooth {smooth.label}. Keep one of the two")
        seen.add((smooth.label, smooth.by_name))
    return AdditiveTerms(n_parametric=design.width - len(index.columns), smooths=tuple(smooths), offsets=tuple(offsets))


def _builder(request: SmoothCall) -> SmoothBuilder:
    call, is_tensor = request.call, request.call.node.value != "s"
    is_surface = not is_tensor and len(request.nodes) > 1
    names = [("tp" if is_surface else "cr") if bs is None else bs for bs in request.per_covariate("bs")]
    choices = {
        name: builder
        for name, builder in BUILDERS.items()
        if (builder.is_margin if is_tensor else True) and not (is_surface and builder.is_margin)
    }
    if not all(isinstance(name, str) and name in choices for name in names):
        listed = ", ".join(f'"{name}" ({builder.description})' for name, builder in choices.items())
        raise call.misuse(f"needs bs to be one of {listed}{'. The other kinds go in te()' if is_surface else ''}")
    if len({choices[str(name)].build for name in names}) > 1 or ("re" in names and not is_random_effect(call.node)):
        raise call.misuse("needs bs to be a single name in quotes")
    return choices[str(names[0])]
