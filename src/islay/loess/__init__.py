"""Local regression (ISL section 7.6), as R's loess computes it.

A polynomial is fitted by weighted least squares around a point (`local`). Doing so around every row would take time in
proportion to the square of their number. So by default it is done only at the vertices of a k-d tree (`tree`), between
which the values and slopes are interpolated. `fitting` runs the robust iterations and returns the `surface`, which
predicts and gives standard errors, and `statistics` has the residual degrees of freedom.

Arrays of points have a row for each predictor and a column for each point. The first `n_dims` rows are the numeric
predictors, in which distance is measured. Any further rows are dummies, which only shift the local polynomial.

Cleveland and Grosse (1991), "Computational methods for local regression", Statistics and Computing 1, has the method.
"""
