"""One resample's statistic, with a record of whatever went wrong on the way to it."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from islay.base.likelihood import LikelihoodModel
from islay.errors import SeparationWarning, counted, listing
from islay.model_selection.bootstrap.refitting import Refitter
from islay.model_selection.bootstrap.resampling import Resample
from islay.model_selection.bootstrap.statistic import LabelledValues, coefficients, require_some_estimate
from islay.runtime.job import OutOfTimeError
from islay.runtime.warning_capture import recorded_warnings


class Replicate(NamedTuple):
    """The statistic of a resample, which is NaN where it could not be found."""

    values: np.ndarray
    lacks_class: bool = False
    lacking_factors: tuple[str, ...] = ()
    is_separated: bool = False
    failure: str | None = None
    warning: str | None = None


class Replicator:
    """Fits the model to the whole table, and then gives the statistic of any resample in the same order of terms."""

    def __init__(self, refitter: Refitter, statistic: Callable[[Any], Any] | None, whole: Resample, seed: int) -> None:
        self._refitter = refitter
        self._statistic = statistic
        self.model = refitter.fit(whole, seed)
        self.estimate = self._evaluate(self.model)[0]
        require_some_estimate(self.estimate)

    def _evaluate(self, model: Any) -> tuple[LabelledValues, bool]:
        """Return the statistic, and whether its terms have labels of their own, by which they can be matched."""
        if self._statistic is None:
            return coefficients(model, self.model, self._refitter.column_names), False
        returned = self._statistic(model)
        return LabelledValues.of(returned), isinstance(returned, pd.Series | pd.DataFrame | dict)

    @property
    def _needs_every_level(self) -> bool:
        """Whether the statistic is coefficients, of a model that cannot tell which of them a lacking level spoils."""
        return self._statistic is None and not isinstance(self.model, LikelihoodModel)

    def replicate(self, resample: Resample, seed: int) -> Replicate:
        absent = np.full(len(self.estimate.terms), np.nan)
        if self._refitter.lacks_class(resample):
            return Replicate(absent, lacks_class=True)
        found = Replicate(absent, lacking_factors=self._refitter.factors_lacking_level(resample))
        if found.lacking_factors and self._needs_every_level:
            return found
        with recorded_warnings() as caught:
            try:
                statistic, has_labels = self._evaluate(self._refitter.fit(resample, seed))
                values = statistic.aligned_to(self.estimate.terms, has_labels)
            except (CancelledError, OutOfTimeError):
                raise
            except Exception as error:  # a user's model or function may raise anything
                return found._replace(failure=f"{type(error).__name__}: {error}")
        others = [str(warning) for warning in caught if not isinstance(warning, SeparationWarning)]
        return found._replace(values=values, is_separated=len(others) < len(caught), warning=min(others, default=None))

    def notes(self, replicates: Sequence[Replicate]) -> list[str]:
        """Say how many resamples had each problem, and what was done with them."""
        counts, notes = problem_counts(replicates), []
        if self._statistic is not None:
            treatment = "The statistic was kept, but is not to be trusted if it uses a coefficient that this affects."
        else:
            treatment = "The coefficients that this leaves undetermined were left out."
        if count := counts["lacked_class"]:
            notes.append(f"{counted(count, 'resample')} lacked a class, and had to be left out.")
        if count := counts["lacked_level"]:
            factors = listing(dict.fromkeys(name for replicate in replicates for name in replicate.lacking_factors))
            done = "Every coefficient was left out there." if self._needs_every_level else treatment
            notes.append(f"{counted(count, 'resample')} lacked a level of {factors}. {done}")
        if count := counts["separated"]:
            notes.append(f"{counted(count, 'resample')} had a separation. {treatment}")
        for verb, messages in (
            ("failed, and had to be left out", [replicate.failure for replicate in replicates]),
            ("warned", [replicate.warning for replicate in replicates]),
        ):
            if tally := Counter(filter(None, messages)):
                message = tally.most_common(1)[0][0].strip().split("\n\n")[0]
                notes.append(f"{counted(tally.total(), 'resample')} {verb}: {' '.join(message.split())}")
        return notes


def problem_counts(replicates: Sequence[Replicate]) -> dict[str, int]:
    return {
        "lacked_class": sum(replicate.lacks_class for replicate in replicates),
        "lacked_level": sum(bool(replicate.lacking_factors) for replicate in replicates),
        "separated": sum(replicate.is_separated for replicate in replicates),
        "failed": sum(replicate.failure is not None for replicate in replicates),
        "warned": sum(replicate.warning is not None for replicate in replicates),
    }
