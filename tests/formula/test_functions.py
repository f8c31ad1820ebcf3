"""Levels, contrasts, conditions and learned statistics, beyond what R's fits can show."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from islay.data.table import as_table
from islay.design.terms.contrasts import CONTRASTS
from tests.reference import r_table

SIZES = ["small", "medium", "large", "huge"]


@pytest.fixture
def table(rng):
    size = pd.Categorical(rng.choice(SIZES[:3], 90), SIZES, ordered=True)
    table = pd.DataFrame({"x": rng.normal(size=90), "z": rng.normal(size=90), "g": rng.choice(list("abcd"), 90)})
    return table.assign(size=size, y=table.x + (table.g == "b") + rng.normal(size=90))


def columns(formula, table, new=None, **options):
    return np.asarray(islay.FormulaTransformer(formula, **options).fit(table).transform(table if new is None else new))


@pytest.mark.parametrize(
    ("right_side", "message"),
    [
        ('relevel(g, "B")', "reference level 'B', which none of the rows used has. Did you mean 'b'"),
        ("relevel(g, 2)", "name of a level in quotes"),
        ('relevel(x, "1")', r"inside factor\(\)"),
        ('factor(g, levels = c("a", "b", "c"))', "has no level for 'd', the first in row"),
        ('factor(g, levels = c("a", "a"))', "level 'a' more than once"),
        ('factor(g, levels = c("a", 1))', "all text or all numbers"),
        ('factor(g, labels = c("a", "b"))', "needs levels="),
        ('factor(g, c("a", "b"), "c")', "a label for each level"),
        ("C(g, deviation)", "one of sum, poly, helmert, treatment"),
        ("C(x, sum)", r"inside factor\(\)"),
        ('relevel(C(g, sum), "b")', "would lose its contrast"),
        ("C(factor(x), poly)", "90 levels, and this contrast takes at most 26"),
        ('I(g > "a")', r"have none. Give it with ordered\("),
        ('I(size > "Medium")', "not a level. Did you mean 'medium'"),
        ("I(size > x)", "only with one of its levels"),
        ("I(size > ordered(g))", "whose levels differ"),
        ('ifelse(x > 0, "a", 1)', "text in one branch"),
        ("ifelse(x > 0, 1)", r"ifelse\(test, yes, no\)"),
        ("ifelse(g, 1, 0)", "needs numbers"),
        ("mean(x)", "one value for each row"),
        ("I(x - mean(g))", "needs numbers"),
        ("I(x > quantile(x, 50))", "from 0 to 1"),
        ("x / z", r"I\(x/z\)"),
        ("g + log(abs(x)) / z", r"I\(log\(abs\(x\)\)/z\)"),
        ("x / 2", r"I\(x/2\)"),
        ("g / g", "nests a term in itself"),
    ],
)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_mistakes_are_named(table, right_side, message, is_lazy):
    with pytest.raises(islay.IslayError, match=message):
        islay.LinearRegression(f"y ~ {right_side}").fit(dd.from_pandas(table, 1) if is_lazy else table)


@pytest.mark.parametrize("contrast", CONTRASTS)
def test_a_contrast_changes_no_prediction(table, contrast):
    table.loc[:6, "g"] = None
    new = table.assign(g=["new", *table.g[1:]])
    models = [
        islay.LinearRegression(f"y ~ {g} * x + {g}:size", missing="impute", unseen="average").fit(table)
        for g in ("g", f"C(g, {contrast})")
    ]
    with pytest.warns(islay.UnseenLevelWarning):
        assert_allclose(*[model.predict(new) for model in models])
    assert models[1].design_names_[3] == f"C(g, {contrast})(missing)"


def test_sparse_blocks_have_the_contrasts(table):
    design = (
        islay.LinearRegression("y ~ C(g, sum) * size + x:C(size, poly) + z:C(g, helmert) + z").fit(table)._fitted.design
    )
    rows = design.inputs.read(as_table(table), "the model")
    assert_array_equal(design.matrix(rows, is_sparse=True).toarray(), design.matrix(rows))


def test_the_longest_polynomial_contrast_is_orthonormal():
    matrix = CONTRASTS["poly"].matrix(CONTRASTS["poly"].max_levels)
    assert_allclose(matrix.T @ matrix, np.eye(matrix.shape[1]), atol=1e-8)


def test_trees_ignore_a_contrast(table):
    trees = [islay.TreeRegressor(f"y ~ {g} * x").fit(table) for g in ("g", "C(g, sum)")]
    assert_array_equal(*[tree.predict(table) for tree in trees])


def test_anova_sees_nesting_across_codings(table):
    formulas = ['y ~ I(size >= "medium") + relevel(g, "c")', "y ~ C(size, poly) + C(g, sum) / x"]
    assert islay.anova(*[islay.LinearRegression(formula).fit(table) for formula in formulas])["df"].iloc[1] == 5


def test_the_order_is_that_of_the_fit(table):
    sizes = SIZES[::-1]
    for new in (pd.DataFrame({"size": pd.Categorical(sizes, sizes, ordered=True)}), pl.DataFrame({"size": sizes})):
        assert columns('~ I(size >= "large")', table[["size"]], new).ravel().tolist() == [1, 1, 0, 0]
    with pytest.raises(islay.DataError, match="no level for 'tiny', in row 1"):
        columns('~ I(size >= "large")', table[["size"]], pd.DataFrame({"size": ["tiny"]}))


def test_statistics_count_weights_as_repeated_rows(table, rng):
    weights = rng.integers(0, 4, len(table))
    formula = "I(y - mean(y)) ~ I(x - median(x)) + pmax(z, quantile(z, 0.3))"
    repeated = islay.LinearRegression(formula).fit(table.loc[table.index.repeat(weights)])
    weighted = islay.LinearRegression(formula).fit(table, sample_weight=weights)
    assert_allclose(weighted.predict(table), repeated.predict(table))


def test_a_statistic_uses_every_row_that_has_its_column(table):
    table.loc[:20, "z"] = np.nan
    found = columns("~ I(z - mean(x))", table, missing="impute")
    assert_allclose(found[21:, 0], table.z[21:] - table.x.mean())


def test_quantile_breaks_hold_the_lowest_row():
    transformer = islay.FormulaTransformer("~ 0 + cut(x, quantile(x, c(0, .5, 1)))").fit(pd.DataFrame({"x": range(5)}))
    assert [name.split("))")[-1] for name in transformer.get_feature_names_out()] == [")[0,2]", ")(2,4]"]


def test_ifelse_is_missing_only_where_its_test_or_its_chosen_branch_is():
    table = pd.DataFrame({"t": [1, 0, np.nan, 1, 1], "x": [np.nan, np.nan, 1, 2, 7]})
    assert columns("~ ifelse(t > 0, x, 0)", table, missing="impute")[:, 0].tolist() == [3, 0, 3, 2, 7]


def test_a_column_named_pi_wins(table, tmp_path):
    islay.LinearRegression("y ~ I(pi * x)").fit(table.assign(pi=table.z)).save(tmp_path / "model")
    wanted = islay.LinearRegression("y ~ I(z * x)").fit(table).predict(table)
    assert_allclose(islay.load(tmp_path / "model").predict(table.assign(pi=table.z)), wanted)


@pytest.mark.parametrize("response", ['relevel(side, "up")', 'factor(side, levels = c("up", "down"))'])
def test_the_response_takes_a_reference_level(table, response):
    table["side"] = np.where(table.y > 0, "up", "down")
    wanted = -islay.LogisticRegression("side ~ x").fit(table).coefficient_table()["estimate"]
    for rows in (table, dd.from_pandas(table.sort_values("side"), 3)):
        found = islay.LogisticRegression(f"{response} ~ x").fit(rows).coefficient_table()["estimate"]
        assert_allclose(found, wanted, rtol=1e-6)


def test_a_fold_may_lack_the_reference_level():
    model = islay.LinearRegression('mpg ~ relevel(factor(carb), "8")')
    assert np.isfinite(islay.cross_validate(model, r_table("datasets", "mtcars"), cv=4).error)


def test_plots_follow_the_given_levels(table):
    model = islay.LinearRegression('y ~ C(factor(g, levels = c("d", "b", "c", "a")), sum)').fit(table)
    assert [label.get_text() for label in model.plot(table).axes[0].get_xticklabels()] == list("dbca")
