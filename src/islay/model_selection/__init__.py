"""Cross-validation, tuning, comparison and assessment (sections 4.5 and 5.1).

`cross_validate`, `tune` and `compare` each start by building an `Experiment`: the `Dataset`, read once, its `Folds` and
a `Metric`. Each model is wrapped in a `Learner`, which fits to a fold's training rows and returns `Predictions` for its
test rows. A `Scorer` turns the folds' predictions into an error and its standard error.

- learners/ has one interface to islay's estimators, to scikit-learn's and to the baseline.
- evaluation/ has the scorer and the thresholds, which know only arrays.
- search/ has the grid search and `tune`.
- compare/ has nested cross-validation under a time limit, the ranking and the report.
"""
