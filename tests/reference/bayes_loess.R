# Reference values for naive Bayes and loess.
# Usage: Rscript bayes_loess.R      (writes r_bayes_loess.json next to this script)
suppressMessages({library(MASS); library(e1071)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
spread <- function(rows) rows[round(seq(1, length(rows), length.out = 20))]

# The classes and the levels are put in sorted order.
bayes <- function(name, data, formula, laplace = 0) {
  d <- get(basename(data))
  f <- run(sprintf("naiveBayes(%s, %s, laplace = %g)", formula, basename(data), laplace))
  rows <- unique(c(spread(seq_len(nrow(d))), head(which(!complete.cases(d)), 10)))
  sorted <- function(names) sort(names, method = "radix")
  classes <- sorted(names(f$apriori))
  tables <- Map(function(t, is_number) mat(t[classes, if (is_number) 1:2 else sorted(colnames(t))]), f$tables, f$isnumeric)
  add(paste0("bayes_", name), data, "all", "e1071", tol(1e-9, 1e-13), "`posterior` is for the rows `at`.",
    list(formula = formula, laplace = laplace, at = v(rows - 1), priors = v(proportions(f$apriori)[classes]), tables = tables,
      posterior = mat(predict(f, d[rows, ], type = "raw")[, classes])))
}
bayes("numbers", "datasets/iris", "Species ~ .")
bayes("blanks", "MASS/survey", "Sex ~ Wr.Hnd + W.Hnd + Fold + Pulse + Clap + Exer + Smoke + Height + M.I")
bayes("empty_cells", "MASS/Cars93", "Type ~ Price + AirBags + DriveTrain + Cylinders + Origin")
bayes("laplace", "MASS/Cars93", "Type ~ Price + AirBags + DriveTrain + Cylinders + Origin", laplace = 1.5)

by_class <- run("split(Pima.tr[c('glu', 'ped', 'age')], Pima.tr$type)")
rows <- spread(seq_len(nrow(Pima.tr)))
joint <- sapply(by_class, function(own) nrow(own) * apply(mapply(function(x, at)
  sapply(at, function(a) mean(dnorm(a, x, bw.nrd0(x)))), own, Pima.tr[rows, names(own)]), 1, prod))
add("kernel_bayes", "MASS/Pima.tr", "all", "stats", tol(0, 1e-3, bandwidths = c(1e-2, 0)),
  "Gaussian kernel densities with bw.nrd0, summed over the rows. islay bins the rows, which can move a quartile by a thousandth of the range.",
  list(at = v(rows - 1), bandwidths = mat(sapply(by_class, sapply, bw.nrd0)), posterior = mat(proportions(joint, 1))))

# `options` and `weights` are what islay is given. Its sigma is that of a row of the mean weight.
smooth <- function(name, data, formula, arguments = "", options = list(), weights = NA) {
  d <- get(basename(data))
  f <- run(sprintf("loess(%s, %s%s)", formula, basename(data), arguments))
  rows <- spread(which(complete.cases(d[all.vars(as.formula(formula))])))
  p <- suppressWarnings(predict(f, d[rows, ], se = TRUE))  # degree 0 warns of the slopes, which it does not use
  s <- f$s / sqrt(mean(f$weights))
  approximate <- c(2e-4, 0)
  add(paste0("local_regression_", name), data, "all", "stats", tol(1e-8, 1e-10, sigma = approximate, df = approximate, lower = approximate, enp = c(2e-3, 0)),
    "The values are for the rows `at`. Those that rest on R's approximation of the deltas have a wider tolerance.",
    list(formula = formula, options = options, weights = weights, at = v(rows - 1), fit = v(p$fit), relative_se = v(p$se.fit / s),
      lower = v(p$fit - qt(0.975, p$df) * p$se.fit), trace = f$trace.hat, sigma = s, df = p$df, enp = f$enp, robustness = v(head(f$robust, 30))))
}
smooth("ties", "datasets/cars", "dist ~ speed")
smooth("narrow", "MASS/mcycle", "accel ~ times", ", span = 0.2", list(span = 0.2))
smooth("constant", "datasets/faithful", "eruptions ~ waiting", ", span = 0.3, degree = 0", list(span = 0.3, degree = 0))
smooth("blended", "MASS/Boston", "medv ~ log(lstat) * rm", ", span = 0.4", list(span = 0.4))
smooth("unscaled", "datasets/quakes", "depth ~ lat + long", ", normalize = FALSE, degree = 1", list(normalize = FALSE, degree = 1))
smooth("three", "datasets/airquality", "Ozone ~ Solar.R + Wind + Temp")
smooth("four", "datasets/quakes", "stations ~ lat + long + depth + mag", ", span = 1.5", list(span = 1.5))
smooth("robust", "MASS/Boston", "medv ~ lstat + dis", ", family = 'symmetric'", list(robust = TRUE))
smooth("weighted", "datasets/mtcars", "mpg ~ hp", ", weights = wt, family = 'symmetric'", list(robust = TRUE), "wt")
smooth("direct", "datasets/airquality", "Ozone ~ Wind + Temp", ", surface = 'direct'", list(surface = "direct"))
smooth("direct_robust", "datasets/cars", "dist ~ speed", ", surface = 'direct', family = 'symmetric'", list(surface = "direct", robust = TRUE))

f <- run("loess(dist ~ speed, cars, surface = 'direct')")
p <- predict(f, data.frame(speed = c(1, 30)), se = TRUE)
add("extrapolated_loess", "datasets/cars", "all", "stats", tol(1e-9, 0), "At speeds of 1 and 30.", list(fit = v(p$fit), relative_se = v(p$se.fit / f$s)))

write_cases(file.path(here, "r_bayes_loess.json"))
