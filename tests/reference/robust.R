# Reference values for robust and clustered covariances, their Wald tests, vcov and BIC.
# Usage: Rscript robust.R      (writes r_robust.json next to this script)
suppressMessages({library(MASS); library(mgcv); library(nnet); library(sandwich); library(lmtest); library(survey)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))
CLOSELY <- "control = glm.control(1e-14, 500)"
TOLERANCE <- tol(5e-6, 1e-10, p = c(1e-3, 1e-12), wald_p = c(1e-3, 1e-12))

# `model`, `formula`, `options` and `weights` are what islay is given. The Wald test is against the formula `smaller`.
robust <- function(name, data, call, model, formula, smaller, cluster, options = list(), weights = NA) {
  d <- get(basename(data))
  f <- run(sprintf(call, formula)); f0 <- run(sprintf(call, smaller))
  found <- function(V) {
    w <- waldtest(f0, f, vcov = V, test = if (model == "LinearRegression") "F" else "Chisq")
    X <- head(model.matrix(f), 5)
    list(vcov = mat(V), p = v(coeftest(f, V)[, 4]), lower = v(coefci(f, vcov. = V)[, 1]), wald = w[2, 3], wald_p = w[2, 4],
      link_se = v(sqrt(rowSums(X %*% V * X))))
  }
  types <- setNames(nm = paste0("HC", 0:3))
  add(paste0("robust_", name), data, "all", "sandwich", TOLERANCE, "vcovHC and vcovCL, with lmtest's coeftest, coefci and waldtest.",
    list(model = model, formula = formula, smaller = smaller, cluster = cluster, options = options, weights = weights,
      vcov = mat(vcov(f)), bic = BIC(f), rows = lapply(types, function(t) found(vcovHC(f, t))),
      clusters = c(lapply(types, function(t) found(vcovCL(f, factor(d[[cluster]], ordered = FALSE), t))),
        list(default = found(vcovCL(f, factor(d[[cluster]], ordered = FALSE)))))))
}
glm_call <- function(family, data, more = "") paste0("glm(%s, ", family, ", ", data, ", ", more, CLOSELY, ")")
robust("linear", "datasets/ChickWeight", "lm(%s, ChickWeight)", "LinearRegression", "weight ~ Time + factor(Diet)", "weight ~ Time", "Chick")
robust("precision", "datasets/mtcars", "lm(%s, mtcars, weights = wt)", "LinearRegression", "mpg ~ hp + qsec", "mpg ~ hp", "carb", weights = "wt")
robust("logistic", "MASS/bacteria", glm_call("binomial", "bacteria"), "LogisticRegression", "y ~ week + ap", "y ~ week", "ID")
robust("offset", "MASS/epil", glm_call("poisson", "epil"), "GLM", "y ~ lage + trt + V4 + offset(lbase)", "y ~ lage + offset(lbase)", "subject", list(family = "poisson"))
robust("gamma", "datasets/ChickWeight", glm_call("Gamma('log')", "ChickWeight"), "GLM", "weight ~ Time + factor(Diet)", "weight ~ Time", "Chick", list(family = "gamma", link = "log"))
robust("grouped", "MASS/OME", glm_call("binomial('probit')", "OME"), "GLM", "cbind(Correct, Trials - Correct) ~ Loud + Noise", "cbind(Correct, Trials - Correct) ~ Loud", "ID", list(family = "binomial", link = "probit"))
robust("trials", "MASS/OME", glm_call("binomial", "OME", "weights = Trials, "), "GLM", "I(Correct / Trials) ~ Loud + Noise", "I(Correct / Trials) ~ Loud", "ID", list(family = "binomial"), "Trials")
robust("negative_binomial", "MASS/epil", "glm.nb(%s, epil, control = glm.control(1e-12, 500))", "GLM", "y ~ lbase + trt", "y ~ lbase", "subject", list(family = "negative_binomial"))

f <- run("svyglm(weight ~ Time, svydesign(~Chick, weights = ~I(Time + 0.5), data = ChickWeight))")
add("covariance_survey", "datasets/ChickWeight", "all", "survey", TOLERANCE, "", list(vcov = mat(vcov(f))))
f <- run("lm(mpg ~ wt + factor(carb), mtcars)")
add("covariance_leverage", "datasets/mtcars", "all", "sandwich", TOLERANCE, "vcovHC of type HC1.", list(vcov = mat(suppressWarnings(vcovHC(f, "HC1")))))
f <- run("lm(mpg ~ wt + I(2 * wt) + hp, mtcars)")
add("covariance_aliased", "datasets/mtcars", "all", "sandwich", TOLERANCE, "vcov, and vcovHC of type HC1.", list(vcov = mat(vcov(f)), bic = BIC(f), robust = mat(vcovHC(f, "HC1"))))
f <- run("multinom(Species ~ Sepal.Width, iris, reltol = 1e-15, maxit = 1000, trace = FALSE)")
add("covariance_multinomial", "datasets/iris", "all", "nnet", tol(1e-4, 1e-8), "", list(vcov = mat(vcov(f)), labels = v(rownames(vcov(f))), bic = BIC(f)))
f <- run("gam(weight ~ factor(Diet) + s(Time, bs = 'cr', k = 6), data = ChickWeight, method = 'REML')")
V <- vcov(f, sandwich = TRUE); X <- head(model.matrix(f), 12)
add("covariance_additive", "datasets/ChickWeight", "all", "mgcv", tol(2e-3, 1e-6, bic = c(1e-5, 0)), "vcov, and vcov with sandwich = TRUE.",
  list(vcov = mat(vcov(f)[2:4, 2:4]), bic = BIC(f), robust = mat(V[2:4, 2:4]), link_se = v(sqrt(rowSums(X %*% V * X)))))

write_cases(file.path(here, "r_robust.json"))
