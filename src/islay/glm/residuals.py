"""The residuals and influence measures of a model with one equation, as R defines them for lm and glm.

Deleting a row is approximated by one step of IRLS (Williams 1987), which is exact for least squares.
"""

from dataclasses import dataclass

import numpy as np

from islay.glm.families import Family

FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class Residuals:
    """Each array has an entry for each row. `scale` is the root of the dispersion.

    A row that `is_separated` has a fitted mean at the end of its range, and is given a leverage of 0.
    """

    eta: np.ndarray
    fitted: np.ndarray
    response: np.ndarray
    pearson: np.ndarray
    deviance: np.ndarray
    leverage: np.ndarray
    is_separated: np.ndarray
    scale: float

    @classmethod
    def of(
        cls, family: Family, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, errors: np.ndarray, scale: float
    ) -> "Residuals":
        """`weights` are those of one observation in each row, and `errors` those of eta for a scale of 1."""
        fitted, is_separated = family.mean(eta), np.isinf(errors)
        response, root_weights = y - fitted, np.sqrt(weights)
        leverage = weights * np.where(is_separated, 0, errors) ** 2
        if family.is_least_squares:  # which needs no squares, so that no response is too large
            pearson = deviance = root_weights * response
        else:
            terms = family.expected.terms(np.ascontiguousarray(eta)[None], y, None)
            pearson = root_weights * terms.score[0] / np.sqrt(np.maximum(terms.irls_weight[0], np.finfo(float).tiny))
            pearson = np.copysign(pearson, response)  # the score has the other sign if the link decreases
            deviance = np.copysign(root_weights * np.sqrt(2 * np.maximum(terms.loss, 0)), response)
            leverage = leverage * terms.irls_weight[0]
        return cls(eta, fitted, response, pearson, deviance, np.minimum(leverage, 1), is_separated, scale)

    def columns(
        self, n_parameters: float, df_residual: float, repeats: np.ndarray, has_scale: bool, quantile: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the table of diagnostics. `repeats` says how many observations each row stands for."""
        is_exact = self.leverage >= FULL_LEVERAGE
        leverage = np.where(self.is_separated, np.nan, self.leverage)
        remainder = np.where(is_exact, np.nan, 1 - leverage)
        standardised, pearson = (values / self.scale / np.sqrt(remainder) for values in (self.deviance, self.pearson))
        studentised = np.copysign(np.sqrt((self.deviance / self.scale) ** 2 + leverage * pearson**2), self.deviance)
        if has_scale:  # the dispersion is estimated again without the row
            with np.errstate(divide="ignore", invalid="ignore"):
                without_row = np.maximum(repeats @ (self.deviance / self.scale) ** 2 - standardised**2, 0)
                studentised /= np.sqrt(without_row / (df_residual - 1 if df_residual > 1 else np.nan))
        return {
            "fitted": self.fitted,
            "residual": self.response,
            "pearson_residual": self.pearson,
            "deviance_residual": self.deviance,
            "standardised_residual": standardised,
            "studentised_residual": studentised,
            "leverage": leverage,
            "cooks_distance": pearson**2 * leverage / remainder / n_parameters,
            "quantile_residual": quantile,
            "status": np.select([self.is_separated, is_exact], ["separated", "leverage 1"], ""),
        }
