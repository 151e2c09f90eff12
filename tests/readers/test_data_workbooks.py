"""Excel workbooks."""

import re
from datetime import date, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.styles.numbers import BUILTIN_FORMATS

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_edits, read_questions
from disco_edit.formats import workbooks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DAY = date(2024, 3, 5)


@pytest.fixture
def book():
    book = Workbook()
    for row in (["My edits"], [], ["Question", "Answer"], ["Who?", "Ann"]):
        book.active.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def targets(path):
    return [edit.target for edit in read_edits(path)]


def rewrite_sheet(path, pattern, replacement):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet], count = re.subn(pattern, replacement, parts[sheet])
    assert count
    with ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (1818, "General", "1818"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (True, "General", "TRUE"),
        (" 007_x000D_\nBond ", "@", "007\nBond"),
        (3.1, "0.00", "3.10"),
        (501, "00000", "00501"),
        (0.15, "0%", "15%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-3, '_("$"* #,##0_);_("$"* \\(#,##0\\)', "$(3)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (1234.5, BUILTIN_FORMATS[44], "$1,234.50"),
        (3, '0.0 "kg"', "3.0 kg"),
        (2.675, "0.00", "2.68"),
        (-0.5, "#.##", "-.5"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (2125551234, "[<=9999999]###-####;\\(###\\)\\ ###-####", "(212) 555-1234"),
        (2500, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "2.5K"),
        (1.5, "# ?/8", "1 4/8"),
        (1.5, "# ?/?", "1 1/2"),
        (2.99, "# ?/?", "3"),
        (1.5, "?/?", "3/2"),
        (0.75, "#\\ ?/4", "3/4"),
        (-2.5, "#\\ ?/2", "-2 1/2"),
        (10.375, '#" "?/8\\ "in"', "10 3/8 in"),
        (1.3125, "#\\ ??/??", "1 5/16"),
        (4111111111111111, "General", "4111111111111111"),
        (4111111111111111, "0", "4111111111111111"),
        (123, "0,000", "0,123"),
        (0.00001, "General", "0.00001"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (0, '0;[Red]-0;"none"', "none"),
        (DAY, "[$-F800]dddd, mmm d", "Tuesday, Mar 5"),
        (DAY, "d mmmm yyyy", "5 March 2024"),
        (DAY, "DD.MM.YYYY", "05.03.2024"),
        (DAY, "m/d/yyyy", "3/5/2024"),
        (DAY, "mm-dd-yy", "2024-03-05"),
        (time(15, 30), "h:mm AM/PM", "3:30 PM"),
        (time(0, 1, 2, 500_000), "mm:ss.0", "01:02.5"),
        (time(0, 3, 25, 470_000), "mm:ss.0", "03:25.5"),
        (time(9, 29, 59, 700_000), "h:mm:ss", "9:30:00"),
        (time(9, 29, 45), "h:mm", "9:29"),
        (time(14, 7), "h:mm A/P", "2:07 P"),
        (timedelta(minutes=-90), "[h]:mm", "-1:30"),
        (timedelta(hours=30, minutes=20), "[h]:mm", "30:20"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(book, path, value, style, shown):
    book.active["B4"], book.active["B4"].number_format = value, style
    book.save(path)
    assert targets(path) == [shown]


def test_the_one_visible_sheet_with_a_table_is_read(book, path):
    book.create_sheet("Read me", 0).append(["Ask Bo about these."])
    (old := book.copy_worksheet(book["Sheet"]))["B4"] = "Bo"
    book.save(path)
    with pytest.raises(InputError, match="the sheets 'Sheet', 'Sheet Copy' each have a table"):
        targets(path)
    old.sheet_state = "hidden"
    book.save(path)
    assert targets(path) == ["Ann"]


def test_a_merged_passage_belongs_to_each_of_its_rows(book, path):
    book.active["C3"], book.active["C4"] = "Context", "Ann did, in Oslo."
    for row in (["Where?", "Oslo"], ["Why?", "Fun"]):
        book.active.append(row)
    book.active.merge_cells("C4:C5")
    book.save(path)
    assert [q.context for q in read_questions(path)] == ["Ann did, in Oslo."] * 2 + [""]


def test_a_formula_gives_its_saved_result(book, path):
    book.active["B4"] = "=6*7"
    book.save(path)
    with pytest.raises(InputError, match="row 4: the formula in B4 has no saved result"):
        targets(path)
    rewrite_sheet(path, "<v ?/>|<v></v>", "<v>42</v>")
    assert targets(path) == ["42"]


def test_a_wrong_declared_size_loses_no_row(book, path):
    book.save(path)
    rewrite_sheet(path, 'dimension ref="[^"]*"', 'dimension ref="A1"')
    assert targets(path) == ["Ann"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"B4": "#N/A"}, "record 1: field 'target_new': '#N/A'"),
        ({"D4": "x"}, "record 1, sheet 'Sheet', row 4: the header has 2 cells"),
        ({"A3": "Frage", "B3": "Antwort"}, "no header.*found are: 'Frage', 'Antwort'"),
    ],
)
def test_a_bad_sheet_is_refused(book, path, cells, message):
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    with pytest.raises(InputError, match=f"a.xlsx: {message}"):
        targets(path)


def test_a_workbook_past_a_limit_is_refused(book, path):
    book.save(path)
    rewrite_sheet(path, '<row r="4"', '<row r="999999999999"')
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="1,000 cells"):
        patch.setattr(workbooks, "MAX_CELLS", 1000)
        targets(path)
    with ZipFile(path, "a", ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(workbooks.MAX_UNPACKED))
    with pytest.raises(InputError, match="more than 64 MiB when unpacked"):
        targets(path)


def test_what_is_no_whole_workbook_is_refused(book, path):
    book.save(path)
    rewrite_sheet(path, "^.*?<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet')
    for content in (path.read_bytes(), path.read_bytes()[:-100], b"prompt,target\nWho?,Ann\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a.xlsx: cannot be read as an Excel workbook"):
            targets(path)
    with pytest.raises(InputError, match=r"\.ods files are not read"):
        targets(path.rename(path.with_suffix(".ods")))
