"""Permutation importance and partial dependence, for every model.

Both ask what a model predicts once a column of the table is replaced. `variations` answers that for any model, and
`additive` and the trees answer it more quickly. `importance` and `partial` reduce the answers to tables, `bands` has
the delta method, `figures` describes the plots, and `methods` holds what users call.
"""
