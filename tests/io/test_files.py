import csv
import gzip
import io
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import python_calamine

from islay.errors import DataError, InputTypeError, IslayWarning, OptionError
from islay.io import read_table
from islay.io.column_types import conversion
from islay.io.csv import bounds, parsing
from islay.runtime import memory

CLEAN = "age,wage,town\n31,1.5,Köln\n45,-20.25,Bonn\n"
EXPECTED = {"age": [31, 45], "wage": [1.5, -20.25], "town": ["Köln", "Bonn"]}
SHEET = [["age", "wage", "town"], [31, 1.5, "Köln"], [45, -20.25, "Bonn"]]


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


def values(table):
    return {name: [None if pd.isna(value) else value for value in table[name]] for name in table}


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).rstrip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "quoted": '"age","wage","town"\n"31","1.5","Köln"\n"45","-20.25","Bonn"\n',
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Wages, 2024\n\n" + CLEAN.replace(",", ";"),
    "padded title": "Wages,,\n,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": "age,wage,town\n31,1.5,Köln,\n45,-20.25,Bonn,\n",
    "row names": ",age,wage,town\n0,31,1.5,Köln\n1,45,-20.25,Bonn\n",
    "write.table": "age\twage\ttown\n1\t31\t1.5\tKöln\n2\t45\t-20.25\tBonn\n",
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms_give_the_clean_table(read, form):
    table = read(FORMS[form])
    assert values(table) == EXPECTED
    assert [table.age.dtype, table.wage.dtype] == [np.int64, np.float64]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["Yes", "No"], {}, ["Yes", "No"]),
        (["TRUE", "FALSE"], {}, ["TRUE", "FALSE"]),
        (["007", "12"], {}, ["007", "12"]),
        (["007", "12"], {"numeric": ["x"]}, [7, 12]),
        (["1", " 2.50 ", "NA"], {"text": ["x"]}, ["1", "2.50", None]),
        (["1", "", "NA", "#N/A", ".", "None"], {}, [1, None, None, None, None, None]),
        (["None", "-", "NA", "Some"], {}, ["None", "-", None, "Some"]),
        (["NA", "EU", "-999", ""], {"na": ["-999"]}, ["NA", "EU", None, None]),
        (["1", "-999"], {"na": ["-999"]}, [1, None]),
        (["1,234.5", "12"], {}, [1234.5, 12]),
        (["1.234,5", "1 000"], {}, [1234.5, 1000]),
        (["1,234", "0,125"], {}, [1.234, 0.125]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"thousands": ","}, [1234]),
        (["1.234"], {"thousands": "."}, [1234]),
        (["1.234"], {}, [1.234]),
        (["9007199254740993", "+1"], {}, [9007199254740993, 1]),
        (["1e-3", "-Inf", "1" + "0" * 20], {}, [0.001, -np.inf, 1e20]),
        (["01.02.2024", "2024-02-01"], {"text": ["x"]}, ["01.02.2024", "2024-02-01"]),
        (["yes", "Yes"], {"text": ["x"]}, ["yes", "Yes"]),
        (['"a;b"', '"say ""b"""', '"c\nd"', "5'2\""], {}, ["a;b", 'say "b"', "c\nd", "5'2\""]),
    ],
)
def test_column_types(read, cells, options, expected):
    assert values(read("x;y\n" + "".join(f"{cell};1\n" for cell in cells), **options))["x"] == expected


def test_other_columns_settle_a_decimal_comma(read):
    assert values(read("x;y\n1,234;2,5\n")) == {"x": [1.234], "y": [2.5]}


def test_rows_keep_their_order_when_threads_share_the_file(read):
    row_count = 400_000
    table = read("x,y\n" + "".join(f"{row},r{row}\n" for row in range(row_count)))
    assert table.x.tolist() == list(range(row_count))
    assert table.y.tolist() == [f"r{row}" for row in range(row_count)]


@pytest.mark.parametrize("first", ["1.5", "1,5", "12"])
def test_the_quick_read_of_plain_numbers_agrees_with_the_full_tests(read, monkeypatch, first):
    cells = ["1_0", "0x1F", "0b1", "007", "-0", "+3", " 4 ", "1e", "1e+", "1E3", "1.", ".5", "1,234", "1.234", "1 000"]
    cells += [
        "nan",
        "-nan",
        "NAn",
        "inf",
        "1e999",
        "NA",
        " NA",
        "-",
        "",
        "9007199254740993",
        "true",
        "1f",
        "+-1",
        "1.0",
    ]

    def outcomes():
        for cell in cells:
            try:
                table = read("x;y\n" + f"{first};a\n" * 60 + f"{cell};a\n", columns=["x"], others=False)
                yield cell, table.x.dtype, values(table)
            except DataError as error:
                yield cell, str(error)

    quick = list(outcomes())
    monkeypatch.setattr(conversion, "_is_likely_plain", lambda *_: False)
    assert quick == list(outcomes())


