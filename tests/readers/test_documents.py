"""Markdown, HTML and folders, read into passages."""

import pytest

from disco_edit import InputError
from disco_edit.ingest import documents
from disco_edit.ingest.documents import document_sources
from disco_edit.ingest.files import read_facts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.md"):
        (tmp_path / name).write_text(text, "utf-8")
        return [fact.prompt for fact in read_facts(str(tmp_path / name))]

    return read


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        (
            "# Rooms\n## Attic\n- No pets.\n## Suite\n- Pets stay free.",
            ["Attic (Rooms): No pets.", "Suite (Rooms): Pets stay free."],
        ),
        ("# Closed\n- Sauna\n- Gym", ["Closed: Sauna", "Closed: Gym"]),
        ("Never bring:\n- Pets\n  - cats\n- Gas", ["Never bring: Pets: cats", "Never bring: Gas"]),
        ("- ~~Tea is $2.~~\n- Tea is ~~$2~~ $3.\n\n<!-- Tea\n\nis free. -->", ["Tea is $3."]),
        ("| Room | Price |\n|-|-|\n| Attic | $80 |", ["Room: Attic; Price: $80"]),
        ("Run this:\n\n```\n# a\nmake\n```", ["Run this:\n# a\nmake"]),
        ("---\ntitle: Inn\n---\n{% note %}See [us]({% page 'a' %}).", ["Inn: See us."]),
        ("!!! warning\n    The lift is out.", ["Warning:\nThe lift is out."]),
        ("**Pets?**\n\nYes.\n\n**The bar is shut**", ["Pets? Yes.", "The bar is shut"]),
        (
            "| Question | Answer |\n|-|-|\n| Pets? | No |\n\nThe bar is shut.\n",
            ["Question: Pets?; Answer: No", "The bar is shut."],
        ),
    ],
)
def test_a_passage_of_markdown_reads_alone(read, text, passages):
    assert read(text) == passages


def test_a_page_gives_what_its_reader_sees(read):
    page = (
        "<title>Inn</title><nav>Home</nav><script>go()</script><h2>Rooms</h2>"
        "<p>Zoë&rsquo;s is <del>9</del>12 m<sup>2</sup>.<p hidden>Old."
        "<table><tr><th>Floor<th>Room<tr><td rowspan=2>Top<td>A<tr><td>B</table>"
    )
    texts = "Zoë’s is 12 m^2.", "Floor: Top; Room: A", "Floor: Top; Room: B"
    assert read(page, "a.html") == [f"Rooms (Inn): {text}" for text in texts]


def test_a_page_too_deep_to_read_whole_is_refused(read):
    with pytest.raises(InputError, match="cannot be read whole"):
        read("<p>One.</p>" + "<div>" * 3000 + "Two.", "a.html")


@pytest.mark.parametrize(
    "releases",
    [
        ["1.9.0", "[1.10.0-rc.1] - 2020-01-01", "v1.10.0", "Unreleased"],
        ["2025-12-30", "2 March 2026", "April 1st, 2026"],
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_newest_release_is_last_whatever_the_order_on_the_page(read, releases, step):
    text = "".join(f"## {name}\n### Fixed\n- A bug.\n" for name in releases[::step])
    assert read(f"# Log\n{text}") == [f"Fixed (Log, {name}): A bug." for name in releases]


def test_a_long_paragraph_is_split_between_sentences_under_its_heading(read):
    text = " ".join(f"Rule {n} holds on every day of the year." for n in range(150))
    parts = read(f"# Rules\n{text}")
    assert all(len(part) <= 2000 and part.startswith("Rules: Rule ") for part in parts)
    assert " ".join(part.removeprefix("Rules: ") for part in parts) == text
    assert "".join(read("x" * 5000)) == "x" * 5000


def test_a_folder_names_its_sources_and_reports_what_it_skips(tmp_path, monkeypatch):
    (folder := tmp_path / "wiki" / "hr").mkdir(parents=True)
    files = {"a.md": "Tea is free.", "empty.txt": "", ".b.md": "No.", "c.csv": "fact\nNo."}
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "loop").symlink_to(folder.parent)
    monkeypatch.chdir(folder)
    with pytest.warns(UserWarning, match="hr/.b.md, hr/c.csv, hr/loop") as caught:
        assert [fact.source for fact in read_facts("..")] == ["wiki/hr/a.md"]
    assert len(caught) == 1
    assert document_sources(str(folder.parent)) == ["wiki/"]
    assert (document_sources("../hr/a.md"), document_sources("c.csv")) == (["a.md"], [])
    monkeypatch.setattr(documents, "MAX_FILES", 4)
    with pytest.raises(InputError, match="more than 4 files"):
        read_facts("..")


@pytest.mark.parametrize(("name", "size"), [("a.md", 16), ("a.html", 16), ("a.pdf", 64)])
def test_a_document_past_the_limit_is_refused_unread(tmp_path, name, size):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size * 2**20 + 1)
    with pytest.raises(InputError, match=f"more than {size} MiB"):
        read_facts(str(tmp_path / name))


def test_real_documents_give_passages_without_markup(data_dir):
    facts = read_facts(str(data_dir / "documents"))
    assert len({fact.source for fact in facts}) == 6
    assert not [
        fact for fact in facts if any(mark in fact.prompt for mark in ("](http", "{%", "<!--"))
    ]
