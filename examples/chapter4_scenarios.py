"""Section 4.5: six classifiers on the simulated scenarios of both editions. The draws are not the book's."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

import islay

METHODS = {
    "1-NN": islay.KNNClassifier(n_neighbors=1),
    "KNN, tuned": islay.KNNClassifier(n_neighbors="auto"),
    "LDA": islay.LDA(),
    "logistic": islay.LogisticRegression(),
    "naive Bayes": islay.NaiveBayes(),
    "QDA": islay.QDA(),
}


def two_clouds(generator, rows, correlations, heavy_tails=False):
    y = np.arange(rows) % 2
    first, second = generator.standard_t(3, (2, rows)) if heavy_tails else generator.normal(size=(2, rows))
    rho = np.take(correlations, y)
    return np.c_[first, rho * first + np.sqrt(1 - rho**2) * second] + 0.8 * y[:, None], y


def unequal_spreads(generator, rows):
    X, y = two_clouds(generator, rows, [0, 0])
    return X * np.array([[1, 1], [2, 0.5]])[y], y


def by_log_odds(generator, rows, log_odds):
    X = generator.normal(size=(rows, 2))
    return X, generator.random(rows) < expit(log_odds(*X.T))


# Each has a number of training rows, and a way to draw rows.
SCENARIOS = {
    "normal": (40, lambda generator, rows: two_clouds(generator, rows, [0, 0])),
    "correlated normal": (40, lambda generator, rows: two_clouds(generator, rows, [-0.5, -0.5])),
    "heavy-tailed": (100, lambda generator, rows: two_clouds(generator, rows, [0, 0], heavy_tails=True)),
    "opposite correlations": (100, lambda generator, rows: two_clouds(generator, rows, [0.5, -0.5])),
    "quadratic logit": (
        100,
        lambda generator, rows: by_log_odds(generator, rows, lambda a, b: a**2 - b**2 + 2 * a * b),
    ),
    "complicated": (
        200,
        lambda generator, rows: by_log_odds(generator, rows, lambda a, b: 4 * np.sin(3 * a) + 2 * np.cos(3 * b)),
    ),
    "unequal spreads, few rows": (12, unequal_spreads),
}


def errors_in(scenario, repeats):
    """For each method, its error on new rows after each of so many fits."""
    (rows, draw), generator = SCENARIOS[scenario], np.random.default_rng(0)
    errors = {name: [] for name in METHODS}
    for _ in range(repeats):
        train, test = draw(generator, rows), draw(generator, 1000)
        with warnings.catch_warnings(action="ignore", category=islay.SeparationWarning):
            for name, model in METHODS.items():
                errors[name].append(1 - model.fit(*train).score(*test))
    return errors


if __name__ == "__main__":
    errors = {scenario: pd.DataFrame(errors_in(scenario, repeats=40)) for scenario in SCENARIOS}
    mean_errors = pd.DataFrame({scenario: own.mean() for scenario, own in errors.items()})
    print(mean_errors.T.round(3).to_string())

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for index, (scenario, own) in enumerate(errors.items()):
        axes = figure.add_subplot(2, 4, index + 1, title=scenario, ylabel="test error")
        axes.boxplot(own)
        axes.set_xticklabels(own.columns, rotation=45, ha="right", rotation_mode="anchor")
    figure.savefig("scenarios.png", dpi=80)