@pytest.mark.parametrize("separator", [",", "\t", " ", "§"])
def test_what_the_csv_module_writes_is_read_back_in_blocks_of_any_size(read, monkeypatch, separator):
    monkeypatch.setattr(bounds, "_BLOCK_WORDS", 1)
    monkeypatch.setattr(parsing, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(parsing, "_MIN_BLOCK_ROWS", 16)
    random = np.random.default_rng(1)
    words = ["a" + "".join(random.choice(list('b,\t §"\n'), size=4)) + "z" for _ in range(60)]
    table = {"word": words, "count": list(range(60)), "late": [*range(59), 0.5], "code": [*"1" * 59, "007"]}
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list(table), [], *zip(*table.values(), strict=True)])
    assert values(read(text.getvalue(), sep=separator)) == table


def test_a_quote_that_a_later_field_closes_swallows_no_rows(read):
    with pytest.raises(DataError, match="quote on line 2"):
        read('x,y\n1,"a\n2,b\n3,"c"\n4,d"\n')


def test_a_field_may_be_long(read):
    assert read(f'x,y\n1,"{"a," * 200_000}"\n').y.tolist() == ["a," * 200_000]


def test_floats_are_read_exactly(read):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=3000) * 10.0 ** random.integers(-300, 300, 3000)).tolist()
    assert read("x\n" + "\n".join(map(repr, numbers))).x.tolist() == numbers


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            'x,y\n"1,234",1\n',
            {},
            r"'1,234' in column 'x', line 2.*--decimal , \(decimal=','\).*--thousands ,",
        ),
        ("x;y\n1.234;2,5\n", {}, r"'1.234' in column 'x', line 2, has two readings"),
        ('x,y\n1,"a\n\nb"\n\n2,c\noops,d\n', {}, r"'oops' in column 'x', line 7.*--na oops.*--text x"),
        ("junk\nx,y\nabc,1\n", {"numeric": ["x"], "skip": 1}, r"'abc' in column 'x', line 3"),
        ("x,y\n12%,1\n13%,2\n", {}, r"'12%' in column 'x', line 2"),
        ("x,y\n1,1\n2,2\n1_000,3\n", {}, r"'1_000' in column 'x', line 4"),
        ("x;y\n1,5;1\n", {"decimal": "."}, r"'1,5'.*--decimal ,"),
        ("x,y\nyes,1\nYes,2\n", {}, r"column 'x' holds both 'yes' and 'Yes'.*--text x"),
        ("x,y\n1,2\n\n3,4,5\n", {}, r"line 4 has 3 fields.*header on line 1 has 2"),
        ("x,y\n1,2\n3,4\nTotal\n", {}, r"line 4 has 1 field "),
        ("x,y\n" + "1,2\n" * 300 + "1,2,3,4,5,6,7\n", {}, r"line 302 has 7 fields"),
        ('x,y\n1,"a\n2,b\n3,c\n', {}, r"line 2 is never closed"),
        ('x,y\n1,a\n"2,b\n3,c\n', {}, r"line [23] is never closed"),
        ('x,y\n1,a,"\n2,b\n', {}, r"line 2 is never closed"),
        ("x\n1,5\n2,5\n", {"columns": ["x"]}, r"line 2 has 2 fields.*--sep"),
        (f"x,y\n{2**60},1\n{2**60 + 1},2\nNA,3\n", {}, r"line 3, has too many digits.*--text x.*--numeric x"),
        (f"x,y\n{2**70},1\n{2**70 + 1},2\n", {}, r"line 3, has too many digits"),
        ("x,,z\n1,2,3\n", {}, r"column 2 has values but no name"),
        ("x,y,x\n1,2,3\n", {}, r"more than one column is named 'x'"),
        ("1.5,a\n2.5,b\n", {}, r"line 1 holds values.*--names.*--skip 0"),
        ("x,y\n,\n", {}, r"no rows below the header"),
        ("", {}, r"empty"),
        ("\n,,\n", {}, r"empty"),
        (CLEAN, {"skip": 9}, r"nothing is left after --skip 9"),
        (CLEAN.encode("utf-16-le"), {}, r"--encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, r"not valid 'utf-8'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, r"compressed file is damaged"),
        (b"PK\x03\x04 cut short", {}, r"not a whole Excel workbook"),
        (b"PAR1\x15 cut short", {}, r"not a whole Parquet file"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_messages_name_the_place_and_the_remedy(read, content, options, message):
    with pytest.raises(DataError, match=rf"data\.csv': .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";;"},
        {"decimal": "x"},
        {"thousands": "0"},
        {"decimal": ",", "thousands": ","},
        {"skip": -1},
        {"names": "a,b,c"},
        {"totals": "sum"},
        {"encoding": "klingon"},
        {"text": "age"},
        {"text": ["age"], "numeric": ["age"]},
    ],
)
def test_bad_options(read, options):
    with pytest.raises(OptionError):
        read(CLEAN, **options)


