# Reference values for checking a fit: distribution functions, concurvity, tests of linearity, derivatives and bands.
# Usage: Rscript gam_checks.R      (writes r_gam_checks.json next to this script)
suppressMessages({library(MASS); library(mgcv); library(statmod); library(tweedie)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))

fit <- function(arguments) run(sprintf("gam(%s, method = 'REML', control = list(newton = list(conv.tol = 1e-9)))", arguments))
births <- transform(birthwt, race = factor(race), smokes = factor(smoke))

## ---- Quantile residuals ------------------------------------------------------------------------
quantiles <- function(name, data, arguments, cdf, step = function(f) 0) {
  f <- run(sprintf("glm(%s, epsilon = 1e-13, maxit = 100)", arguments))
  scale <- sum(residuals(f, "pearson")^2) / f$df.residual
  add(paste0("quantile_", name), data, "all", "stats", tol(0, 1e-6),
    "P(Y < y) and P(Y <= y) under each row's fitted distribution, with Pearson's dispersion, for the first 25 rows.",
    list(below = v(head(cdf(f$y - step(f), f, scale), 25)), up_to = v(head(cdf(f$y, f, scale), 25))))
}
quantiles("gaussian", "MASS/birthwt", "bwt ~ lwt, gaussian(log), birthwt", function(y, f, s) pnorm(y, fitted(f), sqrt(s)))
quantiles("gamma", "MASS/birthwt", "bwt ~ lwt, Gamma(log), birthwt, weights = age / 7",
  function(y, f, s) pgamma(y / fitted(f), f$prior.weights / s, f$prior.weights / s))
quantiles("inverse_gaussian", "MASS/birthwt", "bwt ~ lwt, inverse.gaussian(log), birthwt", function(y, f, s) pinvgauss(y, fitted(f), dispersion = s))
quantiles("poisson", "MASS/quine", "Days ~ Age + Eth, poisson, quine", function(y, f, s) ppois(y, fitted(f)), function(f) 1)
quantiles("negative_binomial", "MASS/quine", "Days ~ Age + Eth, negative.binomial(1.3), quine", function(y, f, s) pnbinom(y, 1.3, mu = fitted(f)), function(f) 1)
quantiles("tweedie", "MASS/birthwt", "ftv ~ age, statmod::tweedie(1.4, 0), birthwt",
  function(y, f, s) (y >= 0) * ptweedie(pmax(y, 0), power = 1.4, mu = fitted(f), phi = s), function(f) f$y == 0)
quantiles("logistic", "MASS/birthwt", "smoke ~ lwt, binomial, birthwt", function(y, f, s) pbinom(y, 1, fitted(f)), function(f) 1)
quantiles("trials", "MASS/menarche", "cbind(Menarche, Total - Menarche) ~ Age, binomial(probit), menarche",
  function(y, f, s) pbinom(round(y * f$prior.weights), f$prior.weights, fitted(f)), function(f) 1 / f$prior.weights)

## ---- Concurvity --------------------------------------------------------------------------------
shared <- function(name, data, arguments) {
  f <- fit(arguments)
  add(paste0("concurvity_", name), data, "all", "mgcv", tol(0, 1e-6, observed = c(0, 1e-3)),
    "For the smooths alone. In a pairwise matrix, a row is the term that is measured and a column is the other.",
    list(full = apply(concurvity(f)[, -1], 1, v, simplify = FALSE), pairwise = lapply(concurvity(f, FALSE), function(m) mat(t(m[-1, -1])))))
}
shared("curves", "MASS/Boston", "medv ~ s(lstat, bs = 'cr') + s(rm, bs = 'cr') + s(nox, bs = 'cc', k = 7) + dis + factor(rad), data = Boston")
shared("surface", "MASS/Boston", "rad ~ te(lstat, rm) + s(dis, bs = 'cr'), poisson, Boston")
shared("by", "MASS/birthwt", "bwt ~ smokes + s(age, bs = 'cr', k = 5, by = smokes) + s(lwt, bs = 'cr'), data = births")
shared("kinds", "MASS/Boston", "medv ~ s(lstat, bs = 'ps') + s(rm, bs = 'cr') + ti(lstat, rm, k = 4) + s(dis, bs = 'cr', by = nox, k = 5), data = Boston")

