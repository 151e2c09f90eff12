"""Text with one sentence a line, and text that is wrapped."""

import pytest

from disco_edit.ingest.files import read_facts


@pytest.fixture(params=["a.txt", "a.md"])
def read(request, tmp_path):
    def read(lines):
        (path := tmp_path / request.param).write_bytes("\r\n".join(lines).encode())
        return [fact.prompt for fact in read_facts(str(path))]

    return read


@pytest.mark.parametrize(
    "lines",
    [
        ["> 50 seats need the Team plan.", "3. Oktober is a holiday."],
        ["Zoë leads Acme", "Bo runs the shop"],
        ["Use __init__ for a List<String>.", "iPads cost 2 * 3 euros."],
    ],
)
def test_each_line_is_a_fact_as_it_is_written(read, lines):
    assert read(lines) == lines


@pytest.mark.parametrize(
    "lines",
    [
        ["Dogs may not", "enter the pool."],
        ["We never ship to", "Norway or Peru."],
        ["Ask Dr.", "Holm first."],
        ["Parking is free.", "This ends in May."],
        ["Who leads Acme?", "Zoë"],
    ],
)
def test_lines_that_belong_together_are_one_fact(read, lines):
    assert read(lines) == [" ".join(lines)]
