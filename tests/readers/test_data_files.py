"""Bytes to text and JSON: the limits, and what is refused."""

import gzip

import pytest

from disco_edit.core import files
from disco_edit.core.errors import InputError
from disco_edit.core.files import read_json, read_text


def test_text_loses_its_bom_and_is_unpacked(tmp_path):
    path = tmp_path / "notes.txt.gz"
    path.write_bytes(gzip.compress("\ufeffZoë {x}\n".encode()))
    assert read_text(path) == "Zoë {x}\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_text_in_a_named_encoding(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("Zoë", encoding)
    assert read_text(tmp_path / "a.txt", encoding.removesuffix("-sig")) == "Zoë"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [(None, "not UTF-8.*--encoding"), ("ascii", "not ascii"), ("zlib", "not a text encoding")],
)
def test_a_wrong_encoding_is_refused(tmp_path, encoding, message):
    (tmp_path / "a.txt").write_text("Zoë", "cp1252")
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "a.txt", encoding)


def test_json_keeps_its_types(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"n": 3, "p": [0.5, null], "face": "\\ud83d\\ude00"}')
    assert read_json(path) == {"n": 3, "p": [0.5, None], "face": "😀"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[\n"Zoë"]'.encode("cp1252"), "line 2: not UTF-8"),
        ("a.json", "[]".encode("utf-16"), "not UTF-8"),
        ("a.json", "[]".encode("utf-16-le"), "NUL bytes"),
        ("a.json", b"", "0 JSON values"),
        ("a.json", b"[] []", "2 JSON values"),
        ("a.json", b"[1,\n 2 3]", "line 2, column 4: not valid JSON"),
        ("a.json", b'{"a": {"b": 1, "b": 2}}', "field 'a.b': is given twice"),
        ("a.json", b'{"a": ["\\ud83d"]}', r"field 'a\[0\]'.*lone surrogate"),
        ("a.json", b"[" * 33 + b"]" * 33, "more than 32 levels"),
        ("a.json", b"[" * 1_000_000, "more than 32 levels"),
        ("a.json.gz", b"[]", "not a whole gzip file"),
        ("a.json.gz", gzip.compress(b"[1, 2, 3]")[:-9], "not a whole gzip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_json(tmp_path / name)


def test_the_deepest_nesting_allowed_is_read(tmp_path):
    (tmp_path / "a.json").write_text("[" * 32 + "]" * 32)
    assert str(read_json(tmp_path / "a.json")) == "[" * 32 + "]" * 32


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.txt.gz", gzip.compress)])
def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    (tmp_path / name).write_bytes(pack(b"a" * 2**20))
    assert len(read_text(tmp_path / name)) == 2**20
    (tmp_path / name).write_bytes(pack(b"a" * (2**20 + 1)))
    with pytest.raises(InputError, match="more than 1 MiB"):
        read_text(tmp_path / name)


@pytest.mark.parametrize("name", ["missing.json", "."])
def test_what_is_not_a_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be read"):
        read_text(tmp_path / name)
