# Reference values for profile intervals, type II tests, VIFs and residuals.
# Usage: Rscript inference.R      (writes r_inference.json next to this script)
suppressMessages({library(MASS); library(car); library(mgcv); library(nnet); library(survey)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))
CLOSELY <- "control = glm.control(1e-14, 500)"
TOLERANCE <- tol(2e-6, 1e-8, limits = c(1e-5, 1e-6))
SPLINE <- "confint interpolates the profile by a spline, so the profile has small steps. Residuals are for the first eight rows."
tests <- function(a, statistic) { a <- a[rownames(a) != "Residuals", ]
  list(term = v(rownames(a)), df = v(a$Df), statistic = v(a[[statistic]]), p_value = v(a[[ncol(a)]])) }
by_row <- function(f) lapply(list(fitted = fitted(f), residual = residuals(f, "response"), pearson_residual = residuals(f, "pearson"),
  deviance_residual = residuals(f, "deviance"), standardised_residual = rstandard(f), studentised_residual = rstudent(f),
  leverage = hatvalues(f), cooks_distance = cooks.distance(f)), function(x) v(head(x, 8)))
gvif <- function(f) v(as.matrix(suppressMessages(vif(f)))[, 1])

# `formula` and `options` are what islay is given.
record <- function(name, data, formula, family, options) {
  f <- run(if (is.null(family)) sprintf("glm.nb(%s, %s, control = glm.control(1e-12, 500))", formula, basename(data))
    else sprintf("glm(%s, %s, %s, %s)", formula, family, basename(data), CLOSELY))
  has_scale <- summary(f)$dispersion != 1
  wald <- tests(Anova(f, test.statistic = "Wald"), "Chisq")
  if (has_scale) { wald$statistic <- wald$statistic / wald$df; wald$p_value <- v(pf(wald$statistic, wald$df, f$df.residual, lower.tail = FALSE)) }
  ratio <- if (has_scale) tests(Anova(f, test.statistic = "F"), 3) else tests(Anova(f), "LR Chisq")
  add(paste0("inference_glm_", name), data, "all", "car", TOLERANCE, SPLINE, list(formula = formula, options = options, wald = wald,
    ratio = ratio, gvif = gvif(f), rows = by_row(f), limits = mat(confint(profile(f, alpha = 0.01, maxsteps = 200, del = 0.05)))))
}
record("logit", "MASS/birthwt", "low ~ age + factor(race) * smoke + ht", "binomial", list(family = "binomial"))
record("probit", "datasets/esoph", "cbind(ncases, ncontrols) ~ alcgp + tobgp", "binomial('probit')", list(family = "binomial", link = "probit"))
record("offset", "MASS/Insurance", "Claims ~ factor(District) + Group + Age + offset(log(Holders))", "poisson", list(family = "poisson"))
record("quasi", "datasets/warpbreaks", "breaks ~ wool * tension", "quasipoisson", list(family = "quasipoisson"))
record("gamma", "datasets/mtcars", "mpg ~ wt * hp + factor(cyl)", "Gamma", list(family = "gamma"))
record("nb", "MASS/quine", "Days ~ Eth * Age + Sex", NULL, list(family = "negative_binomial"))

f <- run("lm(log(mpg) ~ wt * factor(cyl) * am + poly(hp, 2), mtcars, weights = qsec / mean(qsec))")
add("inference_linear", "datasets/mtcars", "all", "car", TOLERANCE, "",
  list(tests = tests(Anova(f), "F value"), gvif = gvif(f), rows = by_row(f), limits = mat(exp(confint(f, level = 0.9)))))
f <- run("glm(Days ~ Age * Lrn + Sex, gaussian, quine)")
add("inference_empty_cell", "MASS/quine", "all", "car", TOLERANCE, "No slow learner is in the last age group.", tests(Anova(f, test.statistic = "F"), 3))
f <- run("multinom(Sat ~ Infl * Cont + Type, housing, weights = Freq, reltol = 1e-15, maxit = 1000, trace = FALSE)")
add("inference_multinomial", "MASS/housing", "all", "car", tol(1e-4, 1e-8), "multinom's optimiser limits the agreement.", tests(Anova(f), "LR Chisq"))
f <- run("svyglm(medv ~ lstat * factor(chas) + nox, svydesign(~1, weights = ~dis, data = Boston))")
add("inference_sampling", "MASS/Boston", "all", "car", TOLERANCE, "", tests(Anova(f, test.statistic = "F"), "F"))
f <- run("gam(medv ~ s(lstat, bs = 'cr') + rm + factor(rad), data = Boston, method = 'REML')"); s <- summary(f)
add("inference_gam", "MASS/Boston", "all", "mgcv", tol(2e-4, 0), "", list(df = v(c(s$pTerms.table[, 1], s$s.table[, 2])),
  statistic = v(c(s$pTerms.table[, 2], s$s.table[, 3])), leverage = v(head(f$hat, 8)), cooks_distance = v(head(cooks.distance(f), 8))))

write_cases(file.path(here, "r_inference.json"))
