"""Gradient boosting, after Friedman (2001), "Greedy function approximation: a gradient boosting machine".

The Python modules, from the outside in:

- `estimators` and `base` have the public classes, `report` their summary, and `ensemble` the fitted model.
- `samples`, `offsets` and `constraints` read what boosting takes beyond other trees.
- `planning` turns the options into a kind of fit, with the candidates of `settings` and the rows of `holdouts`.
- `fitting` makes that fit. `validation` chooses the rounds and a candidate, and `losses` evaluates the losses.
- `run` grows one model by its `options`. `booster` calls the compiled code on a team of threads, with the arrays that
  `preparation` lays out.

The compiled modules:

- `state_loops` describes those arrays, which all the others share.
- `boost_loops` is the algorithm, as the leading thread runs it.
- `task_loops` and `barrier_loops` share each of its steps among the threads.
- `shard_loops`, `histogram_loops`, `split_loops`, `leaf_loops`, `loss_loops` and `quantile_loops` do the steps' work.
"""
