# Reference values for the functions, contrasts and nesting of formulas.
# Usage: Rscript formulas.R      (writes r_formulas.json next to this script)
suppressMessages({library(MASS); library(splines)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
here <- if (length(script)) dirname(script) else "."
source(file.path(here, "common.R"))
options(contrasts = c("contr.treatment", "contr.treatment"))  # islay's default for ordered factors too
EXACT <- tol(1e-8, 1e-9)
fit <- function(name, data, formula, notes = "") {
  f <- run(sprintf("lm(%s, %s)", formula, basename(data))); s <- coef(summary(f))
  add(paste0("formula_", name), data, "all", "stats", EXACT, notes,
    list(formula = formula, names = I(rownames(s)), coef = v(s[, 1]), se = v(s[, 2]), fitted = v(head(fitted(f), 10))))
}

fit("relevel", "datasets/warpbreaks", 'breaks ~ relevel(tension, ref = "M") * relevel(wool, "B")')
fit("relevel_numbers", "datasets/mtcars", 'mpg ~ wt + relevel(factor(cyl), "6")')
fit("levels", "datasets/mtcars",
  'mpg ~ factor(gear, levels = c(5, 3, 4)) + factor(am, c(1, 0), labels = c("manual", "automatic"))')
fit("merged_labels", "datasets/mtcars", 'mpg ~ factor(carb, c(1, 2, 3, 4, 6, 8), c("few", "few", "some", "some", "many", "many"))')
fit("logical_levels", "datasets/mtcars", "mpg ~ factor(wt > 3, levels = c(TRUE, FALSE))")
fit("sum", "datasets/warpbreaks", "breaks ~ C(wool, sum) * C(tension, contr.sum)")
fit("sum_without_intercept", "datasets/warpbreaks", "breaks ~ 0 + C(tension, sum) + C(wool, sum)")
fit("sum_releveled", "datasets/chickwts", 'weight ~ C(relevel(feed, "sunflower"), sum)')
fit("poly", "datasets/InsectSprays", "count ~ C(spray, poly)")
fit("poly_crossed", "datasets/ToothGrowth", "len ~ supp * C(ordered(dose, levels = c(0.5, 1, 2)), contr.poly)")
fit("poly_many_levels", "datasets/ChickWeight", "weight ~ C(factor(Time), poly)")
fit("helmert", "datasets/iris", "Sepal.Length ~ poly(Petal.Width, 2) * C(Species, helmert)")
fit("treatment", "datasets/warpbreaks", "breaks ~ C(tension, treatment)")
fit("nested", "datasets/warpbreaks", "breaks ~ wool/tension")
fit("nested_contrasts", "datasets/warpbreaks", "breaks ~ C(wool, sum)/C(tension, poly)")
fit("nested_slopes", "datasets/iris", "Sepal.Length ~ Species/(Petal.Width + Sepal.Width) - 1")
fit("nested_in_product", "MASS/cabbages", "VitC ~ Cult * Date/HeadWt")
fit("nested_in_sum", "MASS/cabbages", "VitC ~ (Cult + Date)/HeadWt")
fit("ifelse", "datasets/mtcars", 'mpg ~ ifelse(wt > 3, log(wt - 3), 0) + ifelse(cyl == 4, "small", ifelse(hp > 180, "fast", "big"))')
fit("ifelse_statistic", "datasets/mtcars", "mpg ~ ifelse(am == 1, wt - mean(wt), 0) + ifelse(am == 1, hp > 100, vs == 1)")
fit("ifelse_missing", "datasets/airquality",
  'Temp ~ ifelse(is.na(Ozone), mean(Ozone, na.rm = TRUE), Ozone) + ifelse(!is.na(Solar.R) & Month > 0, "known", "not")',
  "Every row is used.")
fit("seasons", "datasets/airquality", "Temp ~ sin(2 * pi * Month/12) + cos(2 * pi * Month/12)")
fit("order", "datasets/esoph", 'ncases ~ I(agegp >= "55-64") + I("40-79" > alcgp)')
fit("given_order", "datasets/warpbreaks", 'breaks ~ I(factor(tension, levels = c("L", "M", "H"), ordered = TRUE) <= "M")')
fit("statistics", "MASS/Boston", "I(medv - median(medv)) ~ I(rm - mean(rm)) * I(lstat > median(lstat)) + pmin(crim, quantile(crim, 0.9))")
fit("quantile_bins", "MASS/Boston",
  "medv ~ cut(lstat, quantile(lstat), include.lowest = TRUE) + ns(log(dis), knots = quantile(log(dis), c(0.2, 0.7)))")

write_cases(file.path(here, "r_formulas.json"))
