# Reference values for generalized linear models: every family and link, offsets, weights and grouped binomial data.
# Usage: Rscript glm.R      (writes r_glm.json next to this script)
suppressMessages({library(MASS); library(mgcv); library(statmod); library(survey); library(tweedie)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))
CLOSELY <- "control = glm.control(1e-15, 500)"
TOLERANCE <- tol(2e-6, 1e-9, p = c(1e-4, 1e-12))
FAMILIES <- c(gaussian = "gaussian", binomial = "binomial", quasibinomial = "quasibinomial", poisson = "poisson",
  quasipoisson = "quasipoisson", gamma = "Gamma", inverse_gaussian = "inverse.gaussian")

# `formula`, `options` and `weights` are what islay is given. Predictions are for the first five rows.
record <- function(name, data, f, formula, options, weights = NULL, dispersion = NULL, more = list(), tolerance = TOLERANCE, pkg = "stats") {
  s <- if (is.null(dispersion)) summary(f) else summary.glm(f, dispersion = dispersion)
  p <- predict.glm(f, se.fit = TRUE, dispersion = dispersion)
  found <- list(coef = v(coef(s)[, 1]), se = v(coef(s)[, 2]), p = v(coef(s)[, 4]), deviance = deviance(f),
    null_deviance = f$null.deviance, df = f$df.residual, dispersion = s$dispersion, aic = AIC(f),
    mean = v(head(fitted(f), 5)), link_se = v(head(p$se.fit, 5)), leverage = v(head(hatvalues(f), 5)),
    residual = v(head(residuals(f, "deviance"), 5)))
  add(paste0("family_", name), data, "all", pkg, tolerance, "",
    list(formula = formula, options = options, weights = if (is.null(weights)) NA else weights, found = modifyList(found, more)))
}
plain <- function(name, data, formula, family, link = NULL, weights = NULL, start = "NULL") {
  call <- sprintf("glm(%s, %s(%s), %s, weights = %s, start = %s, %s)", formula, FAMILIES[[family]],
    if (is.null(link)) "" else sprintf("make.link('%s')", link), basename(data), if (is.null(weights)) "NULL" else weights, start, CLOSELY)
  record(name, data, run(call), formula, c(list(family = family), if (!is.null(link)) list(link = link)), weights)
}

for (family in c("gaussian", "gamma", "inverse_gaussian")) {
  plain(family, "datasets/mtcars", "mpg ~ wt + hp", family, start = if (family == "inverse_gaussian") "c(1 / 400, 0, 0)" else "NULL")
  for (link in c("identity", "log", "inverse", "sqrt", "1/mu^2")) plain(paste(family, link), "datasets/mtcars", "mpg ~ wt + hp", family, link,
    start = sprintf("c(make.link('%s')$linkfun(20), 0, 0)", link))
}
for (family in c("poisson", "quasipoisson")) for (link in c("log", "identity", "sqrt", "inverse"))
  plain(paste(family, link), "datasets/warpbreaks", "breaks ~ wool + tension", family, link)
for (family in c("binomial", "quasibinomial")) for (link in c("logit", "probit", "cloglog", "cauchit"))
  plain(paste(family, link), "MASS/menarche", "cbind(Menarche, Total - Menarche) ~ Age", family, link)
plain("binomial log", "MASS/birthwt", "low ~ smoke + ui", "binomial", "log", start = "c(-1, 0, 0)")
plain("binomial identity", "MASS/birthwt", "low ~ smoke + ui", "binomial", "identity")
plain("binomial labels", "MASS/Pima.tr", "type ~ glu + bmi", "binomial", "probit")
plain("binomial logical", "MASS/Boston", "I(medv > 25) ~ lstat + rm", "binomial")
plain("binomial proportion", "MASS/menarche", "I(Menarche / Total) ~ Age", "binomial", weights = "Total")
plain("binomial offset", "MASS/snails", "cbind(Deaths, N - Deaths) ~ Species + Temp + offset(log(Exposure))", "binomial", "cloglog")
plain("poisson offset", "MASS/Insurance", "Claims ~ factor(District) + Group + Age + offset(log(Holders))", "poisson")
plain("poisson offset alone", "MASS/Insurance", "Claims ~ offset(log(Holders))", "poisson")
plain("poisson no intercept", "MASS/Insurance", "Claims ~ 0 + Age + offset(log(Holders))", "poisson")
plain("gamma no intercept", "datasets/warpbreaks", "breaks ~ 0 + tension", "gamma", "log")

