# Reference values for subset selection, principal components regression and partial least squares.
# Usage: Rscript selection.R      (writes r_selection.json next to this script)
#
# Incomplete rows are left out, and row i of the rest, counted from 0, is in fold i mod 5.
suppressMessages({library(ISLR); library(MASS); library(leaps); library(pls)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
folds_of <- function(d) (seq_len(nrow(d)) - 1) %% 5

# The coefficients of each size from 1, with 0 for the columns that are left out.
coefficient_path <- function(f, X) t(vapply(seq_len(ncol(X) - 1), function(size) {
  b <- coef(f, size); replace(setNames(numeric(ncol(X)), colnames(X)), names(b), b)
}, numeric(ncol(X))))

subsets <- function(data, formula, method, weights = "NULL") {
  d <<- na.omit(get(basename(data)))
  search <- sprintf("regsubsets(%s, d, weights = %s, nvmax = 99, method = '%s')", formula, weights, method)
  f <- run(search); s <- summary(f)
  X <- model.matrix(as.formula(formula), d); y <- model.response(model.frame(as.formula(formula), d))
  w <- if (weights == "NULL") rep(1, nrow(d)) else eval(parse(text = weights))
  squares <- 0
  for (k in 0:4) {
    out <- folds_of(d) == k
    g <- eval(parse(text = search), list(d = d[!out, ]))
    squares <- squares + colSums(w[out] * (y[out] - X[out, ] %*% t(coefficient_path(g, X)))^2)
  }
  add(paste("subset", basename(data), method, sep = "_"), data, "complete", "leaps", tol(1e-7, 1e-9),
    "Each vector starts at size 1. The errors are weighted means, and the search is repeated without each fold.",
    list(formula = formula, method = sub("exhaustive", "best", method), weights = if (weights == "NULL") NA else substring(weights, 3),
      names = v(colnames(X)), coef = mat(coefficient_path(f, X)), r_squared = v(s$rsq), adjusted_r_squared = v(s$adjr2),
      cp = v(s$cp), bic = v(s$bic), cv_error = v(squares / sum(w))))
}
for (method in c("exhaustive", "forward", "backward")) {
  subsets("ISLR/Hitters", "Salary ~ .", method)
  subsets("MASS/UScrime", "y ~ .", method)
  subsets("datasets/longley", "Employed ~ .", method)
  subsets("MASS/Boston", "medv ~ crim + zn + indus + chas + nox + rm + age + rad + tax + ptratio + lstat", method, "d$dis")
}

components <- function(data, formula, fitter, scale = TRUE, count = 6, rows = "complete") {
  d <<- na.omit(get(basename(data)))
  if (rows != "complete") d <<- head(d, as.integer(rows))
  held_out <<- split(seq_len(nrow(d)), folds_of(d))
  f <- run(sprintf("%s(%s, %d, data = d, scale = %s, validation = 'CV', segments = held_out)", fitter, formula, count, scale))
  b <- coef(f, seq_len(count))[, 1, ] / (if (scale) f$scale else 1)
  add(paste("components", basename(data), fitter, scale, rows, sep = "_"), data, rows, "pls", tol(1e-7, 1e-9),
    "Each vector starts at 1 component. coef is in the columns' own units. A principal component's sign is arbitrary.",
    list(formula = formula, model = fitter, standardize = scale, rows = nrow(d), names = v(rownames(b)), coef = mat(t(b)),
      x_shares = v(explvar(f) / 100), r_squared = v(R2(f, "train", intercept = FALSE)$val),
      cv_error = v(MSEP(f, "CV", intercept = FALSE)$val), fitted = v(head(fitted(f)[, 1, count], 5)),
      scores = mat(head(scores(f), 5)), loadings = mat(loadings(f))))
}
for (fitter in c("pcr", "plsr")) {
  components("ISLR/Hitters", "Salary ~ .", fitter, count = 19)
  components("ISLR/College", "Apps ~ .", fitter)
  components("datasets/mtcars", "mpg ~ .", fitter, scale = FALSE)
  components("MASS/UScrime", "y ~ .", fitter, rows = "12")  # more columns than rows
}

write_cases(file.path(here, "r_selection.json"))
