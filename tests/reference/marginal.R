# Reference values for adjusted means and contrasts, from emmeans, and for average marginal effects, from a numerical
# delta method.
# Usage: Rscript marginal.R      (writes r_marginal.json next to this script)
suppressMessages({library(MASS); library(mgcv); library(splines); library(nnet); library(emmeans)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))
emm_options(msg.interaction = FALSE)
# R's qtukey has four decimals, and its ptukey about eight.
TOLERANCE <- tol(2e-6, 1e-9, p_value = c(1e-4, 1e-7), tukey_lower = c(1e-4, 1e-4), tukey_upper = c(1e-4, 1e-4))
SMOOTH_TOLERANCE <- tol(2e-3, 1e-4, p_value = c(2e-2, 1e-6))

fit <- function(data, formula, family, weights = NULL) {
  w <- if (is.null(weights)) "NULL" else weights
  run(if (grepl("\\bs\\(", formula)) sprintf("f <- gam(%s, %s, %s, method = 'REML')", formula, family, basename(data))
    else if (family == "gaussian") sprintf("f <- lm(%s, %s, weights = %s)", formula, basename(data), w)
    else sprintf("f <- glm(%s, %s, %s, weights = %s, control = glm.control(1e-14, 100))", formula, family, basename(data), w))
}
tolerance_of <- function(f) if (inherits(f, "gam")) SMOOTH_TOLERANCE else TOLERANCE
column <- function(table, pattern) v(table[[grep(pattern, names(table))[1]]])

# `options` are what both islay and emmeans are given.
means <- function(name, data, formula, family, factor, options = list(), weights = NULL, reference = NULL, adjust = "tukey") {
  f <- fit(data, formula, family, weights)
  e <- do.call(emmeans, c(list(f, factor, type = "response", nesting = NULL, params = "sum"), options))
  m <- summary(e)
  k <- summary(if (is.null(reference)) pairs(e) else contrast(e, "trt.vs.ctrl", ref = reference), infer = TRUE, adjust = adjust)
  limits <- setNames(list(column(k, "LCL|lower"), column(k, "UCL|upper")), paste0(if (adjust == "tukey") "tukey_", c("lower", "upper")))
  add(paste0("means_", name), data, "all", "emmeans", tolerance_of(f), "", list(formula = formula, family = family,
    weights = if (is.null(weights)) NA else weights, factor = factor, options = options, adjust = adjust,
    reference = if (is.null(reference)) NA else reference, levels = v(as.character(m[[factor]])),
    means = list(estimate = v(m[[attr(m, "estName")]]), std_error = v(m$SE), lower = column(m, "LCL|lower"), upper = column(m, "UCL|upper")),
    contrasts = c(list(estimate = v(k[[attr(k, "estName")]]), std_error = v(k$SE), statistic = column(k, "^[tz].ratio"), p_value = v(k$p.value)), limits)))
}
means("two_way", "datasets/warpbreaks", "breaks ~ wool * tension", "gaussian", "tension")
means("by", "datasets/warpbreaks", "breaks ~ wool * C(tension, sum)", "poisson", "tension", list(by = "wool"))
means("inverse", "datasets/warpbreaks", "breaks ~ wool + tension", "Gamma", "tension", adjust = "bonferroni")
means("covariates", "datasets/mtcars", "mpg ~ factor(cyl) * log(wt) + am + poly(hp, 2)", "gaussian", "cyl")
means("precisions", "datasets/mtcars", "mpg ~ factor(cyl) + factor(gear) + wt", "gaussian", "cyl", list(weights = "proportional"), "drat")
means("empty_cell", "datasets/mtcars", "mpg ~ factor(cyl) * factor(gear)", "gaussian", "cyl", list(by = "gear"))
means("empty_cells", "MASS/Cars93", "Price ~ Type * Origin", "gaussian", "Type")
means("nested", "MASS/Cars93", "Price ~ Manufacturer + Origin", "gaussian", "Manufacturer",
  list(at = list(Manufacturer = c("Audi", "Buick", "Dodge", "Ford", "Honda", "Mazda"))))
means("offset", "MASS/Insurance", "Claims ~ Group + Age + offset(log(Holders))", "poisson", "Age", reference = "<25", adjust = "holm")
means("logit", "MASS/birthwt", "low ~ factor(race) * smoke + age + ui * ht", "binomial", "race", list(at = list(ht = 0, age = c(20, 30))), adjust = "none")
means("proportional", "MASS/birthwt", "low ~ factor(race) + smoke * ui + age", "binomial", "race", list(weights = "proportional"))
means("trials", "datasets/esoph", "cbind(ncases, ncontrols) ~ agegp + tobgp", "binomial", "tobgp", list(weights = "proportional"))
means("smooth", "MASS/Cars93", "Price ~ DriveTrain + Origin + s(Horsepower, bs = 'cr')", "gaussian", "DriveTrain")

f <- run("multinom(Sat ~ Infl, housing, weights = Freq, reltol = 1e-14, trace = FALSE)")
m <- summary(emmeans(f, ~ Infl | Sat))
add("classes_means", "MASS/housing", "all", "emmeans", TOLERANCE, "", list(estimate = v(m$prob), std_error = v(m$SE)))

# The five-point rule, whose error falls with the fourth power of the step.
central <- function(g, h) (8 * (g(h) - g(-h)) - (g(2 * h) - g(-2 * h))) / (12 * h)
effect <- function(name, data, formula, family, x, weights = NULL) {
  f <- fit(data, formula, family, weights); rows <- get(basename(data))
  w <- if (is.null(weights(f))) rep(1, nrow(rows)) else weights(f)
  at <- function(g, values) { rows[[x]][] <- values; weighted.mean(predict(g, rows, type = "response"), w) }
  value <- function(shift) {
    g <- f; g$coefficients <- coef(f) + shift
    if (is.factor(rows[[x]])) sapply(levels(rows[[x]])[-1], at, g = g) - at(g, levels(rows[[x]])[1])
    else central(function(h) at(g, rows[[x]] + h), 1e-4 * sd(rows[[x]]))
  }
  se <- sqrt(diag(vcov(f)))
  G <- matrix(sapply(seq_along(se), function(j) central(function(h) value(h * (seq_along(se) == j)), 1e-3 * se[j])), ncol = length(se))
  add(paste0("effect_", name), data, "all", "stats", tolerance_of(f), "", list(formula = formula, family = family, name = x,
    weights = if (is.null(weights)) NA else weights, estimate = v(value(0)), std_error = v(sqrt(diag(G %*% vcov(f) %*% t(G))))))
}
effect("logit", "MASS/birthwt", "low ~ poly(age, 2) * smoke + log(lwt)", "binomial", "age")
effect("log", "MASS/birthwt", "low ~ age + log(lwt) * smoke", "binomial", "lwt")
effect("spline", "datasets/mtcars", "mpg ~ ns(hp, 3) + wt", "gaussian", "hp", "drat")
effect("levels", "MASS/Insurance", "Claims ~ Group + Age + offset(log(Holders))", "poisson", "Age")
effect("trials", "MASS/menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", "Age")
effect("inverse", "datasets/warpbreaks", "breaks ~ wool * tension", "Gamma", "tension")
effect("smooth", "datasets/quakes", "stations ~ s(mag, bs = 'cr') + depth", "poisson", "mag")

write_cases(file.path(here, "r_marginal.json"))
