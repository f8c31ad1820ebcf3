"""Naive Bayes (ISL section 4.4.4), which takes the predictors to be independent within each class.

One pass over the rows gathers each number's moments and each factor's counts, class by class (`fitting`). Kernel
densities need a second pass, which bins the numbers (`kernel_density`). The result scores new rows (`distributions`).
"""