## ---- Tests of linearity ------------------------------------------------------------------------
# A smooth with its null space taken out, which the formula then gives as parametric terms. That is the same model,
# and summary tests the smooth as a random effect. For thin plate splines, m = c(2, 0) does this.
smooth.construct.bend.smooth.spec <- function(object, data, knots) {
  class(object) <- "cr.smooth.spec"
  object <- smooth.construct(object, data, knots)
  vectors <- eigen(object$S[[1]], symmetric = TRUE)$vectors[, 1:object$rank]
  object$X <- object$X %*% vectors
  object$S[[1]] <- diag(diag(t(vectors) %*% object$S[[1]] %*% vectors))
  object$df <- object$rank; object$null.space.dim <- 0; object$C <- matrix(0, 0, object$rank)
  object
}
bends <- function(name, data, arguments) {
  tests <- summary(fit(arguments))$s.table
  tests <- tests[rownames(tests) != "s(race)", , drop = FALSE]
  add(paste0("linearity_", name), data, "all", "mgcv", tol(1e-2, 1e-4, edf = c(0, 3e-3)), "", list(edf = v(tests[, 1]), p_value = v(tests[, 4])))
}
bends("gaussian", "MASS/birthwt", "bwt ~ age + lwt + smoke + s(age, bs = 'bend') + s(lwt, bs = 'bend'), data = birthwt")
bends("binomial", "MASS/birthwt", "low ~ age + lwt + s(age, bs = 'bend') + s(lwt, bs = 'bend'), binomial, birthwt")
bends("poisson", "MASS/birthwt", "ftv ~ age + bwt + s(age, bs = 'bend') + s(bwt, bs = 'bend'), poisson, birthwt")
bends("cyclic", "MASS/birthwt", "bwt ~ s(lwt, bs = 'cc', k = 6), data = birthwt")
bends("thin_plate", "MASS/birthwt", "bwt ~ age + lwt + s(age, m = c(2, 0)) + s(lwt, m = c(2, 0)), data = birthwt")
bends("plane", "MASS/birthwt", "bwt ~ age + lwt + s(age, lwt, k = 12, m = c(2, 0)), data = birthwt")
bends("random", "MASS/birthwt", "bwt ~ age + s(age, bs = 'bend') + s(race, bs = 're'), data = births")

## ---- Derivatives, differences and simultaneous bands -------------------------------------------
along <- function(name, data, f, weights) {
  set.seed(1)
  errors <- sqrt(rowSums((weights %*% vcov(f)) * weights))
  draws <- abs(weights %*% t(rmvn(1e5, coef(f) * 0, vcov(f)))) / errors
  spread <- if (f$scale.estimated) sqrt(rchisq(1e5, f$df.residual) / f$df.residual) else 1
  shown <- seq(1, 100, 11)
  add(paste0("curve_", name), data, "all", "mgcv", tol(2e-3, 1e-5),
    "From the lpmatrix at 100 even points over the range, of which every 11th is kept. The critical value is the 95% quantile of the largest |t| in 100,000 posterior draws.",
    list(estimate = v((weights %*% coef(f))[shown]), std_error = v(errors[shown]), critical_value = unname(quantile(apply(draws, 2, max) / spread, 0.95))))
}
rows <- function(f, ...) predict(f, data.frame(...), "lpmatrix")
span <- function(x) seq(min(x), max(x), length = 100)
f <- fit("accel ~ s(times, bs = 'cr', k = 15), data = mcycle"); x <- span(mcycle$times)
along("slope", "MASS/mcycle", f, (rows(f, times = x + 1e-5) - rows(f, times = x - 1e-5)) / 2e-5)
f <- fit("medv ~ te(lstat, rm), Gamma(log), Boston"); x <- span(Boston$lstat)
along("surface", "MASS/Boston", f, (rows(f, lstat = x + 1e-5, rm = 6) - rows(f, lstat = x - 1e-5, rm = 6)) / 2e-5)
f <- fit("rad ~ factor(chas) + s(lstat, bs = 'cr', k = 6, by = factor(chas)) + rm, poisson, Boston"); x <- span(Boston$lstat)
weights <- rows(f, lstat = x, chas = 0, rm = 6) - rows(f, lstat = x, chas = 1, rm = 6); made <- calls
along("difference", "MASS/Boston", f, weights)
weights[, 1:3] <- 0; calls <- made
along("centred_difference", "MASS/Boston", f, weights)
f <- fit("medv ~ s(lstat, by = rm) + s(roads, bs = 're'), data = transform(Boston, roads = factor(rad))")
along("multiplier", "MASS/Boston", f, (rows(f, lstat = x + 1e-5, rm = 1, roads = "1") - rows(f, lstat = x - 1e-5, rm = 1, roads = "1")) / 2e-5)

write_cases(file.path(here, "r_gam_checks.json"))
