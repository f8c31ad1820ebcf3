"""The formula language. Expected names and codings are those of R's model.matrix."""

from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from islay.data.table import as_table
from islay.design.handling import Handling
from islay.design.preparing import prepare
from islay.design.terms.functions import FUNCTIONS, KEYWORDS
from islay.formula.grammar import LOGICAL_ARGUMENTS, parse_expression
from islay.runtime.job import start_job

TABLE = pd.DataFrame(
    {
        "y": [2.0, 4, 5, 4, 5, 7],
        "x": [1, 2, 3, 4, 5, 6],
        "z": [0.5, -1, 2, 0, 3, 1],
        "f": list("aabbcc"),
        "g": list("uvuvuv"),
    }
)
X, Z = TABLE.x.to_numpy(float), TABLE.z.to_numpy()


def learn(formula, table=TABLE, classify=False):
    with start_job("Testing", 1) as job:
        training = prepare(formula, table, None, None, job, classify=classify, handling=Handling())
    assert len(training.X) == len(table)
    return training


def encode(design, table):
    return design.encode(design.inputs.read(as_table(table), "the model"))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ .", "x z fb fc gv"),
        ("y ~ . - z - f", "x gv"),
        ("log(y) ~ . - f - g", "x z"),
        ("I(y - x) ~ . - f", "z gv"),
        ("y ~ z + x + z", "z x"),
        ("y ~ x:z + z", "z x:z"),
        ("y ~ x * z", "x z x:z"),
        ("y ~ x * z - x", "z x:z"),
        ("y ~ (x + z + g)^2", "x z gv x:z x:gv z:gv"),
        ("y ~ (x + z) ** 9", "x z x:z"),
        ("y ~ (. - f - g)^2", "x z x:z"),
        ("y ~ (x + z):g", "x:gu x:gv z:gu z:gv"),
        ("y ~ x + x:f", "x x:fb x:fc"),
        ("y ~ f * g", "fb fc gv fb:gv fc:gv"),
        ("y ~ f + f:g", "fb fc fa:gv fb:gv fc:gv"),
        ("y ~ f:g", "fa:gu fb:gu fc:gu fa:gv fb:gv fc:gv"),
        ("y ~ f + g - 1", "fa fb fc gv"),
        ("y ~ 0 + x + g", "x gu gv"),
        ("y ~ -1 + g + 1", "gv"),
        ("y ~ factor(x > 2) + I( x^2 )", "factor(x > 2)TRUE I(x^2)"),
        ("y ~ I((z+x)^2) + I(z+x^2)", "I((z + x)^2) I(z + x^2)"),
        ("y ~ factor(x %% 3)", "factor(x %% 3)1 factor(x %% 3)2"),
    ],
)
def test_terms_and_their_names(formula, names):
    training = learn(formula)
    assert " ".join(training.design.column_names()) == names
    assert training.X.shape[1] == training.design.width


def test_interactions_are_products_of_the_coded_columns():
    b, c, v = TABLE.f == "b", TABLE.f == "c", TABLE.g == "v"
    expected = np.c_[X, b, c, v, X * b, X * c, X * v, b & v, c & v, X * (b & v), X * (c & v)]
    assert_array_equal(learn("y ~ x * f * g").X, expected)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^2)", [1, 4, 9, 16, 25, 36]),
        ("I(-x^2)", -(X**2)),
        ("I(2^-x)", 0.5**X),
        ("I(x^2^0.5)", X ** (2**0.5)),
        ("I(x - z - 1)", X - Z - 1),
        ("I(x / 2 * z)", X / 2 * Z),
        ("I(1e1 + .5 * x)", 10 + X / 2),
        ("I(x %/% 2)", X // 2),
        ("log(x)", np.log(X)),
        ("log(x, base = 2)", np.log2(X)),
        ("sqrt(abs(z))", np.sqrt(np.abs(Z))),
        ("exp(-z)", np.exp(-Z)),
        ("scale(x)", (X - 3.5) / X.std(ddof=1)),
        ("I(x > 2 & !z <= 0 | x == 1)", [1, 0, 1, 0, 1, 1]),
        ("I((x > 3) * z)", (X > 3) * Z),
        ("I(f == 'b')", [0, 0, 1, 1, 0, 0]),
        ('I(f != "b")', [1, 1, 0, 0, 1, 1]),
        ("I(f %in% c('a', 'c'))", [1, 1, 0, 0, 1, 1]),
        ("I(x %in% [2, 5])", [0, 1, 0, 0, 1, 0]),
        ("I((x > 3) == TRUE)", [0, 0, 0, 1, 1, 1]),
    ],
)
def test_expressions_follow_rs_precedence(term, expected):
    assert_allclose(learn(f"y ~ {term}").X[:, 0], expected)


