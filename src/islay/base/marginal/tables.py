"""The tables of means, contrasts and effects: their errors, their columns and their figure."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from islay.data.columns import level_text
from islay.docstrings import fill_docstring
from islay.glm.predictor import standard_errors
from islay.reporting.estimates import EstimatePlot
from islay.reporting.frames import NOTES_ATTR, ReportFrame
from islay.reporting.labels import LABELS_ATTR, scale_of_estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from islay.base.likelihood import LikelihoodModel

_CAPTION_ATTR = "islay_caption"
_LABEL_COLUMNS = ("class", "term", "contrast")  # these come before the user's own columns


class Caption(NamedTuple):
    """What a table's numbers are. The columns `rows` and `series` label them, and `null` stands for no effect."""

    title: str
    scale: str
    note: str
    rows: Sequence[str]
    series: Sequence[str]
    null: float | None = None


class EstimateFrame(ReportFrame):
    """A table of estimates with their intervals, which can draw itself."""

    @property
    def caption(self) -> Caption:
        return Caption(**self.attrs[_CAPTION_ATTR])

    @fill_docstring()
    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw each estimate as a dot, and its interval as a line.

        Parameters
        ----------
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            A row for each level, contrast or predictor, and a colour for each level of `by`.
        """
        from islay.plots import draw

        title, scale, note, rows, series, null = self.caption

        def joined(names: Sequence[str], separator: str) -> list[str]:
            cells = self[list(names)].to_numpy(object)
            return [separator.join(filter(None, map(level_text, row))) for row in cells]

        numbers = self[["estimate", "lower", "upper"]].to_numpy(float)
        labels = joined(rows, ": "), joined(series, ", ")
        return draw(EstimatePlot(title, scale, note, ", ".join(series), *labels, numbers, null), ax)


def estimate_frame(
    model: "LikelihoodModel", level: float, keys: Mapping[str, Any], columns: Mapping[str, Any], caption: Caption
) -> EstimateFrame:
    """Join the user's own columns, `keys`, to the table's. One whose name is taken gets the ending _level."""
    names = {name: f"{name}_level" if name in columns else name for name in keys}
    labels = {name: values for name, values in columns.items() if name in _LABEL_COLUMNS}
    frame = EstimateFrame(labels | {names[name]: values for name, values in keys.items()} | dict(columns))
    frame.attrs[LABELS_ATTR] = model._coefficients.labels(level) | {new: old for old, new in names.items()}
    frame.attrs[_CAPTION_ATTR] = caption._asdict() | {
        "note": f"{caption.note} The intervals are at {100 * level:.6g}%.".strip(),
        "rows": [names.get(name, name) if caption.null is None else name for name in caption.rows],
        "series": [*(names[name] for name in caption.series), *({"class"} & columns.keys())],
    }
    frame.attrs[NOTES_ATTR] = [
        f"Estimates: {caption.scale}. {frame.caption.note}",
        *filter(None, [model._overdispersion]),
    ]
    return frame


def errors_and_status(model: "LikelihoodModel", gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the delta method's errors for rows of gradients in the flattened theta, and why any has no estimate."""
    predictor, reference = model._predictor, model._reference
    null_space = np.kron(np.eye(len(predictor.theta)), predictor.null_space)
    errors = standard_errors(gradients, predictor.covariance_factor, predictor.separation_directions)
    status = np.select([changes_along(gradients, null_space), np.isinf(errors)], ["aliased", "separated"], "")
    return np.where((status == "") & reference.can_test, errors, np.nan) * reference.scale, status


def changes_along(gradients: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return for each row whether some column of `directions` changes it by more than rounding."""
    return np.isinf(standard_errors(gradients, np.ones((len(directions), 1)), directions))


def class_column(model: "LikelihoodModel", indices: np.ndarray) -> dict[str, np.ndarray]:
    """Name classes by their indices in the model's order, if there are more than two."""
    classes = model._fitted.design.response.classes
    return {"class": np.array(classes.as_modelled.names)[indices]} if classes and len(classes) > 2 else {}


def df_column(model: "LikelihoodModel") -> dict[str, float]:
    return {} if (df := model._reference.df) is None else {"df": df}


def scale_text(model: "LikelihoodModel", link: str) -> str:
    """Say in words what the mean is after a link."""
    response = model._fitted.design.response
    facts: dict[str, Any] = {"link": link, "response": response.name}
    if (classes := response.classes or response.outcomes) is not None:
        baseline, modelled, *others = classes.as_modelled.names
        facts |= {"baseline_class": baseline, "modelled_class": "each class" if others else modelled}
    elif response.is_binomial:
        facts["modelled_class"] = "success"
    return scale_of_estimates(facts)


def contrast_label(left: Any, sign: str, right: Any) -> str:
    """Name a comparison. A level is put in parentheses if it has a sign that could be read as the contrast's."""
    texts = map(level_text, (left, right))
    return f" {sign} ".join(f"({text})" if {"-", "/"} & set(text) else text for text in texts)
