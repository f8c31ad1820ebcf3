# Reference values from mgcv for random effects, thin plate splines, P-splines, ti(), kinds of by, monotone smooths,
# and every family and link. Most cases have a weak term, whose p-value is far from 0.
# Usage: Rscript gam_field.R      (writes r_gam_field.json next to this script)
suppressMessages({library(MASS); library(mgcv)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
data(grouseticks, sleepstudy, cbpp, cake, Arabidopsis, package = "lme4")

fit <- function(arguments) run(sprintf("gam(%s, method = 'REML', control = list(newton = list(conv.tol = 1e-9)))", arguments))
TOLERANCE <- tol(1e-3, 1e-4, aic = c(0, 0.1), edf = c(1e-3, 3e-3), ref_df = c(1e-3, 1e-2), statistic = c(1e-2, 2e-3), p_value = c(1e-2, 1e-4),
  link = c(1e-4, 1e-3), link_se = c(2e-3, 0), coef_se = c(2e-3, 0), std_dev = c(2e-3, 0), limits = c(2e-2, 0), reml = c(0, 1e-3))
record <- function(name, data, arguments) {
  f <- fit(arguments); s <- summary(f); tests <- s$s.table
  rows <- round(seq(1, nrow(f$model), length.out = 7)); p <- predict(f, se.fit = TRUE)
  values <- list(rows = v(rows - 1), link = v(p$fit[rows]), link_se = v(p$se.fit[rows]), coef_se = v(s$p.table[, 2]),
    reml = unname(f$gcv.ubre), aic = AIC(f), scale = f$sig2, terms = v(rownames(tests)),
    edf = v(tests[, 1]), ref_df = v(tests[, 2]), statistic = v(tests[, 3]), p_value = v(tests[, 4]))
  if (!is.null(f$family$n.theta) && f$family$n.theta > 0) values$parameter <- f$family$getTheta(TRUE)
  random <- vapply(Filter(function(smooth) inherits(smooth, "random.effect"), f$smooth), `[[`, "", "label")
  if (length(random)) {
    invisible(capture.output(components <- gam.vcomp(f, rescale = TRUE)))
    if (is.list(components)) components <- components$vc
    values <- c(values, list(random = v(random), std_dev = v(components[random, 1]), limits = mat(components[random, 2:3, drop = FALSE])))
  }
  add(paste0("field_", name), data, "all", "mgcv", TOLERANCE, "link and link_se are at the 0-based `rows`.", values)
}

ticks <- "TICKS ~ YEAR + s(HEIGHT, bs = 'cr')"
record("re_gaussian", "lme4/sleepstudy", "Reaction ~ s(Days, bs = 'cr', k = 5) + s(Subject, bs = 're') + s(Days, Subject, bs = 're'), data = sleepstudy")
record("re_weak", "MASS/birthwt", "bwt ~ s(lwt, bs = 'cr') + s(years, bs = 're') + s(smoke, years, bs = 're'), data = transform(birthwt, years = factor(age))")
record("re_binomial", "lme4/cbpp", "cbind(incidence, size - incidence) ~ period + s(herd, bs = 're'), binomial, cbpp")
record("re_nested", "lme4/cake", "angle ~ s(temp, bs = 'cr', k = 4) + s(replicate, bs = 're') + s(recipe, replicate, bs = 're'), data = cake")
record("re_poisson", "lme4/grouseticks", paste(ticks, "+ s(LOCATION, bs = 're') + s(BROOD, bs = 're'), poisson, grouseticks"))
record("re_negative_binomial", "lme4/grouseticks", paste(ticks, "+ s(LOCATION, bs = 're'), nb, grouseticks"))
record("re_broods", "lme4/grouseticks", paste(ticks, "+ s(LOCATION, bs = 're') + s(BROOD, bs = 're'), nb, grouseticks"))
record("re_slopes", "MASS/epil", "y ~ s(lbase, bs = 'cr') + s(lage, bs = 'cr', k = 5) + s(id, bs = 're') + s(period, id, bs = 're'), quasipoisson, transform(epil, id = factor(subject))")

record("tp_one", "MASS/birthwt", "bwt ~ s(age) + s(lwt), data = birthwt")
record("tp_two", "MASS/birthwt", "low ~ s(age, lwt), binomial, birthwt")
record("tp_spatial", "datasets/quakes", "mag ~ s(long, lat) + s(depth), data = quakes")
record("tp_by", "MASS/birthwt", "bwt ~ smokes + s(lwt, by = smokes), data = transform(birthwt, smokes = factor(smoke))")
record("ps", "MASS/birthwt", "bwt ~ s(age, bs = 'ps') + s(lwt, bs = 'ps', k = 12), data = birthwt")
record("ps_te", "MASS/birthwt", "bwt ~ te(age, lwt, bs = 'ps', np = FALSE), data = birthwt")
record("ti", "datasets/quakes", "stations ~ s(mag, bs = 'cr') + s(depth, bs = 'cr') + ti(mag, depth), data = quakes")
record("ti_weak", "MASS/birthwt", "bwt ~ ti(age) + ti(lwt) + ti(age, lwt, k = 4), data = birthwt")
record("numeric_by", "MASS/birthwt", "bwt ~ s(age, bs = 'cr') + s(lwt, bs = 'cr', by = ftv), data = birthwt")
record("numeric_by_tp", "MASS/Boston", "medv ~ s(lstat, bs = 'cr') + s(age, by = rm), data = Boston")
record("ordered_by", "MASS/birthwt", "bwt ~ factor(race) + s(lwt, bs = 'cr') + s(lwt, bs = 'cr', by = group), data = transform(birthwt, group = ordered(race))")
record("select", "MASS/birthwt", "bwt ~ s(age, bs = 'cr') + s(lwt, bs = 'cr'), data = birthwt, select = TRUE")

both <- "~ s(age, bs = 'cr') + s(lwt, bs = 'cr')"
family <- function(name, response, text) record(name, "MASS/birthwt", sprintf("%s %s, %s, birthwt", response, both, text))
family("gaussian_log", "bwt", "gaussian(log)")
family("probit", "low", "binomial(probit)")
family("cloglog", "low", "binomial(cloglog)")
family("cauchit", "low", "binomial(cauchit)")
family("quasibinomial", "low", "quasibinomial")
family("poisson_sqrt", "ftv", "poisson(sqrt)")
family("quasipoisson", "ftv", "quasipoisson")
family("negative_binomial", "ftv", "nb")
family("negative_binomial_sqrt", "ftv", "nb(link = sqrt)")
family("given_theta", "ftv", "negbin(2)")
family("gamma_inverse", "I(bwt / 1000)", "Gamma")
family("gamma_identity", "bwt", "Gamma(identity)")
family("inverse_gaussian", "I(bwt / 1000)", "inverse.gaussian")
family("inverse_gaussian_log", "bwt", "inverse.gaussian(log)")
record("tweedie", "MASS/epil", "y ~ s(lbase, bs = 'cr') + s(period, bs = 'cr', k = 4), tw, epil")
record("tweedie_random", "lme4/Arabidopsis", "total.fruits ~ nutrient + s(popu, bs = 're') + s(amd, popu, bs = 're'), tw, Arabidopsis")
record("given_power", "MASS/epil", "y ~ s(lbase, bs = 'cr') + s(period, bs = 'cr', k = 4), Tweedie(1.3), epil")

# A monotone P-spline has the smoothing of the unconstrained fit, and pcls finds its coefficients.
f <- fit("medv ~ s(dis, bs = 'ps', k = 12), data = Boston"); smooth <- f$smooth[[1]]
unconstrained <- run("smoothCon(s(dis, bs = 'ps', k = 12), Boston, scale.penalty = FALSE)[[1]]")
problem <- list(X = unconstrained$X, y = Boston$medv, w = rep(1, nrow(Boston)), p = 1:12, S = unconstrained$S, off = 0,
  sp = f$sp / smooth$S.scale, Ain = diff(diag(12)), bin = rep(0, 11), C = matrix(0, 0, 0))
rows <- round(seq(1, nrow(Boston), length.out = 25))
add("field_monotone", "MASS/Boston", "all", "mgcv", tol(1e-4, 0), "",
  list(rows = v(rows - 1), fit = v((unconstrained$X %*% run("pcls(problem)"))[rows]), unconstrained = v(fitted(f)[rows])))

write_cases(file.path(here, "r_gam_field.json"))
