"""Fitting a GAM, and choosing its smoothing parameters (Wood 2011; Wood 2017, chapter 6).

The fit minimises loss(beta) + beta' S beta / 2, where the loss is half the deviance. The penalty S is the sum of
lambda_k S_k, and the logarithms rho_k of the smoothing parameters minimise REML's criterion or a cross-validated error.

Coordinates
-----------
A model's parametric terms are those outside s() and te(). A curve is a smooth, or one level of a smooth with `by`. An
equation is one linear predictor: K classes have K - 1, and any other response has one. To whiten columns is to make
them orthonormal under the rows' weights. The same linear predictor is written in five ways, each for a purpose.

1. Encoded rows, X. The parametric columns come first, and then the smooths' covariates, their `by` codes and the
   offsets. Only these are read from the table.
2. The banded design, in which sums over rows are made. It has a column of 1, the whitened parametric columns, and
   each curve's local spline basis, of which a row touches only a few columns. Its coefficients, `banded_coef`, have a
   row for each equation. It has more columns than an equation has free coefficients.
3. The sparse design, which stands in for 2 during a pass if the parametric columns are mostly 0, as for a factor with
   many levels. It leaves them unwhitened, and its sums are converted to 2 at once. Only objective.py sees it.
4. The fitted coordinates, `beta`, in which all optimisation happens. For each equation in turn, beta holds the
   coefficients of the whitened parametric columns and then each curve's in its centred Demmler-Reinsch basis, where
   every S_k is diagonal. For one equation, banded_coef = T beta, with T = `basis.matrix`. With more than two classes
   the equations are orthonormal contrasts of the classes, so that the penalty treats all classes alike.
5. The reported coordinates, `theta`, of the stored `LinearPredictor`. The parametric columns are [1, x - center],
   unwhitened and with the aliased ones restored, and the curves are as in 4. The equations of classes are log odds
   against class 0.

Absorbed random effects, which `islay.gam.covariance` describes, come last in beta, and have no place in 2, 3 or 5.

A curve's null space is the part that its penalty leaves free, most often a straight line. The unpenalised coefficients
are those of the parametric columns and of the null spaces.

Modules
-------
    fitting      the whole fit, from the training rows to the stored record
    limits       what is refused, and which random effects are absorbed
    start        the first pass, which fixes the coordinates and gives the working model of the constant fit
    columns      null spaces that are aliased, and the change from beta to theta
    objective    one pass over the rows, from beta to a working model (a quadratic that approximates the loss)
    penalties    S, the range of each rho, and the penalised fit of a working model
    reml         the choice of rho for one working model, with its compiled algebra in reml_loops
    scan         a grid search for other minima in rho, for skewed covariates
    iteration    IRLS steps and choices of rho in turn, for every family but least squares
    family_parameter   the outer search for the negative binomial's theta or the Tweedie power
    monotone     the constrained fit of monotone smooths
    validation   GCV and leave-one-out cross-validation, for least squares
    separation   unpenalised coefficients that have no finite estimate
    statistics   the deviances, the likelihood and the REML score as they are reported
"""
