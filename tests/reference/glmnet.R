# Reference values for the lasso, ridge regression and the elastic net: paths, error curves and relaxed fits.
# Usage: Rscript glmnet.R      (writes r_glmnet.json next to this script)
suppressMessages({library(MASS); library(ISLR); library(glmnet)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))

CLOSELY <- "thresh = 1e-16, maxit = 1e6"
NOTES <- c("Incomplete rows are dropped, and row i of the rest is in fold i mod 5, with the weight 1 + i mod 3 if `weighted`.",
  "`eta` has the linear predictors of the first five rows, and `coef` the slopes of the first ten columns, at the alphas `at`.",
  "The error curve is for those same alphas in every fold, which glmnet would otherwise interpolate.")

# `formula` and `options` are what islay is given, and `arguments` say the same to glmnet.
record <- function(name, data, formula, options = list(), arguments = "", family = "gaussian", weighted = FALSE,
                   table = basename(data), n_rows = Inf) {
  frame <- head(model.frame(as.formula(formula), eval(parse(text = table))), n_rows)
  x <<- model.matrix(terms(frame), frame); x <<- x[, colnames(x) != "(Intercept)"]
  y <<- model.response(frame); o <<- model.offset(frame); i <- seq_len(nrow(x)) - 1
  w <<- if (weighted) 1 + i %% 3 else rep(1, nrow(x)); folds <<- 1 + i %% 5
  shared <- sprintf("x, y, family = '%s', weights = w, offset = o, %s%s", family, CLOSELY, arguments)
  alphas <<- run(sprintf("glmnet(%s, nlambda = 30)", shared))$lambda
  cv <- run(sprintf("cv.glmnet(%s, lambda = alphas, foldid = folds)", shared)); fit <- cv$glmnet.fit
  at <- round(length(alphas) * c(0.2, 0.5, 0.8))
  slopes <- if (is.list(fit$beta)) fit$beta[[1]] else fit$beta
  eta <- predict(fit, x[1:5, ], newoffset = o[1:5])
  found <- list(alphas = v(alphas), deviance_ratio = v(fit$dev.ratio), cv_error = v(cv$cvm), std_error = v(cv$cvsd),
    alpha_min = cv$lambda.min, alpha_1se = cv$lambda.1se, coef = mat(t(as.matrix(slopes[seq_len(min(10, ncol(x))), at]))),
    eta = mat(t(if (is.list(fit$beta)) eta[, 1, at] else eta[, at])))
  add(paste0("glmnet_", name), data, if (is.finite(n_rows)) sprintf("the first %d", n_rows) else "all", "glmnet",
    tol(2e-5, 2e-6), c(sprintf("x, y and o are from the formula %s (in treatment coding).", formula), NOTES),
    list(formula = formula, options = options, weighted = weighted, n_rows = nrow(x), at = v(at - 1), found = found))
}
HITTERS <- "Salary ~ ."
record("lasso", "ISLR/Hitters", HITTERS)
record("ridge", "ISLR/Hitters", HITTERS, list(l1_ratio = 0), ", alpha = 0")
record("elastic_net", "ISLR/Hitters", HITTERS, list(l1_ratio = 0.3), ", alpha = 0.3", weighted = TRUE)
record("factors", "MASS/Boston", "medv ~ .", list(l1_ratio = 0.7, penalty_factor = list(crim = 0, rm = 3, lstat = 0.5)),
  ", alpha = 0.7, penalty.factor = c(0, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 1, 0.5)")
record("unstandardized", "MASS/Boston", "medv ~ .", list(l1_ratio = 0.5, standardize = FALSE), ", alpha = 0.5, standardize = FALSE")
record("no_intercept", "MASS/Boston", "medv ~ 0 + crim + rm + dis + lstat", list(l1_ratio = 0.5), ", alpha = 0.5, intercept = FALSE")
record("offset", "MASS/Boston", "medv ~ crim + dis + lstat + offset(5 * rm)", list(l1_ratio = 0.5), ", alpha = 0.5")
record("poisson", "MASS/Insurance", "Claims ~ Group + Age + offset(log(Holders))", list(family = "poisson"),
  family = "poisson")
record("poisson_ridge", "MASS/quine", "Days ~ .", list(family = "poisson", l1_ratio = 0), ", alpha = 0", "poisson", TRUE)
record("binomial", "MASS/Pima.tr", "type ~ .", family = "binomial")
record("binomial_offset", "MASS/Pima.tr", "type ~ npreg + bp + skin + bmi + ped + offset(glu / 50 - 3)", list(l1_ratio = 0.5),
  ", alpha = 0.5", "binomial", TRUE)
record("multinomial", "ISLR/Carseats", "ShelveLoc ~ .", family = "multinomial")
record("multinomial_grouped", "ISLR/Carseats", "ShelveLoc ~ Sales + Price + Age + Income", list(grouped = TRUE),
  ", type.multinomial = 'grouped'", "multinomial")
PAIRS <- "(crim + indus + nox + rm + age + dis + tax + ptratio + black + lstat)^2"
record("wide", "MASS/Boston", paste("medv ~", PAIRS), list(l1_ratio = 0.8), ", alpha = 0.8", n_rows = 25)
record("wide_ridge", "MASS/Boston", paste("medv ~", PAIRS), list(l1_ratio = 0), ", alpha = 0", n_rows = 25)

H <- na.omit(Hitters); x <- model.matrix(Salary ~ ., H)[, -1]; y <- H$Salary; folds <- 1 + (seq_along(y) - 1) %% 5
alphas <- c(150, 80, 40, 20, 10, 5, 2)
cv <- run(sprintf("cv.glmnet(x, y, lambda = alphas, foldid = folds, relax = TRUE, %s)", CLOSELY))
add("relaxed_glmnet", "ISLR/Hitters", "complete", "glmnet", tol(2e-5, 2e-6), "Row i is in fold i mod 5. cv_error has a row for each gamma.",
  list(alphas = alphas, gammas = cv$relaxed$gamma, cv_error = mat(t(sapply(cv$relaxed$statlist, function(s) s$cvm))),
    chosen_min = c(cv$relaxed$lambda.min, cv$relaxed$gamma.min), chosen_1se = c(cv$relaxed$lambda.1se, cv$relaxed$gamma.1se),
    coef = v(as.matrix(coef(cv$glmnet.fit, s = 40, gamma = 0.25)))))

write_cases(file.path(here, "r_glmnet.json"))
