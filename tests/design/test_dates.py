"""Dates and times, from every source, in formulas and in plots."""

import io
from datetime import datetime, time, timedelta
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from islay.io.sources import splitting

DAYS = [datetime(2024, 1, 31), datetime(2023, 12, 5), None]


def read(tmp_path, cells, **options):
    (tmp_path / "t.csv").write_text("when;x\n" + "".join(f"{cell};1\n" for cell in cells))
    return [None if pd.isna(value) else value for value in islay.read_table(tmp_path / "t.csv", **options).when]


@pytest.fixture
def daily(rng):
    when = pd.date_range("2021-01-01", periods=800)
    days = np.arange(800)
    return pd.DataFrame({"when": when, "y": days / 200 + 2 * (when.day_of_week >= 5) + rng.normal(size=800) / 5})


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d%b%Y",
    ],
)
def test_a_file_may_write_dates_in_any_usual_form(tmp_path, form):
    assert read(tmp_path, [day.strftime(form) if day else "NA" for day in DAYS]) == DAYS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["2024-01-31 14:05", "2024-02-01T00:00:01.5"],
            [datetime(2024, 1, 31, 14, 5), datetime(2024, 2, 1, 0, 0, 1, 500_000)],
        ),
        (["1/31/2024 2:05 PM", "2/1/2024 12:10 am"], [datetime(2024, 1, 31, 14, 5), datetime(2024, 2, 1, 0, 10)]),
        (
            ["2024-01-31T10:00+01:00", "2024-07-31T10:00+02:00"],
            pd.to_datetime(["2024-01-31 09:00Z", "2024-07-31 08:00Z"]),
        ),
        (["31/12/9999 14:05", "1/2/1500 0:10"], [datetime(9999, 12, 31, 14, 5), datetime(1500, 2, 1, 0, 10)]),
        (["09:30", "17:05:10"], [timedelta(hours=9.5), timedelta(hours=17, seconds=310)]),
        (["Jan 2024", "Mar 2024"], [datetime(2024, 1, 1), datetime(2024, 3, 1)]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1:10", "1:20"], ["1:10", "1:20"]),
        (["2010-11", "2011-12"], ["2010-11", "2011-12"]),
    ],
)
def test_times_and_what_only_looks_like_them(tmp_path, cells, expected):
    assert read(tmp_path, cells) == list(expected)


def test_the_order_of_day_and_month_is_never_guessed(tmp_path):
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(islay.DataError, match=r"'01/02/2024' in column 'when', line 2.*--dayfirst \(dayfirst=True\)"):
        read(tmp_path, cells)
    assert [read(tmp_path, cells, dayfirst=order)[0].month for order in (True, False)] == [2, 1]
    assert read(tmp_path, [*cells, "13/04/2024"])[0].month == 2
    assert read(tmp_path, cells, text=["when"]) == cells
    with pytest.raises(islay.DataError, match=r"'04/13/2024' .* line 5, is not a date with the day first"):
        read(tmp_path, [*cells, "13/04/2024", "04/13/2024"])
    with pytest.raises(islay.DataError, match=r"'2024-02-30' .* line 4, is not a date"):
        read(tmp_path, ["2024-02-01", "2024-02-02", "2024-02-30"])


def test_a_spreadsheets_numbers_for_dates_are_reported(tmp_path):
    with pytest.warns(islay.IslayWarning, match=r"45299 may be a spreadsheet's number for a date.*--numeric when"):
        assert read(tmp_path, ["45299", "45302"]) == [45299, 45302]
    assert read(tmp_path, ["45299", "45302"], numeric=["when"]) == [45299, 45302]
    assert read(tmp_path, ["1", "45302"]) == [1, 45302]


def test_the_pieces_of_a_file_share_one_order(daily, run, monkeypatch):
    monkeypatch.setattr(splitting, "TEXT_BYTES", 200)
    monkeypatch.setattr(splitting, "_MIN_HEAD_BYTES", 10)
    daily.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    for how in ("", "--out-of-core"):
        run(f"fit t.csv 'y ~ .' -m linear -o m.islay {how}")
        assert_allclose(islay.load("m.islay").coef_, islay.LinearRegression("y ~ .").fit(daily).coef_)


SOURCES = {
    "nanoseconds": lambda table: table.astype({"when": "datetime64[ns]"}),
    "date objects": lambda table: table.assign(when=table.when.dt.date),
    "ISO text": lambda table: table.assign(when=table.when.dt.strftime("%Y-%m-%d")),
    "day-first categories": lambda table: table.assign(when=table.when.dt.strftime("%d/%m/%Y").astype("category")),
    "a time zone": lambda table: table.assign(when=table.when.dt.tz_localize("Asia/Tokyo")),
    "periods": lambda table: table.assign(when=table.when.dt.to_period("D")),
    "Polars": lambda table: pl.from_pandas(table).cast({"when": pl.Date}),
    "Arrow": pa.table,
}


