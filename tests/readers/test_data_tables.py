"""Tables as people type, join and rename them."""

import pytest

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_edits

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TWO = [("Who?", "Ann"), ("Where?", "Oslo")]
ROWS = "Who?,Ann\nWhere?,Oslo\n"
FIRST = "prompt,target\nWho?,Ann\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return [(edit.prompt, edit.target) for edit in read_edits(tmp_path / name, **options)]

    return read


@pytest.mark.parametrize("header", ["Question,Answer", "prompt,target", "Question,New answer"])
def test_usual_column_names(read, header):
    assert read(f"{header}\n{ROWS}") == TWO


def test_a_correction_wins_over_the_answer_which_is_reported(read):
    with pytest.warns(UserWarning, match="ignoring 'answer'"):
        assert read("Question,Answer,Correct answer\nWho?,Bo,Ann\n") == TWO[:1]


def test_unknown_columns_are_listed_and_can_be_mapped(read):
    text = "Meine Fakten\nFrage;Neue Antwort\nWho?;Ann\nWhere?;Oslo\n"
    with pytest.raises(InputError, match=r"found are: 'Frage', 'Neue Antwort'\..*--column"):
        read(text)
    assert read(text, columns={"prompt": "frage", "Target": "Neue Antwort"}) == TWO
    assert read(f"target,prompt\n{ROWS}", columns={"prompt": "target", "target": "prompt"}) == TWO


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (None, "'target_new': is missing.*'antwort'.*--column"),
        ({"target": "Antwrot"}, "no column 'antwrot'.*found are: 'prompt', 'antwort'"),
        ({"promt": "Antwort"}, "'promt' is no field. Did you mean 'prompt'"),
    ],
)
def test_a_missing_or_wrong_mapping_is_refused(read, columns, message):
    with pytest.raises(InputError, match=message):
        read(f"prompt,Antwort\n{ROWS}", columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        "prompt,target,subject\nWho?,Ann\nWhere?,Oslo,it\n",
        "prompt,target\nWho?,Ann,\nWhere?,Oslo,,\n",
        "prompt, target, subject\nWho?, Ann\nWhere?, Oslo, it,\n",
        f"prompt,target,\n{ROWS}",
    ],
)
def test_short_rows_and_trailing_commas(read, text):
    assert read(text) == TWO


@pytest.mark.parametrize("row", ["Where?,Oslo, Norway", "Where?,Oslo, Norway,,", "Cost?,1,000,,"])
def test_a_comma_that_may_be_text_is_refused_among_uneven_rows(read, row):
    with pytest.raises(InputError, match=r"line 3: .*may be a part of the text"):
        read(f"prompt,target,subject,ground_truth\nWho?,Ann\n{row}\n")


def test_a_repeated_column_that_nothing_reads(read):
    with pytest.warns(UserWarning, match="ignoring 'notes', 'notes_in_column_4'"):
        assert read("prompt,Notes,target,Notes\nWho?,a,Ann,b\n") == TWO[:1]


@pytest.mark.parametrize("delimiter", "\t,;")
def test_a_cell_that_starts_with_a_quoted_title(read, delimiter):
    text = 'prompt|target\n"Jaws" was directed by|"Ann"\n"Two\nlines, ""Q"""|Bo\n'
    assert read(text.replace("|", delimiter)) == [
        ('"Jaws" was directed by', "Ann"),
        ('Two\nlines, "Q"', "Bo"),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [("Song?", '"Heroes'), ("Size?", '5"')],
        [("Song?", '"Heroes'), ("Who?", "Ann"), ("Size?", '5"')],
        [('"Heroes is by', "Bowie"), ('A disk of 5"', "floppy")],
        [('"Heroes is on a', '7"')],
        [("Song?", '"Heroes'), ("Who?", "Ann")],
    ],
)
def test_a_stray_quote_joins_no_rows_of_a_tsv(read, rows):
    assert read("\n".join(map("\t".join, [("prompt", "target"), *rows])), "a.tsv") == rows


def test_a_quoted_tab_is_read_in_one_line_and_refused_across_lines(read):
    assert read('prompt\ttarget\n"a\tb"\tT\n') == [("a\tb", "T")]
    with pytest.raises(InputError, match="line 2: a quote opens here and closes on line 3"):
        read('prompt\ttarget\tsubject\nSong?\t"Heroes\nSize?\t5"\tdisk\n')


@pytest.mark.parametrize(
    "second",
    [
        "\ufeffprompt,target\nWhere?,Oslo\n",
        '\ufeff"Prompt","TARGET"\nWhere?,Oslo\n',
        "target,prompt\nOslo,Where?\n",
        "Subject,Answer,Question\nit,Oslo,Where?\n",
    ],
)
def test_a_joined_file_is_read_under_its_own_header(read, second):
    assert read(FIRST + second) == TWO


@pytest.mark.parametrize("header", ["target;prompt", "target,prompt,Notes", "Prompt,Antwort"])
def test_an_unclear_second_header_is_refused_by_line(read, header):
    with pytest.raises(InputError, match="line 3: looks like a second header"):
        read(f"{FIRST}{header}\n")


def test_rows_above_the_header_are_reported(read):
    with pytest.warns(UserWarning, match="line 1 looks like a record"):
        assert read(f"Where?,Oslo\n{FIRST}") == TWO[:1]


def test_a_markdown_table(read):
    text = '# Facts\n\n| **Prompt** | Target |\n|:--|--:|\n| "Q" or R? | `a\\|b` |\n'
    assert read(text, "a.md") == [('"Q" or R?', "a|b")]
    assert read("prompt | target\n--- | ---\nWho? | Ann\n", "a.txt") == TWO[:1]
    assert read(f"```csv\n{FIRST}```\n") == TWO[:1]


@pytest.mark.parametrize("value", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#BEZUG!", "Err:502"])
def test_a_spreadsheets_error_value_is_refused_by_record(read, value):
    with pytest.raises(InputError, match=r"a.csv: record 2: field 'target_new': .*error value"):
        read(f"{FIRST}Where?,{value}\n")


def test_other_text_with_a_hash_is_read(read):
    assert read("prompt,target,id\nRed?,#FF0000,#REF!\n") == [("Red?", "#FF0000")]
