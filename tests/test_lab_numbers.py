"""The labs of chapters 3, 5 and 6 give the numbers that the book prints, to the digits that it prints."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from tests.test_examples import ROOT, STRICT_WARNINGS, run_lab

pytestmark = STRICT_WARNINGS


def lab_of(chapter, folder):
    (script,) = ROOT.glob(f"examples/chapter{chapter}_*.py")
    return SimpleNamespace(**run_lab(script, folder))


def assert_rounds_to(found, printed, decimals):
    assert_allclose(found, printed, rtol=0, atol=0.5 * 10.0**-decimals)


def test_linear_regression(tmp_path):
    lab = lab_of(3, tmp_path)
    assert_rounds_to([lab.line.intercept_, *lab.line.coef_, lab.line.sigma_], [34.55, -0.95, 6.22], 2)
    for kind, printed in (("confidence", [25.05, 24.47, 25.63]), ("prediction", [25.05, 12.83, 37.28])):
        assert_rounds_to(lab.line.predict_interval(lab.new, kind=kind).iloc[1, :3], printed, 2)
    assert_rounds_to([lab.multiple.sigma_, lab.multiple.r_squared_], [4.798, 0.734], 3)
    assert_rounds_to(lab.interaction.coef_, [-1.392117, -0.000721, 0.004156], 6)
    assert_rounds_to([lab.line.deviance_, lab.quadratic.deviance_], [19472, 15347], 0)
    assert_rounds_to([lab.sales.intercept_, lab.sales.r_squared_], [6.576, 0.876], 3)


def test_resampling(tmp_path):
    """The bootstrap's draws are not R's, and 1,000 of them give a standard error to within about 2%."""
    lab = lab_of(5, tmp_path)
    assert_rounds_to([lab.refitted.error, *lab.left_out], [24.23, 24.23, 19.25, 19.33, 19.42, 19.03], 2)
    assert lab.ten_fold.best_params == {"formula": lab.formulas[1]}
    assert_rounds_to(lab.share.table.estimate, 0.5758, 4)
    assert_allclose([*lab.share.table.std_error, *lab.resampled.table.std_error], [0.0886, 0.86, 0.0074], rtol=0.08)


def test_selection_and_shrinkage(tmp_path):
    lab = lab_of(6, tmp_path)
    chosen = dict(zip(lab.best.design_names_, lab.best.coef_, strict=True))
    printed = {"AtBat": -1.869, "Hits": 7.604, "Walks": 3.698, "CRBI": 0.643, "DivisionW": -122.952, "PutOuts": 0.264}
    assert {name: round(slope, 3) for name, slope in chosen.items() if slope} == printed
    assert_rounds_to(lab.best.path_table().r_squared[1:8], [0.321, 0.425, 0.451, 0.475, 0.491, 0.509, 0.514], 3)
    assert_rounds_to([model.intercept_ for model in lab.sevens.values()], [79.451, 109.787, 105.649], 3)
    # The book's ridge fits stop at glmnet's default tolerance.
    assert_allclose([np.linalg.norm(ridge.coef_) for ridge in lab.ridges], [6.36, 57.1], rtol=2e-3)
    assert_allclose(lab.ridges[0].intercept_, 407.356, rtol=1e-3)
    assert 0 < np.count_nonzero(lab.lasso.coef_) < 10
    path = 100 * lab.pcr.path_table()[1:7]
    assert_rounds_to(path.x_variance_explained, [38.31, 60.16, 70.84, 79.03, 84.29, 88.63], 2)
    assert_rounds_to(path.r_squared, [40.63, 41.58, 42.17, 43.22, 44.90, 46.48], 2)
    assert_rounds_to(100 * lab.pls.path_table().r_squared[1:3], [43.05, 46.40], 2)
