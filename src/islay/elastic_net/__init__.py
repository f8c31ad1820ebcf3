"""The lasso, ridge regression and the elastic net (section 6.2).

`fitting` leads from the training rows to a record. `setup` standardises the columns and chooses a solver, `path`
follows the solutions as the penalty falls, and `solver` finds each of them.
"""
