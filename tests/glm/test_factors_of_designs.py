"""The R factor of an ill-conditioned design, against QR of all its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from islay.linalg import triangular
from islay.linalg.partial_cholesky import PartialCholesky, ResidualSums


@pytest.mark.parametrize("gap", [1e-4, 1e-7])
def test_partial_cholesky_keeps_the_small_pivots(rng, gap):
    Z = rng.normal(size=(500, 8))
    Z[:, 2] = Z[:, 0] - Z[:, 1] + gap * Z[:, 2]
    Z[:, 6] = Z[:, 2] + Z[:, 5] + gap * Z[:, 6]
    Z *= np.geomspace(1e-5, 1e5, 8)
    part = PartialCholesky.of(Z.T @ Z)
    halves = [(rows @ part.combinations.T, rows) for rows in np.split(Z, 2)]
    first, second = (ResidualSums(triangular.qr_factor(residuals), residuals.T @ rows) for residuals, rows in halves)
    R, expected = part.completed(first.merge(second)), np.linalg.qr(Z, mode="r")
    assert_allclose(np.abs(R.diagonal()), np.abs(expected.diagonal()), rtol=1e-7)


def test_columns_after_an_aliased_one_are_judged_on_their_own(rng):
    """QR spends a row of R on the column of zeros, which hides the pivot of each later one."""
    Z = np.c_[np.zeros(4), np.eye(4)[:, :2], [1, 1, 0, 0], np.eye(4)[:, 2]]
    for rows in Z, Z[:, [0, 1, 2, 1, 4]], rng.normal(size=(9, 4)) @ Z:
        kept, R = triangular.drop_aliased(triangular.qr_factor(rows), np.zeros(5))
        assert kept.tolist() == [1, 2, 4]
        assert_allclose(R.T @ R, rows[:, kept].T @ rows[:, kept], atol=1e-12)