@pytest.mark.parametrize("convert", SOURCES.values(), ids=SOURCES)
def test_in_a_formula_a_date_is_a_number_of_days(daily, convert):
    daily.loc[3, "when"] = pd.NaT
    days = (daily.when - pd.Timestamp(0)).dt.days
    expected = islay.LinearRegression("y ~ when", missing="impute").fit(daily.assign(when=days))
    model = islay.LinearRegression("y ~ when", missing="impute").fit(convert(daily))
    assert_allclose([model.intercept_, *model.coef_], [expected.intercept_, *expected.coef_])
    for rows in (slice(3, 4), slice(1, 2), slice(0, 30)):
        assert_allclose(model.predict(convert(daily[rows])), expected.predict(daily.assign(when=days)[rows]))


def test_the_parts_of_a_date_are_those_of_pandas(rng):
    when = pd.Series(pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, 500) // 1800 * 1800, unit="s"))
    encoder = islay.FormulaTransformer("~ year(when) + month(when) + weekday(when) + yday(when) + hour(when)")
    expected = np.c_[when.dt.year, when.dt.month, when.dt.day_of_week + 1, when.dt.day_of_year, when.dt.hour]
    assert_array_equal(encoder.fit_transform(when.to_frame("when")), expected)
    with pytest.raises(islay.DataError, match="needs a column of dates"):
        encoder.fit({"when": [1, 2]})


def test_new_rows_are_read_on_the_clock_of_the_training_rows():
    table = pd.DataFrame({"when": pd.date_range("2024-06-01", periods=24, freq="h", tz="Europe/Paris")})
    encoder = islay.FormulaTransformer("~ hour(when)").fit(table)
    assert encoder.transform(table.assign(when=table.when.dt.tz_convert("UTC")))[:, 0].tolist() == list(range(24))


def test_a_time_of_day_is_a_share_of_a_day():
    table = pd.DataFrame({"at": [time(6), time(18, 30)], "took": pd.to_timedelta([36, 12], unit="h")})
    assert_allclose(
        islay.FormulaTransformer("~ at + hour(at) + took").fit_transform(table), [[0.25, 6, 1.5], [18.5 / 24, 18, 0.5]]
    )


@pytest.mark.parametrize(
    ("when", "parts"),
    [
        (pd.date_range("2021-01-01", periods=800), ["month", "weekday"]),
        (pd.date_range("2021-01-01", periods=100), ["weekday"]),
        (pd.date_range("2021-01-01", periods=60, freq="MS"), ["month"]),
        (pd.date_range("2021-01-01", periods=100, freq="h"), ["hour"]),
    ],
)
def test_the_dot_gives_the_trend_and_the_parts_whose_cycles_are_covered(when, parts):
    def terms(formula):
        names = islay.FormulaTransformer(formula).fit({"when": when, "x": range(len(when))}).get_feature_names_out()
        return list(dict.fromkeys(name.rstrip("0123456789") for name in names))

    assert terms("~ .") == ["when", *(f"factor({part}(when))" for part in parts), "x"]
    assert terms("~ . - when") == ["x"]
    assert terms("~ when") == ["when"]