def test_sources_that_are_not_files(tmp_path):
    with pytest.raises(DataError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(DataError, match=r"absent\.csv.*cannot be opened"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="Did you mean 'iris'"):
        read_table("example:iri")
    with pytest.raises(InputTypeError):
        read_table(pd.DataFrame())


def test_encodings(read):
    with pytest.warns(IslayWarning, match="Windows-1252 was assumed"):
        assert values(read(CLEAN.encode("cp1252"))) == EXPECTED
    for encoding in ("cp1250", "UTF8", "utf-8-sig", "utf-16", "utf-16-le", "iso8859_2"):
        assert values(read("town\nŁódź\n".encode(encoding), encoding=encoding)) == {"town": ["Łódź"]}


def test_utf_16_in_either_byte_order(read):
    for order in ("utf-16-be", "utf-16-le"):
        for encoding in (None, "utf-16", order):
            assert values(read(("\ufeff" + CLEAN).encode(order), encoding=encoding)) == EXPECTED
    with pytest.raises(DataError, match=r"Without a byte-order mark.*'utf-16-be'"):
        read(CLEAN.encode("utf-16-be"), encoding="utf-16")


def test_expected_names_find_the_header(read):
    assert values(read("wage\n" + CLEAN, columns=["wage", "absent"])) == EXPECTED
    assert values(read("made,by,us\n" + CLEAN, skip=1)) == EXPECTED
    with pytest.warns(IslayWarning, match="line 2 was taken as the header"):
        assert values(read("made,by,us\n" + CLEAN, columns=["wage"])) == EXPECTED


def test_a_short_header_over_named_rows_is_reported(read):
    with pytest.warns(IslayWarning, match="row name"):
        assert values(read("x,y\nann,1,2\nbob,3,4\n")) == {"x": [1, 3], "y": [2, 4]}


def test_unused_columns_neither_stop_the_read_nor_change_the_rows(read):
    content = "x,bad,bad,\n1,1,a,\n,2,A,note\n3,oops,a,\n"
    assert values(read(content, columns=["x"], others=False)) == {"x": [1, None, 3]}
    assert read(content, columns=["absent"], others=False).shape == (3, 0)


def test_rows_of_missing_values_are_rows(read):
    assert values(read("x,y\nNA,NA\n,\n1,2\n")) == {"x": [None, 1], "y": [None, 2]}
    assert values(read(",x\n0,\n1,2\n")) == {"x": [None, 2]}
    assert values(read('x\n1\n""\nNA\n2\n\n')) == {"x": [1, None, None, 2]}
    with pytest.warns(IslayWarning, match="blank lines"):
        assert values(read("x\n1\n\n2\n")) == {"x": [1, 2]}


def test_excel_under_a_title_and_off_the_margin(workbook):
    rows = [[None, *row] for row in [["Wages"], [], *SHEET[:2], [], SHEET[2]]]
    assert values(read_table(workbook(data=rows))) == EXPECTED
    assert values(read_table(workbook(data=rows), skip=2, decimal=",")) == EXPECTED


def test_excel_cells(workbook):
    rows = [["code", "flag", "day", "x"], [1, True, datetime(2024, 2, 1), 1 / 3], ["007", False, None, "NA"]]
    expected = {
        "code": ["1", "007"],
        "flag": ["TRUE", "FALSE"],
        "day": [datetime(2024, 2, 1), None],
        "x": [1 / 3, None],
    }
    assert values(read_table(workbook(data=rows), text=["code"])) == expected
    with pytest.raises(DataError, match="'oops' in column 'age', row 5"):
        read_table(workbook(data=[[], *SHEET, ["oops", 1, "Ulm"]]))


@pytest.mark.parametrize(
    ("cell", "value", "style", "message"),
    [
        ("XFD400", " ", "General", "row 400 and column 16,384, but is nearly empty"),
        ("XFD1048576", "a", "General", "nearly empty"),
        ("B3", 1.7e9, "[h]:mm:ss", "too large for the date or duration"),
        ("B3", -1e12, "yyyy-mm-dd", "too large for the date or duration"),
    ],
)
def test_excel_cells_far_out_of_range(workbook, cell, value, style, message):
    book = openpyxl.load_workbook(path := workbook(data=SHEET))
    book.active[cell].value, book.active[cell].number_format = value, style
    book.save(path)
    with pytest.raises(DataError, match=message):
        read_table(path)


def test_decimal_commas_in_a_sheet_make_a_point_doubtful(workbook):
    path = workbook(data=[["units", "price", "share"], ["1.031", "176,82", 0.125]])
    with pytest.raises(DataError, match=r"'1\.031' in column 'units', row 2, has two readings"):
        read_table(path)
    assert values(read_table(path, thousands=".")) == {"units": [1031], "price": [176.82], "share": [0.125]}


def test_excel_sheets(workbook):
    path = workbook(first=[["x"], [1]], second=SHEET, third=[])
    with pytest.warns(IslayWarning, match="only 'first' was read.*--sheet second"):
        assert values(read_table(path)) == {"x": [1]}
    for sheet in ("second", 1, "1"):
        assert values(read_table(path, sheet=sheet)) == EXPECTED
    with pytest.raises(DataError, match="sheet 'third' is empty"):
        read_table(path, sheet="third")
    with pytest.raises(OptionError, match="no sheet 'fourth'"):
        read_table(path, sheet="fourth")


def test_the_sheet_with_the_expected_names_is_read(workbook):
    cover, legend = [["Wages"], ["Made by us in", "2024"], ["Do not copy"]], [["age", "In years"], ["wage", "An hour"]]
    path = workbook(cover=cover, legend=legend, data=SHEET, other=[["x", "y"], [1, 2]])
    assert values(read_table(path, columns=["age", "wage"])) == EXPECTED
    for columns_ in ([], ["wage"]):
        with pytest.warns(IslayWarning, match="only 'data' was read"):
            assert values(read_table(path, columns=columns_)) == EXPECTED


def test_a_sheet_with_no_header_a_total_and_a_note(workbook):
    rows = [[None, *row] for row in [*SHEET[1:], [76, -18.75, "Total"], [], ["Source: a survey"]]]
    with pytest.warns(IslayWarning, match="left out"):
        assert values(read_table(workbook(data=rows), names=SHEET[0])) == EXPECTED


def test_a_stray_cell_is_refused_before_the_sheet_is_loaded(workbook, monkeypatch):
    book = openpyxl.load_workbook(path := workbook(data=SHEET))
    book.active.cell(100_000, 900).number_format = "0.0"
    book.save(path)
    assert values(read_table(path)) == EXPECTED
    book.active.cell(100_000, 900).value = "stray"
    book.save(path)
    monkeypatch.setattr(python_calamine.CalamineWorkbook, "get_sheet_by_name", None)
    with pytest.raises(DataError, match="row 100,000 and column 900, but is nearly empty"):
        read_table(path)


def test_parquet_keeps_its_types(tmp_path):
    stored = {
        "x": [1, None],
        "X": [True, False],
        "code": ["007", "8"],
        "day": [datetime(2024, 2, 1), None],
        "price": [Decimal("1.25"), None],
    }
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table(stored | {"__index_level_0__": [5, 9]}), path)
    table = read_table(path)
    assert values(table) == stored
    assert [dtype.kind for dtype in table.dtypes] == list("fbOMf")
    given = read_table(path, columns=["x", "code"], others=False, text=["x"], numeric=["code"])
    assert values(given) == {"x": ["1", None], "code": [7, 8]}
    with pytest.raises(DataError, match="'2024-02-01' in column 'day', row 1"):
        read_table(path, numeric=["day"])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_name_is_never_a_pattern(tmp_path, kind):
    for number, name in enumerate(["d[1]", "d1"]):
        getattr(pd.DataFrame({"x": [number]}), f"to_{kind}")(tmp_path / f"{name}.{kind}")
    assert values(read_table(tmp_path / f"d[1].{kind}")) == {"x": [0]}


@pytest.mark.parametrize(
    ("name", "shape", "first_row"),
    [
        ("iris", (150, 5), {"sepal_length": 5.1, "species": "setosa"}),
        ("wine", (178, 14), {"od280_od315_of_diluted_wines": 3.92, "cultivar": "class_0"}),
        ("breast_cancer", (569, 31), {"mean_radius": 17.99, "diagnosis": "malignant"}),
        ("digits", (1797, 65), {"pixel_0_2": 5, "digit": "0"}),
        ("diabetes", (442, 11), {"age": 59, "progression": 151}),
    ],
)
def test_examples(name, shape, first_row):
    table = read_table(f"example:{name}")
    assert table.shape == shape
    assert all(column.isidentifier() for column in table)
    assert table.loc[0, list(first_row)].to_dict() == first_row


def test_a_small_file_is_read_without_asking_for_the_size_of_memory(read, monkeypatch):
    monkeypatch.delattr(memory, "usable_bytes")
    assert values(read("x,y\n1,a\n")) == {"x": [1], "y": ["a"]}
