"""How good some predictions are: confusion, ROC and calibration, or residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.tasks import column_per_class
from islay.data.parts import Part
from islay.data.table import as_table
from islay.design.response import Classes
from islay.errors import OptionError, listing
from islay.results.charts import Charts, Line, Lines, Points
from islay.results.summary import Reported, Summary, Table, number
from islay.results.text import Cell
from islay.selection.metrics import Forecast, roc_points, usual_metrics
from islay.selection.setting import require_estimator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RARE_SHARE = 0.2
_MOST_CURVES = 10


def assess(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> "Assessment":
    """Judge a fitted model on a table. On its own training rows the figures flatter it.

    Parameters
    ----------
    model : a fitted islay estimator
    X, y, sample_weight : as for `fit`

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")[50:]
    >>> judged = islay.assess(islay.LDA("species ~ petal_width").fit(iris), iris)
    >>> judged.confusion(threshold=0.1).to_numpy().tolist()
    [[35, 15], [1, 49]]
    """
    require_estimator(model)
    table = as_table(X)
    (columns, truth, weights), response = model._weighted(table, y, sample_weight), model._fitted.design.response
    forecast = Forecast(model._predict(columns).astype(float if response.classes is None else np.intp))
    if response.classes is not None:
        truth, has_probabilities = response.classes.places(truth), hasattr(model, "predict_proba")
        rows = Part(table).of(columns.positions)
        scores = model.predict_proba(rows) if has_probabilities else column_per_class(model.decision_function(rows))
        forecast = Forecast(forecast.values, scores, has_probabilities)
    return Assessment(response.name, response.classes, truth, forecast, weights)


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Reported):
    """Predictions beside the truth. A class counts as predicted where its probability is above `threshold`.

    `positive` is the class in question, against all others: by default the second of two. A model without
    probabilities is thresholded on its `decision_function`.
    """

    _response: str
    _classes: Classes | None
    _y: np.ndarray
    _forecast: Forecast
    _weights: np.ndarray

    @property
    def _known(self) -> Classes:
        if self._classes is None:
            raise OptionError("This is for classes, and the response is a quantity. See metrics and plot().")
        return self._classes

    def _place(self, positive: Any) -> int:
        names = self._known.names
        place = (1 if len(names) == 2 else -1) if positive is None else int(self._known.places_of_keys([positive])[0])
        if place < 0:
            raise OptionError(f"positive must name one of the classes {listing(names)}.")
        return place

    def _scores(self, place: int) -> np.ndarray:
        assert self._forecast.scores is not None
        return self._forecast.scores[:, place]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Accuracy, balanced error, AUC, log loss and Brier score; or MSE, RMSE, MAE and R squared."""
        return usual_metrics(
            self._y, self._weights, [np.arange(len(self._y))], [self._forecast], self._classes is not None
        )

    def confusion(self, threshold: float | None = None, positive: Any = None) -> pd.DataFrame:
        """A row for each true class and a column for each predicted one. Without `threshold`, by `predict`."""
        labels, predicted = self._known.array, self._forecast.values
        if threshold is not None:
            options.NUMBER.enforce("threshold", threshold)
            if self._forecast.has_probabilities and not 0 <= threshold <= 1:
                raise OptionError(f"threshold is a probability, so it must be from 0 to 1, not {threshold}.")
            place, others = self._place(positive), np.array(self._forecast.scores)
            others[:, place] = -np.inf
            predicted = np.where(self._scores(place) > threshold, place, others.argmax(axis=1))
        counts = np.bincount(self._y * len(labels) + predicted, self._weights, len(labels) ** 2).reshape(
            len(labels), -1
        )
        counts = counts.round().astype(np.int64) if np.allclose(counts, counts.round(), 0, 1e-9) else counts
        return pd.DataFrame(counts, pd.Index(labels, name="true"), pd.Index(labels, name="predicted"))

    def rates(self, threshold: float | None = None, positive: Any = None) -> pd.DataFrame:
        """Each class's `rows`, `sensitivity`, `specificity` and `precision`, against all the others."""
        confusion = self.confusion(threshold, positive)
        counts = confusion.to_numpy()
        right, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            specificity = 1 - (predicted - right) / (counts.sum() - true)
            rates = {
                "rows": true,
                "sensitivity": right / true,
                "specificity": specificity,
                "precision": right / predicted,
            }
        return pd.DataFrame(rates, confusion.index.rename("class"))

    def roc(self, positive: Any = None) -> pd.DataFrame:
        """The `false_positive_rate` and `true_positive_rate` of the rows that reach each `threshold`."""
        place = self._place(positive)
        points = roc_points(self._y == place, self._scores(place), self._weights)
        return pd.DataFrame(dict(zip(("threshold", "false_positive_rate", "true_positive_rate"), points, strict=True)))

    def calibration(self, positive: Any = None, bins: int = 10) -> pd.DataFrame:
        """The mean `predicted` probability, the `observed` share and the `rows`, in bins of the probability.

        The bins are finer where the probabilities are in doubt, so that a rare class's few high ones show.
        """
        options.whole_number(1, 10_000).enforce("bins", bins)
        place = self._place(positive)
        if not self._forecast.has_probabilities:
            raise OptionError("Calibration needs probabilities, and this model gives none.")
        chances, weights = self._scores(place), self._weights
        doubt = np.maximum(chances * (1 - chances), 0) + 1e-300
        shares = weights * (1 + doubt / np.average(doubt, weights=weights))
        cuts = np.quantile(chances, np.arange(1, bins) / bins, weights=shares, method="inverted_cdf")
        rows, *sums = (
            np.bincount(np.searchsorted(cuts, chances), weights * own) for own in (1, chances, self._y == place)
        )
        predicted, observed = (own[rows > 0] / rows[rows > 0] for own in sums)
        return pd.DataFrame({"predicted": predicted, "observed": observed, "rows": rows[rows > 0]})

    def _rarity_note(self, who: str, threshold: float | None = None, positive: Any = None) -> str | None:
        """Where one class has nearly all rows, a low error means little."""
        if self._classes is None:
            return None
        rates, names = self.rates(threshold, positive), self._classes.names
        shares = rates["rows"].to_numpy() / rates["rows"].sum()
        if 1 - shares.max() > _RARE_SHARE or np.count_nonzero(shares) < 2:
            return None
        rare, error = int(np.where(shares > 0, shares, 2).argmin()), 1 - np.nansum(shares * rates["sensitivity"])
        return (
            f"{names[rare]!r} is rare, at {shares[rare]:.1%} of the rows. "
            f"Always answering {names[shares.argmax()]!r} is wrong only {1 - shares.max():.1%} of the time, against "
            f"{error:.1%} for {who}, which finds {rates['sensitivity'].iloc[rare]:.0%} of {names[rare]!r}. "
            "Judge by AUC or balanced error, or move the threshold."
        )

    def _tables(self, threshold: float | None = None, positive: Any = None) -> tuple[Table, ...]:
        if self._classes is None:
            return ()
        names, counts, rates = self._classes.names, self.confusion(threshold, positive), self.rates(threshold, positive)

        def rows(frame: pd.DataFrame) -> list[tuple[Cell, ...]]:
            return [
                (name, *(number(own, whole=True) for own in row))
                for name, row in zip(names, frame.to_numpy(), strict=True)
            ]

        return (
            Table("Confusion", ("True class", *(f"predicted {name}" for name in names)), rows(counts), names_from=1),
            Table("Rates", ("Class", *map(str.capitalize, rates.columns)), rows(rates)),
        )

    def summary(self, threshold: float | None = None, positive: Any = None) -> Summary:
        """The metrics and, for classes, the confusion matrix and the rates at that threshold."""
        if threshold is not None or positive is not None:
            self._place(positive)
        facts: dict[str, Cell] = {"Response": self._response, "Rows": number(self._weights.sum().round(9), whole=True)}
        facts |= {heading(name): number(value) for name, value in self.metrics.items()} | {"Threshold": threshold}
        notes = [self._rarity_note("this model", threshold, positive)]
        notes += ["The threshold moves the tables. The figures above them are those of predict."] * (
            threshold is not None
        )
        return Summary("Assessment", facts, self._tables(threshold, positive), tuple(filter(None, notes)))

    def _roc_line(self, label: str, place: int) -> Line:
        _, false, found = roc_points(self._y == place, self._scores(place), self._weights)
        return Line(f"{label} ({np.trapezoid(found, false):.3f})", false, found)

    def _charts(self, title: str) -> Charts:
        if self._classes is None:
            fit, name = self._forecast.values, self._response
            both = (
                Points("", "predicted", name, fit, self._y, slope=1),
                Points("", "predicted", "residual", fit, self._y - fit, slope=0),
            )
            return Charts(title, both)
        names = self._classes.names
        places = (
            [1] if len(names) == 2 else [k for k in self._classes.display_order if (self._y == k).any()][:_MOST_CURVES]
        )
        charts = [roc_chart([self._roc_line(names[place], place) for place in places])]
        if self._forecast.has_probabilities:
            curves = [(names[place], self.calibration(self._classes.labels[place])) for place in places]
            lines = [Line(name, own["predicted"].to_numpy(), own["observed"].to_numpy(), True) for name, own in curves]
            charts.append(Lines("Calibration", "predicted probability", "observed share", lines))
        return Charts(title, tuple(charts))

    def plot(self) -> "Figure":
        """ROC and calibration curves, or the residuals."""
        from islay.plots import draw

        return draw(self._charts(self._response))


def roc_chart(lines: list[Line]) -> Lines:
    return Lines("ROC, with its area", "false positive rate", "true positive rate", lines)


def heading(name: str) -> str:
    return name.upper() if name in ("auc", "mse", "rmse", "mae") else name.capitalize().replace("_", " ")