def test_a_formula_can_hold_dates(daily):
    model = islay.LinearRegression("y ~ I(when >= '2022-01-01') + step(when, cuts='2021-06-01')").fit(daily)
    by_hand = np.c_[daily.when >= "2022-01-01", daily.when >= "2021-06-01"]
    assert_allclose(model.coef_, islay.LinearRegression().fit(by_hand, daily.y).coef_)
    assert model.design_names_[1].endswith("[2021-06-01, Inf)")
    assert islay.LinearRegression("y ~ factor(when)").fit(daily[:2]).design_names_.tolist() == [
        "factor(when)2021-01-02"
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_smooth_of_a_files_dates_is_a_trend(daily, run, suffix):
    getattr(daily, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(f"t.{suffix}", index=False)
    assert "Dates: when (2021-01-01 to 2023-03-11)" in run(f"fit t.{suffix} 'y ~ s(when)' -m gam -o m.islay").err
    expected = islay.GAMRegressor("y ~ s(when)").fit(daily.assign(when=range(800))).predict({"when": range(800)})
    assert_allclose(pd.read_csv(io.StringIO(run(f"predict m.islay t.{suffix}").out)).prediction, expected, 1e-6)


def test_next_months_file_is_read_in_the_order_of_the_training_file(daily, run):
    daily.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    run("fit t.csv 'y ~ when' -m linear -o m.islay")
    Path("new.csv").write_text("when\n01/04/2023\n")
    model = islay.load("m.islay")
    april, january = model.predict({"when": pd.to_datetime(["2023-04-01", "2023-01-04"])})
    assert float(run("predict m.islay new.csv").out.split()[1]) == model.predict({"when": "01/04/2023"})[0] == april
    assert float(run("predict m.islay new.csv --monthfirst").out.split()[1]) == january
    with pytest.raises(islay.DataError, match="'when' must hold dates"):
        model.predict({"when": 19_000})


def test_dates_that_are_asked_for_as_text_stay_levels(daily, tmp_path):
    pd.concat([daily[:20]] * 3).to_csv(tmp_path / "t.csv", index=False)
    table = islay.read_table(tmp_path / "t.csv", text=["when"])
    assert len(islay.LinearRegression("y ~ when").fit(table).coef_) == 19


def test_dates_are_shown_as_dates(daily):
    for model, axes in [(islay.GAMRegressor("y ~ s(when)"), None), (islay.BoostingRegressor("y ~ when"), "when")]:
        figure = model.fit(daily).plot(daily, axes=axes)
        figure.draw_without_rendering()
        assert "2022" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert model.partial_dependence(daily, "when").index[0] == daily.when[0]
    step = daily.assign(y=1.0 * (daily.when >= "2022-03-01"))
    assert "when < 2022-02-28 12:00:00" in islay.TreeRegressor("y ~ when").fit(step).rules()


def test_day_first_dates_order_the_folds_by_time(daily):
    def folds(when):
        return islay.cross_validate(
            islay.LinearRegression("y ~ 1"), daily.assign(when=when), ordered="when"
        ).predictions.fold

    text = daily.when.dt.strftime("%d/%m/%Y")
    assert folds(text.astype("category")).equals(folds(daily.when))
    assert folds(text).equals(folds(daily.when))
    for unclear in (text.where(daily.when.dt.day < 13, "01/02/2021"), daily.when.dt.month_name()):
        with pytest.raises(islay.DataError, match=r"dayfirst=|ordered categorical"):
            folds(unclear.astype("category"))


def test_parquet_keeps_the_zone_that_pandas_wrote(tmp_path):
    times = pd.date_range("2024-01-01", periods=5, freq="70D", tz="America/New_York")
    pd.DataFrame({"when": times}).to_parquet(tmp_path / "t.parquet")
    assert islay.read_table(tmp_path / "t.parquet").when.dt.hour.tolist() == [0] * 5


def test_seasons_stay_text(tmp_path):
    seasons = [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2019)]
    assert read(tmp_path, seasons) == seasons


@pytest.mark.parametrize("cell", ["2024-01-02 99:00", "2024-01-02 13:05 AM"])
def test_an_impossible_hour_is_named(tmp_path, cell):
    with pytest.raises(islay.DataError, match=cell):
        read(tmp_path, ["2024-01-01 10:00", "2024-01-03 11:00", cell])


def test_a_short_year_that_comes_first_is_not_taken_for_the_day(tmp_path):
    days = pd.date_range("2023-01-01", periods=100)
    with pytest.raises(islay.DataError, match="If the year is first"):
        read(tmp_path, days.strftime("%y-%m-%d"))
    assert read(tmp_path, days.strftime("%d-%m-%y")) == days.tolist()


@pytest.mark.parametrize("cell", ["2023-02-30", "unknown"])
def test_a_bad_value_among_a_tables_dates_is_named(daily, cell):
    table = daily.assign(when=[cell, *daily.when.astype(str)[1:]])
    with pytest.raises(islay.DataError, match=f"holds dates, but also '{cell}'"):
        islay.LinearRegression("y ~ when").fit(table)


def test_text_dates_are_found_past_a_blank_partition(daily):
    table = daily.assign(when=daily.when.astype(str).where(daily.index >= 300))
    model = islay.LinearRegression("y ~ when", missing="impute").fit(dd.from_pandas(table, 4))
    assert model.design_names_.tolist() == ["when", "is.na(when)"]


@pytest.mark.parametrize("levels", [["08:00", "12:30", "17:00"], ["31/01/2024", "29/02/2024", "31/03/2024"]])
def test_levels_and_classes_match_whether_they_are_text_or_times(run, levels):
    table = pd.DataFrame({"slot": levels * 10, "y": np.tile([1.0, 5, 2], 10) + np.arange(30) / 1000})
    table.to_csv("t.csv", index=False)
    model = islay.LinearRegression("y ~ slot").fit(table)
    assert_allclose(model.predict(islay.read_table("t.csv")), model.predict(table))
    run("fit t.csv 'slot ~ y' -m lda -o m.islay")
    assert '"accuracy": 1' in run("assess m.islay t.csv --json").out


def test_a_gam_draws_a_calendar_factor_against_its_levels(daily):
    figure = islay.GAMRegressor("y ~ .").fit(daily).plot(daily)
    (panel,) = (axes for axes in figure.axes if axes.get_xlabel() == "weekday(when)")
    assert [label.get_text() for label in panel.get_xticklabels()] == list("1234567")