def test_awkward_names():
    names = ["Sepal.Length", "class", "unit price", "a`b\\c", "größe", "log", "TRUE", ".x"]
    table = pd.DataFrame(np.arange(1.0, 17).reshape(2, 8), columns=names)
    formula = r"log(`Sepal.Length`) ~ class + `unit price` + `a\`b\\c` + größe + log(log) + `TRUE` + .x"
    assert list(learn(formula, table).design.column_names()) == [*names[1:5], "log(log)", *names[6:]]
    assert list(learn("log(Sepal.Length) ~ .", table).design.column_names()) == names[1:]


def test_a_transformed_response():
    assert_allclose(learn("log(y) ~ x").y, np.log(TABLE.y))
    training = learn("I(y > 4) ~ x", classify=True)
    assert training.classes.labels == (False, True)
    assert training.y.tolist() == [0, 0, 1, 0, 1, 1]


def test_what_was_learned_is_not_learned_again_from_new_rows():
    training = learn("y ~ I(scale(x)^2) + factor(x) + f:scale(z)")
    assert_array_equal(encode(training.design, TABLE[4:5]), training.X[4:5])


def test_a_categorical_sets_the_baseline_and_unused_levels_go():
    table = TABLE.assign(f=pd.Categorical(TABLE.f, ["c", "unused", "a", "b"]))
    assert learn("y ~ f", table).design.column_names() == ["fa", "fb"]
    assert learn("y ~ f", TABLE.assign(f=pd.cut(TABLE.x, [0, 2, 10]))).design.column_names() == ["f(2, 10]"]


