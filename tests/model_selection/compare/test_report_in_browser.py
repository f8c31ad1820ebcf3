"""The report in Chromium, on a wide screen, on a phone and in print: nothing is clipped, overlaps or is too small."""

import os
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.linear_model import RidgeClassifier

import islay
from islay.catalog import MODEL_TITLES, MODELS

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed."), pytest.mark.xdist_group("browser")]

WIDE, PHONE, A4 = (1280, 720), (390, 844), (680, 1000)  # the last is the page within its margins
MIN_TEXT_PIXELS = 11.5  # which is over 8 points in print
MIN_LABEL_PIXELS = 8

# It returns a sentence for each fault. Only what is in a box that scrolls may be wider than its place.
FIND_FAULTS = """([minPixels, mayScroll]) => {
  const faults = [], width = document.documentElement.clientWidth, lines = [];
  if (document.documentElement.scrollWidth > width) faults.push("The page scrolls sideways.");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = document.createRange();
    if (!node.data.trim()) continue;
    range.selectNodeContents(node);
    const cell = parent.closest("td, th, dd, p, li, figcaption, h1, h2, h3, nav, dl").getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (parseFloat(getComputedStyle(parent).fontSize) < minPixels) faults.push(`Too small: ${node.data}`);
      const isInside = box.left >= cell.left - 1 && box.right <= cell.right + 5;
      if (!isInside || (!parent.closest(".scroll") && box.right > width)) faults.push(`Clipped: ${node.data}`);
      lines.push({box, name: node.data});
    }
  }
  for (const image of document.images) {
    if (!image.naturalWidth) faults.push(`Not shown: ${image.alt}`);
    lines.push({box: image.getBoundingClientRect(), name: image.alt});
  }
  lines.sort((a, b) => a.box.top - b.box.top);
  lines.forEach((a, i) => {
    for (let j = i + 1; j < lines.length && lines[j].box.top < a.box.bottom - 3; j++) {
      const b = lines[j];
      if (Math.min(a.box.right, b.box.right) - Math.max(a.box.left, b.box.left) > 1)
        faults.push(`Overlap: ${a.name} and ${b.name}`);
    }
  });
  for (const box of document.querySelectorAll(".scroll")) {
    if (box.scrollWidth <= box.clientWidth + 1) continue;
    const hint = box.previousElementSibling, first = box.querySelector("td"), name = box.textContent.slice(0, 60);
    if (!mayScroll) faults.push(`Too wide: ${name}`);
    else if (!hint?.matches(".hint") || !hint.checkVisibility()) faults.push(`It scrolls with no hint: ${name}`);
    else if (first) {
      box.scrollLeft = box.scrollWidth;
      const names = first.getBoundingClientRect();
      if (names.left < 0 || names.right > 0.6 * width) faults.push(`The row names are lost or hide the rest: ${name}`);
      box.scrollLeft = 0;
    }
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_page()
        browser.close()


def visible_labels(figure):
    labels = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        labels += axes.texts
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = [
                tick for tick in axis.get_major_ticks(len(axis.get_majorticklocs())) if low <= tick.get_loc() <= high
            ]
            labels += [axis.label, *(label for tick in ticks for label in (tick.label1, tick.label2))]
    return [label for label in labels if label.get_visible() and label.get_text()]


def label_faults(figure):
    """A browser cannot read the text in an image, so Matplotlib measures it."""
    labels = visible_labels(figure)
    boxes = {label: label.get_window_extent() for label in labels}
    frame = figure.bbox.padded(1)
    faults = [f"Clipped: {label}" for label, box in boxes.items() if frame.count_contains(box.corners()) < 4]
    upright = [label for label in labels if label.get_rotation() % 90 == 0]  # a slanted label's box is mostly empty
    return faults + [
        f"Overlap: {first} and {second}"
        for first, second in combinations(upright, 2)
        if boxes[first].padded(-1).overlaps(boxes[second].padded(-1))
    ]


@pytest.fixture
def check(page, tmp_path, monkeypatch):
    figures, savefig = [], Figure.savefig

    def keep(figure, *arguments, **options):
        savefig(figure, *arguments, **options)
        figure.draw_without_rendering()
        figures.append(figure)

    monkeypatch.setattr(Figure, "savefig", keep)

    def check(result):
        result.report(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        assert [fault for figure in figures for fault in label_faults(figure)] == []
        smallest = {round(96 * each.get_figwidth()): 99 for each in figures}
        for figure in figures:
            width = round(96 * figure.get_figwidth())
            smallest[width] = min(smallest[width], *(label.get_fontsize() for label in visible_labels(figure)), 99)
        for size, media in ((A4, "print"), (WIDE, "screen"), (PHONE, "screen")):
            page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
            page.emulate_media(media=media)
            assert page.evaluate(FIND_FAULTS, [MIN_TEXT_PIXELS, size == PHONE]) == []
        widths = page.eval_on_selector_all(
            "img", "images => images.map(image => [parseInt(image.style.getPropertyValue('--width')), image.width])"
        )
        assert min(smallest[natural] * 96 / 72 * shown / natural for natural, shown in widths) >= MIN_LABEL_PIXELS
        return page

    return check


def table_with_effects(rng, n_rows=240, noise=500):
    table = pd.DataFrame({"income": rng.lognormal(10, 1, n_rows), "age": rng.uniform(18, 80, n_rows)})
    table["region"] = rng.choice(["north", "south", "east"], n_rows)
    table["spend"] = 900 * np.log(table.income) + 40 * table.age + 700 * (table.region == "east")
    table["spend"] += rng.normal(0, noise, n_rows)
    table["buys"] = np.where(table.spend > table.spend.median(), "yes", "no")
    return table


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_as_the_winner(check, rng, name):
    kind, table = MODELS[name], table_with_effects(rng)
    if name == "margin":  # which needs classes that a line separates
        table = table_with_effects(rng, noise=0).eval("income = log(income)")
    takes_classes = kind.classification and (not kind.regression or list(MODELS).index(name) % 2)
    predictors = "log(income) + age" if name == "loess" else "income + age + region"
    result = islay.compare(f"{'buys' if takes_classes else 'spend'} ~ {predictors}", table, models=[name], cv=3)
    assert result.best_name == name
    page = check(result)
    first_screen = page.locator("header")
    assert first_screen.bounding_box()["height"] < PHONE[1]
    assert MODEL_TITLES[name] in first_screen.inner_text()
    assert "As age goes from" in first_screen.inner_text()


def test_the_baseline_and_another_librarys_model_as_the_winner(check, rng):
    table = table_with_effects(rng).assign(noise=rng.normal(size=240))
    assert "It uses no predictor." in check(islay.compare("noise ~ age", table, models=["knn"], cv=3)).inner_text(
        "header"
    )
    result = islay.compare("buys ~ age + region", table, models={"today": RidgeClassifier()}, cv=3)
    assert "RidgeClassifier (today)" in check(result).inner_text("header")


@pytest.mark.parametrize(("name", "n_classes"), [("lda", 40), ("logistic", 6), ("tree", 12)])
def test_many_classes(check, rng, name, n_classes):
    codes = rng.integers(0, n_classes, 600)
    table = pd.DataFrame(rng.normal(size=(n_classes, 3))[codes] + 0.7 * rng.normal(size=(600, 3)), columns=list("abc"))
    table["kind"] = [f"a rather long name of a kind, number {code}" for code in codes]
    check(islay.compare("kind ~ .", table, models=[name], cv=3))


@pytest.mark.parametrize(("name", "response"), [("linear", "spend"), ("forest", "buys"), ("gam", "buys")])
def test_long_names(check, rng, name, response):
    table = table_with_effects(rng).drop(columns="buys" if response == "spend" else "spend")
    for column in table.select_dtypes(exclude="number"):
        table[column] = "An answer that someone has typed out at great length, which is " + table[column]
    table.columns = [f"q{index}_{'what_is_the_' * 6}{column}" for index, column in enumerate(table)]
    check(islay.compare(f"{table.columns[-1]} ~ .", table, models={"my_own_" * 8: name}, cv=3))


@pytest.mark.parametrize("name", ["lasso", "lda", "forest"])
def test_200_columns(check, rng, name):
    table = pd.DataFrame(rng.normal(size=(300, 200))).add_prefix("gene_")
    table["y"] = np.where(3 * table.gene_7 - 2 * table.gene_150 + rng.normal(size=300) > 0, "ill", "well")
    page = check(islay.compare("y ~ .", table, models=[name], cv=3))
    assert "matter most are gene_7" in page.inner_text("header")


def test_users_text_stays_text_and_every_link_leads_to_a_section(check, rng):
    names = {"income": "<img src=x onerror=alert(1)>", "age": r"$\frac$", "buys": "</title><script>"}
    table = table_with_effects(rng).drop(columns="spend")
    table["buys"] = table.buys.map({"yes": r"$\oops$</td>", "no": '"><b>{{ 7 * 7 }}\x1b[31m'})
    page = check(islay.compare("`</title><script>` ~ .", table.rename(columns=names), models={"<i>": "lda"}, cv=3))
    assert page.locator("script, b, i, link, [onerror], img:not([src^='data:image/png'])").count() == 0
    text = page.inner_text("body")
    assert all(words in text for words in (*names.values(), "{{ 7 * 7 }}", r"$\oops$</td>"))
    assert "\x1b" not in text
    targets = page.eval_on_selector_all("nav a", "links => links.map(link => link.getAttribute('href'))")
    assert targets == ["#effects", "#thresholds", "#errors", "#ranking", "#data", "#model", "#tuning"]
    for target in targets[:-1]:
        page.click(f"nav a[href='{target}']")
        assert abs(page.locator(f"{target} h2").bounding_box()["y"]) < 50
        page.click(f"{target} h2 a")
