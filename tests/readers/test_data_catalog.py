"""Names: the download, on loopback, and the published files themselves."""

import hashlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from disco_edit.core.errors import InputError
from disco_edit.datasets import Edit, catalog, read_edits, read_pool, read_questions

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BODY = b'[{"prompt": "Who?", "target_new": "Ann"}]'
EDITS = [Edit("Who?", "Ann")]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for the host in every test here, and publishes the benchmark `tiny`."""
    state = SimpleNamespace(status=200, body=BODY, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

    tiny = catalog.Benchmark("t/t.json", "o/r/c", "d/t.json", hashlib.sha256(BODY).hexdigest())
    monkeypatch.setitem(catalog.EDITS, "tiny", tiny)
    monkeypatch.setenv("DISCO_EDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setattr(catalog, "HOST", f"http://127.0.0.1:{http.server_port}")
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_DATA", str(tmp_path / "mine"))
    return tmp_path / "mine"


def test_a_name_is_downloaded_once(server, folder):
    assert read_edits("tiny") == read_edits("TINY") == EDITS
    assert server.asked == ["/o/r/c/d/t.json"]
    assert (folder / "t/t.json").read_bytes() == BODY


def test_the_cache_serves_when_no_folder_is_chosen(tmp_path, monkeypatch):
    monkeypatch.delenv("DISCO_EDIT_DATA", raising=False)
    assert read_edits("tiny") == EDITS
    assert (tmp_path / "cache/data/t/t.json").read_bytes() == BODY


def test_the_cache_serves_when_the_folder_is_read_only(tmp_path, monkeypatch, folder):
    monkeypatch.setattr(catalog, "_can_create", lambda path: False)  # root ignores file modes
    assert read_edits("tiny") == EDITS
    assert (tmp_path / "cache/data/t/t.json").exists() and not folder.exists()


@pytest.mark.parametrize(("status", "body", "cause"), [(404, b"", "404"), (200, b"[]", "SHA256")])
def test_a_bad_download_leaves_nothing(server, folder, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=f"could not be fetched from .*{cause}"):
        read_edits("tiny")
    assert not any((folder / "t").iterdir())


def test_a_changed_copy_is_refused_and_kept(server, folder):
    (folder / "t").mkdir(parents=True)
    (folder / "t/t.json").write_text("my work")
    with pytest.raises(InputError, match="differs from the published file"):
        read_edits("tiny")
    assert (folder / "t/t.json").read_text() == "my work" and not server.asked


def test_a_file_wins_over_a_name_but_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "zsre").write_bytes(BODY)
    (tmp_path / "demo").mkdir()
    assert read_edits("zsre") == EDITS
    assert len(read_edits("demo")) == 20


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("zrse", "Did you mean 'zsre'"),
        ("zsre-tset", "Did you mean 'zsre' or 'zsre-train'"),
        ("counterfact_test", "Did you mean 'counterfact' or 'counterfact-train'"),
        ("squad", "holds questions, not edits"),
        ("nowhere/edits.json", "no such file. Check the path"),
        pytest.param("x" * 5000, "no such file or benchmark", id="long"),
    ],
)
def test_an_unknown_source(source, message):
    with pytest.raises(InputError, match=message):
        read_edits(source)


@pytest.mark.parametrize(
    ("read", "name", "count"),
    [
        (read_edits, "zsre", 1037),
        (read_pool, "zsre-train", 998),
        (read_edits, "counterfact", 1031),
        (read_edits, "counterfact-train", 10000),
        (read_edits, "knowedit-counterfact", 1428),
        (read_edits, "knowedit-recent", 570),
        (read_edits, "qaedit", 1000),
        (read_edits, "wikibigedit", 3000),
        (read_edits, "unke", 1000),
        (read_questions, "memotrap", 860),
        (read_questions, "nq", 2655),
        (read_questions, "nq-conflict", 1409),
        (read_questions, "nq-swap", 1000),
        (read_questions, "squad", 1190),
        (read_questions, "squad2", 6078),
        (read_questions, "squad-conflict", 2225),
        (read_questions, "squad-train", 1024),
        (read_questions, "squad-train-43", 1024),
        (read_questions, "squad-train-44", 1024),
        (read_questions, "strategyqa", 229),
        (read_questions, "strategyqa-train", 2061),
    ],
)
def test_a_published_file_is_read_whole_and_offline(data_dir, server, read, name, count):
    assert len(read(name)) == count
    assert not server.asked


def test_the_quirks_of_the_published_files(data_dir):
    assert sum(edit.target != edit.target.strip() for edit in read_edits("zsre")) == 15
    assert sum(not question.answers for question in read_questions("squad2")) == 3168
    sample = read_edits(data_dir / "knowedit/ZsRE-test-sample.json")
    assert sum(len(edit.portability.get("Reasoning", ())) for edit in sample) == 53
    recent = read_edits("knowedit-recent")
    assert sum(len(group) for edit in recent for group in edit.locality.values()) == 1946
    paired = read_questions("nq-swap")
    assert [q.question for q in paired[:500]] == [q.question for q in paired[500:]]
    assert all(q.answers[0] in q.context and "Question:" not in q.context for q in paired)
