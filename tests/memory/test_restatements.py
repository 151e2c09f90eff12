"""Statements that give one thing two values, and a changelog's newer release winning."""

import pytest

from disco_edit import Fact, Memory
from disco_edit.ingest.files import read_facts
from disco_edit.recall.restatements import restates

OLD, NEW = "Added (Changelog, 1.9.0): ", "Changed (Changelog, 1.10.0): "


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Pro has 500 GB.", "Pro now has 2 TB.", True),
        (f"{OLD}The limit is 5.", f"{NEW}Raised the limit from 5 to 9.", True),
        (f"{OLD}The default format is XML.", f"{NEW}The default format is `json`.", True),
        (f"{OLD}Proxies are supported.", f"{NEW}Proxies are no longer supported.", True),
        (f"{OLD}The -x flag.", "Removed (Changelog, 2.0.0): The -x flag.", True),
        ("Pro has 2 TB.", "Free has 5 GB.", False),
        ("Pro has 2 TB of storage.", "Pro has 8 GB of memory.", False),
        ("2.1 (Plans): The fee is $9.", "2.2 (Plans): The fee is $99.", False),
        (f"{OLD}Python 3.9 is supported.", f"{NEW}Python 3.10 is supported.", False),
        (f"{OLD}The client is thread-safe.", f"{NEW}The client is faster.", False),
        ("App (Changelog, 1.0): The limit is 5.", "API (Changelog, 2.0): The limit is 9.", False),
    ],
)
def test_only_another_value_of_the_same_thing_is_a_restatement(first, second, expected):
    assert restates(Fact(first, source="a.md"), Fact(second, source="a.md")) == expected


def test_the_newer_release_wins_even_after_the_older_entry_is_corrected(tmp_path):
    memory, path = Memory(), tmp_path / "log.md"
    entry = "## {}\n### Changed\n- The default timeout is {} seconds.\n".format
    for old in (10, 15):
        path.write_text(f"# Changelog\n{entry('3.0.0', 60)}{entry('2.0.0', old)}")
        plan = memory.put_import(read_facts(str(path)), ["log.md"])
        newer, older = memory.explain("What is the default timeout?")
        assert (newer.used, older.used, "60 seconds" in str(newer.fact)) == (True, False, True)
        assert "a later release" in older.reason
        assert memory.conflicts(memory.facts) == [(older.fact, newer.fact)]
        assert memory.conflicts_with_stored(plan.changes) == []
    assert older.fact in memory.recall("What is the default timeout in 2.0.0?")
