"""Linear and quadratic discriminant analysis (ISL section 4.4).

A fit gathers each class's mean and scatter in a pass over the rows (`moments`), and turns the scatters into covariances
(`covariance`). The result is a normal distribution for each class, which scores new rows (`gaussians`).

`naive_bayes` takes the predictors to be independent within each class instead.
"""
