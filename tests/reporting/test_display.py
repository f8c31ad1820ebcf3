"""What people see of a summary: its digits, headings and scale, and its Markdown and LaTeX."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import islay
from islay.reporting.digits import formatted, formatted_rows
from islay.reporting.summary import Summary, SummaryTable

NASTY = ["a|b", "*x* _y_", "<b>&amp;", "$1 and $2", "[a](b)", "back\\slash`q`", "50% #1 {x} ~y~ ^z", "1e+05"]


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("estimate", 39.935861, "39.94"),
        ("estimate", -0.1500004, "-0.1500"),
        ("estimate", 9.99996, "10.00"),
        ("estimate", 0.1, "0.1"),
        ("estimate", -0.0, "0"),
        ("estimate", 3.03345e-6, "3.033e-06"),
        ("estimate", 1997.2, "1997"),
        ("estimate", 123456.7, "123,457"),
        ("estimate", 1.23456e12 + 0.5, "1.235e+12"),
        ("p_value", 0.0, "<2e-16"),
        ("f_p_value", 1e-80, "<2e-16"),
        ("p_value", 0.051047, "0.0510"),
        ("aic", 1234567.89, "1,234,567.9"),
        ("null_deviance", 234.672, "234.67"),
        ("residual_df", 2992.37, "2,992.4"),
        ("rows", 1234567, "1,234,567"),
        ("converged", True, "yes"),
    ],
)
def test_digits(key, value, text):
    assert formatted(key, value) == text


def test_numbers_that_are_compared_get_the_digits_to_differ():
    assert formatted_rows(["error"], [(0.12341,), (0.12344,)], 3) == [["0.12341"], ["0.12344"]]
    assert formatted_rows(["error"], [(0.12341,), (0.12341 + 1e-12,)], 3) == [["0.123"], ["0.123"]]
    assert formatted_rows(["", ""], [(2005.31234, 2005.71234)], 4) == [["2005.31", "2005.71"]]
    assert formatted_rows(["lower", "upper"], [(1997.1234, 1997.4321)], 4) == [["1997.12", "1997.43"]]


def test_a_linear_summary_has_t_values_and_no_empty_column():
    model = islay.LinearRegression("progression ~ bmi").fit(islay.read_table("example:diabetes"))
    summary = model.summary()
    for text in (str(summary), summary._repr_html_(), summary.to_markdown(), summary.to_latex()):
        assert "t value" in text
        assert "Status" not in text
    assert "&lt;2e-16" in summary._repr_html_()
    pd.testing.assert_frame_equal(summary.table("coefficients").to_pandas(), pd.DataFrame(model.coefficient_table()))
    assert summary.to_pandas()["facts"].loc[0, "aic"] == model.aic_
    assert islay.to_markdown(model.coefficient_table()) == summary.table("Coefficients").to_markdown()
    assert islay.to_latex(model.coefficient_table()) == summary.table("coefficients").to_latex()
    assert "| 5% | 95% |" in re.sub(" +", " ", islay.to_markdown(model.coefficient_table(0.9)))
    with pytest.raises(islay.OptionError, match="coefficients"):
        summary.table("coefficient")


def test_the_modelled_class_and_the_scale_are_stated(iris):
    two = iris[iris["species"] != "setosa"]
    text = str(islay.LogisticRegression("species ~ sepal_width", positive="versicolor").fit(two).summary())
    assert "log odds of versicolor against virginica" in text
    assert "z value" in text
    assert "log odds of each class against setosa" in str(
        islay.LogisticRegression("species ~ sepal_width").fit(iris).summary()
    )
    assert "log of the mean of days" in str(Summary("", {"response": "days", "link": "log"}))


def test_anova_shows_as_a_summary_and_keeps_its_digits(iris):
    table = islay.anova(*(islay.LinearRegression(f"petal_width ~ {x}").fit(iris) for x in ("1", "petal_length")))
    assert "<2e-16" in repr(table)
    assert "NaN" not in repr(table) + table._repr_html_()
    assert 0 < table["p_value"][1] < 1e-80
    assert type(table[["F"]]) is pd.DataFrame


def test_users_text_survives_markdown():
    table = SummaryTable("means", ("term", *NASTY), [(name, *range(len(NASTY))) for name in NASTY], names_from=1)
    notes = ("1. first", "- second", "# third", "---")
    page = MarkdownIt().enable(["table", "strikethrough"]).render(Summary("T", {}, (table,), notes).to_markdown())
    assert list(map(html.unescape, re.findall(r"<th [^>]*>(.*?)</th>", page))) == ["Term", *NASTY]
    assert list(map(html.unescape, re.findall(r'<td style="text-align:left">(.*?)</td>', page))) == NASTY
    assert tuple(re.findall(r"<p>(.*?)</p>", page)) == notes


def test_users_text_is_escaped_in_latex():
    latex = islay.to_latex(pd.DataFrame({"term": ["[a]_b & 5% \\x", "1e+05", "a--b\n"], "estimate": [-1e-7, 1, 2]}))
    assert r"{[}a{]}\_b \& 5\% \textbackslash{}x & $-1 \times 10^{-7}$ \\" in latex
    assert "\n1e+05 " in latex
    assert r"a-{}-b\textbackslash{}n" in latex


def test_exports_have_every_row_and_any_index():
    frame = pd.DataFrame({"x": np.arange(60) / 7, "empty": np.nan}, index=[f"r{i}" for i in range(60)])
    lines = islay.to_markdown(frame, digits=2, labels={"x": "Dose"}).splitlines()
    assert [len(lines), lines[0].split(), lines[-1]] == [62, ["|", "|", "Dose", "|"], "| r59 |  8.4 |"]
    with pytest.raises(islay.InputTypeError, match="DataFrame"):
        islay.to_latex([1])
    with pytest.raises(islay.OptionError, match="digits"):
        islay.to_latex(frame, digits=0)


def test_the_command_prints_each_format(run):
    assert "| Term " in run("fit data.csv 'z ~ a' -m linear -o m.islay --format markdown").out
    assert r"\toprule" in run("summary m.islay --format latex").out
    assert json.loads(run("summary m.islay --format json").out) == json.loads(run("summary m.islay --json").out)
    assert run("assess m.islay data.csv --format markdown").out.startswith("### ")
    assert "Give one" in run("summary m.islay --json --format latex", status=2).err