def test_levels_match_across_types():
    design = learn("y ~ x + t", TABLE.assign(x=pd.Categorical(TABLE.x), t=TABLE.z > 0)).design
    for x, t in [(2, True), (2.0, "TRUE"), ("2", "true")]:
        assert encode(design, pd.DataFrame({"x": [x], "t": [t]})).tolist() == [[1, 0, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x^2", r"I\(x\^2\)"),
        ("y ~ x * x", r"I\(x\^2\)"),
        ("y ~ x / z", r"inside I\(\)"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ 'x'", "is text, not a column"),
        ("y ~ I(x - sd(x))", "no function 'sd'"),
        ("y ~ __import__('os')", "no function '__import__'"),
        ("y ~ lgo(x)", "no function 'lgo'"),
        ("y ~ log(x, 2, 3)", "wrong arguments"),
        ("y ~ offset(x)", "an offset, which only a GLM, the elastic net, a GAM and boosting take"),
        ("y ~ log(f)", "needs numbers"),
        ("y ~ log(z)", r"'log\(z\)' is infinite or undefined in 2 rows, the first in row 2"),
        ("y ~ I(sqrt(z) > 1)", "undefined in 1 row, in row 2"),
        ("y ~ I(3)", "one value for each row"),
        ("y ~ log(.)", "only as a term"),
        ("y ~ X", "lacks: 'X'. Did you mean 'x'"),
        ("y ~ . - w", "lacks: 'w'"),
        ("w ~ x", "response uses a column that the table lacks: 'w'"),
        ("y ~ y + x", "is the response"),
        ("y x", "from character 3"),
        ("y", "has no '~'"),
        ("y ~ (x", "ends too soon"),
        ("y ~ x; z", "from character 6"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested more than 50"),
        ("y ~ " + "x + " * 60_000 + "x", "limit is 200,000"),
        ("y ~ " + " * ".join(f"I(x + {i})" for i in range(30)), "more than 100,000 interactions"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(islay.IslayError, match=message):
        learn(formula)


def test_thousands_of_terms():
    table = pd.DataFrame(np.ones((2, 3000))).add_prefix("v").assign(y=[0, 1])
    assert learn("y ~ " + " + ".join(f"log(v{i})" for i in range(3000)), table).X.shape == (2, 3000)


def test_random_formulas_give_a_design_or_a_clear_error(rng):
    atoms = ["x", "z", "f", "g", ".", "1", "0", "2.5", "3", "Inf", "'a'", "TRUE", "c(1, 2)", "[]"]
    shapes = [f"{{}} {operator} {{}}" for operator in ["+", "+", "-", "*", ":", "^", "/", "==", "<", "&", "%in%"]]
    shapes += [
        f"{function}({{}})" for function in ["I", "I", "I", "log", "factor", "scale", "", "c", "mean", "ordered"]
    ]
    shapes += [
        "-{}",
        "!{}",
        "log({}, base = {})",
        "bs({}, {})",
        "poly({}, 2)",
        "ns({}, knots = {})",
        "cut({}, {})",
        "step({}, {})",
        "piecewise({}, {}, 1)",
        "I(x = {})",
        "C({}, sum)",
        "relevel({}, {})",
        "factor({}, {})",
        "quantile({}, {})",
        "ifelse({}, {}, 1)",
    ]

    def expression(depth):
        return (
            rng.choice(atoms) if depth == 0 else rng.choice(shapes).format(*map(expression, rng.integers(0, depth, 2)))
        )

    fitted = 0
    for _ in range(2000):
        text = expression(4)
        try:
            training = learn(f"y ~ {text}" if rng.random() < 0.8 else f"{text} ~ x", classify=rng.random() < 0.3)
        except islay.IslayError:
            continue
        fitted += 1
        assert parse_expression(parse_expression(text).text) == parse_expression(text)
        assert np.isfinite(training.X).all()
        assert_array_equal(encode(training.design, TABLE), training.X)
    assert fitted > 100


def test_mistyped_formulas_give_a_design_or_a_clear_error(rng):
    signs, fitted = [*"~+-*:^/()[],=.`'\"\\ 0e9_%!<&|;#$@{\n\x00\ud800é²٣"], 0
    for _ in range(3000):
        text = list(rng.choice(["log(y + 9) ~ bs(x, df=4) * f - 1", "y ~ I(g %in% c('a', 2e1)) + (`x` + z)^2"]))
        for position in rng.integers(len(text) - 3, size=rng.integers(1, 4)):
            text[position : position + rng.integers(2)] = [signs[rng.integers(len(signs))]][: rng.integers(2)]
        try:
            assert np.isfinite(learn("".join(text)).X).all()
            fitted += 1
        except islay.IslayError:
            continue
    assert fitted > 100


def test_columns_called_t_and_f_are_columns(mixed, tmp_path):
    table = mixed.assign(T=mixed.b - 5, F=mixed.g)
    assert_array_equal(learn("z ~ pmax(a, y=T)", table).X[:, 0], np.maximum(table.a, table["T"]))
    formula = "pmin(z, y={T}) ~ {F} + s(a, by={F}, k=4) + te(x=b, z={T}, k=3) + pmax(a, y={T})"
    renamed = table.rename(columns={"T": "heat", "F": "kind"})
    wanted = islay.GAMRegressor(formula.format(T="heat", F="kind")).fit(renamed).predict(renamed)
    islay.GAMRegressor(formula.format(T="T", F="F")).fit(table).save(tmp_path / "m")
    assert_allclose(islay.load(tmp_path / "m").predict(table), wanted)


@pytest.mark.parametrize("table", [TABLE, TABLE.assign(T=Z, F=Z)], ids=["no such columns", "such columns"])
def test_t_and_f_are_short_forms_where_only_a_logical_value_will_do(table):
    formula = "y ~ bs(x, intercept={0}) + poly(z, 2, raw={0}) + cut(x, c(1, 3, 6), right={1}, include.lowest={0})"
    assert_array_equal(learn(formula.format("T", "F"), table).X, learn(formula.format("TRUE", "FALSE"), table).X)


def test_the_grammar_knows_every_logical_argument():
    parameters = [parameter for function in FUNCTIONS.values() for parameter in signature(function).parameters.values()]
    names = {parameter.name for parameter in parameters if isinstance(parameter.default, bool)}
    names |= {"ordered", "include_lowest"}  # whose defaults depend on the other arguments
    assert names | {in_r for in_r, name in KEYWORDS.items() if name in names} == LOGICAL_ARGUMENTS
