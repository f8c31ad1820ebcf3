import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from islay.glm.p_values import chi_squared_p_value, f_p_value


def test_the_tails_are_those_of_scipy_stats_at_the_edges_too():
    statistic, df, df_residual = np.meshgrid([-1e-12, 0, 3, 900, np.inf, np.nan], [0, 1, 2.5, np.nan], [0, 1, 40.5])
    assert_allclose(chi_squared_p_value(statistic, df), stats.chi2.sf(statistic, df), rtol=1e-12)
    assert_allclose(f_p_value(statistic, df, df_residual), stats.f.sf(statistic, df, df_residual), rtol=1e-12)