# glm.nb's own SE.theta is taken one step short of a loose tolerance, so theta.ml is run again to convergence.
for (link in c("log", "sqrt", "identity")) {
  f <- run(sprintf("glm.nb(Days ~ Eth + Age, quine, link = %s, start = c(make.link('%s')$linkfun(16), 0, 0, 0, 0), control = glm.control(1e-13, 200))", link, link))
  record(paste("negative_binomial", link), "MASS/quine", f, "Days ~ Eth + Age", list(family = "negative_binomial", link = link),
    dispersion = 1, more = list(theta = f$theta, theta_se = attr(theta.ml(f$y, fitted(f), limit = 100, eps = 1e-12), "SE")), pkg = "MASS")
}
f <- run(sprintf("glm(Days ~ Eth + Age, negative.binomial(2), quine, %s)", CLOSELY))
record("negative_binomial given", "MASS/quine", f, "Days ~ Eth + Age", list(family = "negative_binomial", theta = 2), dispersion = 1, pkg = "MASS")
f <- run(sprintf("glm(Days ~ Eth + Age, statmod::tweedie(1.4, 0), quine, %s)", CLOSELY))
record("tweedie given", "MASS/quine", f, "Days ~ Eth + Age", list(family = "tweedie", power = 1.4), pkg = "statmod")

profile <- run("function(p) { f <- glm(Days ~ Eth + Age, statmod::tweedie(p, 0), quine, control = glm.control(1e-14, 100));
  optimize(function(phi) sum(log(dtweedie.series(f$y, power = p, mu = fitted(f), phi = phi))), c(0.1, 20), maximum = TRUE, tol = 1e-9)$objective }")
best <- run("optimize(profile, c(1.2, 1.9), maximum = TRUE, tol = 1e-8)")
add("power_quine", "MASS/quine", "all", "tweedie", tol(2e-6, 0), "The AIC counts five coefficients, the scale and the power.",
  list(power = best$maximum, aic = 14 - 2 * best$objective))

a <- run("anova(glm.nb(Days ~ Eth, quine), glm.nb(Days ~ Eth + Age, quine))")
b <- run(sprintf("anova(glm(Days ~ Eth, quasipoisson, quine), glm(Days ~ Eth + Age, quasipoisson, quine, %s), test = 'F')", CLOSELY))
add("anova_quine", "MASS/quine", "all", "MASS", tol(1e-6, 0), "", list(ratio = a$`LR stat.`[2], f = b$F[2], f_p = b$`Pr(>F)`[2]))

f <- run(sprintf("glm(medv ~ lstat + nox, Gamma(log), Boston, weights = 1 / dis, %s)", CLOSELY))
add("precision_glm_gamma", "MASS/Boston", "all", "stats", TOLERANCE, "", list(coef = v(coef(f)), se = v(sqrt(diag(vcov(f))))))

for (case in list(c("binomial", "binomial(probit)"), c("quasibinomial", "quasibinomial(probit)"))) {
  f <- run(sprintf("gam(cbind(Menarche, Total - Menarche) ~ s(Age, bs = 'cr'), %s, menarche, method = 'REML')", case[2]))
  add(paste0("additive_", case[1]), "MASS/menarche", "all", "mgcv", tol(2e-3, 1e-6), "",
    list(mean = v(fitted(f)), deviance = deviance(f), df = f$df.residual, scale = f$sig2))
}
f <- run("gam(stations ~ s(mag, bs = 'cr'), negbin(10), quakes, method = 'REML')")
add("additive_negative_binomial", "datasets/quakes", "all", "mgcv", tol(2e-3, 1e-6), "",
  list(mean = v(head(fitted(f), 25)), deviance = deviance(f), df = f$df.residual, scale = 1))

write_cases(file.path(here, "r_glm.json"))
