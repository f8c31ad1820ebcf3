"""The HTML report of a comparison."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import islay


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def page_of(result, tmp_path):
    result.report(tmp_path / "r.html")
    return Page(tmp_path / "r.html")


def test_the_report_stands_alone_and_keeps_names_as_text(rng, tmp_path):
    table = pd.DataFrame({"<script>": rng.normal(size=400), r"$\frac$": rng.choice(["<b>", "{{ 7 * 7 }}"], 400)})
    table["$y$"] = np.where(table["<script>"] + 0.5 * rng.normal(size=400) > 1.6, r"$\oops$</td>", "\x1b[31m")
    result = islay.compare("`$y$` ~ .", table, models={"<i>": "lda", "knn": "knn"}, cv=3)
    page = page_of(result, tmp_path)
    assert not {"script", "b", "i", "link"} & {tag for tag, _ in page.tags}
    assert all(attributes["href"].startswith("#") for tag, attributes in page.tags if tag == "a")
    assert {attributes["src"][:14] for tag, attributes in page.tags if tag == "img"} == {"data:image/png"}
    for words in ("<script>", r"$\frac$", "{{ 7 * 7 }}", "is rare", result.verdict, "Sensitivity"):
        assert words in page.text
    assert "\x1b" not in page.text + str(result)


@pytest.mark.parametrize("formula", ["z ~ a + g", "g ~ z + a", "b ~ flag"])
def test_the_report_and_the_summary_start_with_the_same_headline(mixed, tmp_path, formula):
    result = islay.compare(formula, mixed, models=["tree"], cv=3)
    first_screen = page_of(result, tmp_path).text.partition("Back to the summary")[0]
    assert "".join(result.headline.split()) in "".join(first_screen.split())
    assert str(result).startswith(f"Comparison\n\n{result.headline}\n\n")


def test_every_figure_has_a_label_and_a_definition(mixed, tmp_path):
    islay.compare("y ~ a + b", mixed, models=["logistic"], cv=3).report(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    headings, defined = (set(re.findall(rf"<{tag}\b[^>]*>([^<]*)<", html)) for tag in ("th", "dt"))
    figures = {"Log loss", "Standard error", "2.5%", "AUC", "PR-AUC", "Brier score", "False positives", "p-value"}
    assert figures <= headings & defined
    assert not [label for label in headings | defined if "_" in label]
    assert "Error" not in headings  # which would be a second name for the log loss


def test_a_figure_has_one_value_throughout(mixed, tmp_path):
    result = islay.compare("z ~ a + b + g", mixed, models=["linear", "ridge"], cv=3)
    text, chosen = page_of(result, tmp_path).text, result.validations[result.best_name]
    error = re.search(r"typical error in z is ([\d.]+) \(RMSE\)", text)[1]
    assert float(error) == pytest.approx(chosen.error, rel=5e-3)
    assert f'<td class="number">{error}</td>' in (tmp_path / "r.html").read_text()
    assert text.count("R-squared") == 2  # its column and its definition, and not that of the training rows


def test_coefficients_come_early_and_from_the_most_significant(mixed, tmp_path):
    result = islay.compare("z ~ k + b + a", mixed, models=["linear"], cv=3)
    text = page_of(result, tmp_path).text.partition("Coefficients, from")[2].partition("Back to the summary")[0]
    assert re.findall(r"^(\(Intercept\)|[abk])-?\d", text, re.MULTILINE) == ["a", "b", "k", "(Intercept)"]
