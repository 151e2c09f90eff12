"""The slips of people who keep facts in a table."""

import pytest
from openpyxl import Workbook

from disco_edit import Fact, InputError
from disco_edit.ingest.files import read_facts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TWO, THREE = "Questions,Answers\n", "Question,Answer,Subject\n"
EXPORT = "id,prompt,target_new,subject,aliases,source,time"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text, "utf-8")
        return read_facts(str(tmp_path / "a.csv"))

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (THREE + "Rent?,€2,450\n", "line 2: the comma after column B"),
        (THREE + "Seats?,about 12,000 in all\n", "line 2: the comma after column B"),
        (THREE + "Where?,Oslo, Norway\n", "line 2: the comma after column B"),
        (TWO + "In winter, we open at ten.\n", "line 2: the comma after column A"),
        (TWO + "Who?,Bo\nIn winter, no boats\n", "line 3: the comma after column A"),
        (TWO + 'Song?,"Help\nWho?,Bo\nDisk?,7"\n', "line 2: a quote opens here.*line 4"),
        ('prompt;target\nA is;x\nB is;"\nC is;"\n', "line 3: a quote opens here"),
        (TWO + 'Who?,Bo\nWhom?,""""\n', "ditto mark.*line 3, column B"),
        (TWO + 'Who?,"Bo\nand Al"\nWhy?,\n', "is empty.*row 3, line 4, column B"),
        (EXPORT + "\n1,Our bank is,,,,,\n", "is empty.*line 2, column C"),
        (EXPORT + "\n1,Opening hours,,,,shop.csv,\n", "is empty.*line 2, column C"),
        (EXPORT + ",Correction\n1,Who?,Al,,,,,Bo\n", "second answer.*line 2, column H"),
    ],
)
def test_a_slip_is_refused_by_row_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (THREE + 'Rent?,"€2,450",Flat\n', "€2,450"),
        (TWO + "Who?, Bo does.\n", "Bo does."),
        (TWO + "Our bank is, Nordea\nOur town is, Oslo\n", "Nordea"),
        (TWO + 'Where?,"Quay 1\nOslo, Norway"\n', "Quay 1\nOslo, Norway"),
        ("prompt,target,ground_truth\nSeats?,120,100\n", "120"),
        ("id,prompt,target\n7,100 metres take,ten seconds\n", "ten seconds"),
    ],
)
def test_what_only_resembles_a_slip_is_read(read, text, target):
    assert read(text)[0].target == target


def test_bad_rows_of_every_kind_are_listed_in_order_up_to_a_limit(read):
    with pytest.raises(InputError) as refusal:
        read(TWO + 'Who?,Al,Bo\nWhy?,\nHow?,"So\nFine?,Yes\n' + "When?,\n" * 30)
    *rows, last = str(refusal.value).splitlines()
    assert all(f"line {n}" in row for n, row in zip([2, 3, 4, *range(6, 23)], rows, strict=True))
    assert last == "Only the first 20 are listed."


def test_the_command_gives_each_bad_row_a_line(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text(TWO + "Who?,\nWhy?,\n")
    done = cli("memory", "import", path, "--memory", tmp_path / "m.db")
    assert [line[:6] for line in done.err.splitlines()] == ["error:"] * 2


def test_a_column_added_to_an_export_is_reported(read):
    with pytest.warns(UserWarning, match="ignoring 'notes'"):
        assert read(EXPORT + ",Notes\n1,Who?,Al,,,,,ask Bo\n") == [Fact("Who?", "Al")]


def test_one_question_for_two_subjects_is_two_facts(read):
    assert [f.subject for f in read(THREE + "Size?,2 m,Bed\nSize?,1 m,Desk\n")] == ["Bed", "Desk"]


def test_each_sheet_is_read_or_reported(tmp_path):
    book, path = Workbook(), tmp_path / "a.xlsx"
    sheets = {
        "One": [["Prices"], [], ["Questions", "Answers"], ["Who?", "Al"]],
        "Two": [["Fact"], ["Snow is black."]],
        "Three": [["Where?", "Oslo"]],
    }
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    with pytest.warns(UserWarning, match="no header: 'Three'"):
        assert read_facts(str(path)) == [Fact("Who?", "Al"), Fact("Snow is black.")]
    del book["Three"]
    book["One"]["B4"] = None
    book.save(path)
    with pytest.raises(InputError, match="sheet 'One', row 4, column B"):
        read_facts(str(path))
