# Prints the coefficients of src/islay/loess/statistics.py, by fitting its formula to the deltas that R's loess reports.
# Usage: Rscript loess_deltas.R
set.seed(1)
n <- 200
observed <- do.call(rbind, lapply(0:7, function(case) {
  degree <- case %/% 4 + 1; d <- case %% 4 + 1; k <- choose(d + degree, d)
  X <- matrix(runif(n * d), n); y <- rnorm(n)
  do.call(rbind, lapply(exp(seq(log((k + 3) / n), log(8), length.out = 80)), function(span) {
    f <- suppressWarnings(loess(y ~ X, span = span, degree = degree, surface = "direct"))
    z <- (sqrt(k / f$trace.hat) - sqrt(k / n)) / (1 - sqrt(k / n))
    data.frame(row = 2 * case + 1:2, z, exponent = log((n - c(f$one.delta, f$two.delta)) / f$trace.hat))
  }))
}))
observed <- transform(subset(observed, z > 0 & z < 1), row = factor(row))
chebyshev <- cos(outer(acos(2 * observed$z - 1), 1:14))
fit <- lm(log(exponent) ~ 0 + row + row:log(z) + row:log(1 - z) + chebyshev, observed, weights = exponent^2)
powers <- matrix(coef(fit)[!grepl("chebyshev", names(coef(fit)))], 16)
cat(apply(matrix(sprintf("%.5f", t(powers)), 6), 2, function(six) sprintf("    [%s],\n", toString(six))), sep = "")
cat(toString(sprintf("%.5f", coef(fit)[grepl("chebyshev", names(coef(fit)))])), "\n")
cat("The largest error in the exponent is", max(abs(exp(fitted(fit)) - observed$exponent)), "\n")
