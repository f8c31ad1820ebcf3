"""The words that people see for the keys of facts, tables and columns."""

from collections.abc import Mapping

from islay.reporting.text import Cell

LABELS_ATTR = "islay_labels"
"""The entry of a DataFrame's `attrs` that holds its columns' labels, such as "t value" for `statistic`."""

_SHARED_LABELS = {
    "aic": "AIC",
    "auc": "AUC",
    "bic": "BIC",
    "chi_squared": "Chi-squared",
    "df": "df",
    "df_residual": "Residual df",
    "edf": "edf",
    "f": "F",
    "max_df": "Max. df",
    "mse": "MSE",
    "p_value": "p-value",
    "ref_df": "Ref. df",
    "rss": "RSS",
    "std_error": "Std. error",
    "sum_sq": "Sum of squares",
}


def label_of(key: str, labels: Mapping[str, str]) -> str:
    """Return the label that `labels` gives a key, or else the shared one, or else the key written as words."""
    words = key.replace("_", " ")
    return labels.get(key) or _SHARED_LABELS.get(key) or words[:1].upper() + words[1:]


def interval_labels(level: float) -> dict[str, str]:
    """Return the headings of an interval's limits, such as 2.5% and 97.5%."""
    return {"lower": f"{50 * (1 - level):.6g}%", "upper": f"{50 * (1 + level):.6g}%"}


def scale_of_estimates(facts: Mapping[str, Cell]) -> str:
    """Say in words what the linear predictor is, for a summary that has a `link` among its facts."""
    link, modelled, baseline = facts["link"], facts.get("modelled_class"), facts.get("baseline_class")
    if link == "logit" and baseline is not None:
        return f"log odds of {'each class' if modelled is None else modelled} against {baseline}"
    mean = f"mean of {facts.get('response') or 'the response'}" if modelled is None else f"probability of {modelled}"
    return {"identity": mean, "logit": "log odds"}.get(str(link), f"{link} of the {mean}")
