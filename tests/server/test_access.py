"""Keys, other sites' pages, and the operator's routes."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from fastapi import FastAPI
from openpyxl import Workbook

from disco_edit import InputError
from disco_edit.server.access import Keys, Level

ADMIN_ROUTES = [
    ("GET", "/facts"),
    ("GET", "/facts/1"),
    ("GET", "/facts/export"),
    ("GET", "/history"),
    ("GET", "/hits"),
    ("POST", "/facts"),
    ("POST", "/facts/1/wordings"),
    ("POST", "/facts/1/restore"),
    ("POST", "/facts/import?name=a.txt"),
    ("POST", "/history/1/undo"),
    ("POST", "/explain"),
    ("POST", "/unedited/chat/completions"),
    ("DELETE", "/facts/1"),
]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def statuses(http, headers):
    return {http.request(*route, headers=headers).status_code for route in ADMIN_ROUTES}


def test_the_asking_key_cannot_list_or_change_facts(serve, memory):
    http = serve(keys=("ask", "admin"))
    assert statuses(http, {}) == statuses(http, bearer("wrong")) == {401}
    assert statuses(http, bearer("ask")) == {403}
    assert http.get("/v1/models").status_code == http.get("/metrics").status_code == 401
    assert http.get("/health").status_code == http.get("/").status_code == 200
    asked = {"messages": [{"role": "user", "content": "How long is the free trial?"}]}
    for key in ("ask", "admin"):
        reply = http.post("/v1/chat/completions", json=asked, headers=bearer(key))
        assert "21 days" in reply.text and "private notes" not in reply.text
    assert http.get("/facts", headers=bearer("admin")).json()["total"] == len(memory.facts) == 2


@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_a_request_has_the_scope_of_its_key(serve, run_app, memory, through_a_proxy):
    question, scopes = "How long is the free trial?", {"key-a": "a", "key-b": "b"}
    memory.add(question, "90 days", scope="a")
    (silent := FastAPI()).post("/v1/{route:path}")(lambda route: {})
    upstream = str(run_app(silent).base_url) if through_a_proxy else None
    http, named = serve(upstream, keys=("ask", "admin", scopes)), {"disco-edit-scope": "a"}

    def targets(headers, route="chat/completions"):
        chat = {"messages": [{"role": "user", "content": question}]}
        body = (chat if "chat" in route else {"prompt": question}) | {"max_tokens": 1}
        reply = http.post(f"/v1/{route}", json=body, headers=headers).json()
        return [fact["target"] for fact in reply["disco_edit"]["facts"]]

    assert targets(bearer("key-a")) == targets(bearer("key-a"), "completions") == ["90 days"]
    assert targets(bearer("admin") | named) == ["90 days"]
    assert targets(bearer("key-b")) == targets(bearer("ask")) == ["21 days"]
    for key in ("key-b", "ask"):
        assert http.get("/v1/models", headers=bearer(key) | named).status_code == 403
    assert statuses(http, bearer("key-a")) == {403}
    assert http.get("/metrics", headers=bearer("key-a")).status_code == 403


def test_scope_keys_alone_close_the_server(monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_SCOPE_KEYS", "acme=k1==, Globex Inc = k2,")
    keys = Keys.for_host("0.0.0.0")
    assert keys.scopes == {"k1==": "acme", "k2": "Globex Inc"}
    assert {keys.refusal(level, {"host": "localhost"})[0] for level in Level if level} == {401}


@pytest.mark.parametrize("entries", ["secret", "secret==", "a=secret,b=secret", "a=secret b=c"])
def test_wrong_scope_keys_are_refused_and_not_printed(monkeypatch, entries):
    monkeypatch.setenv("DISCO_EDIT_SCOPE_KEYS", entries)
    with pytest.raises(InputError, match=r"entry \d") as refused:
        Keys.for_host("127.0.0.1")
    assert "secret" not in str(refused.value)


def test_a_document_is_matched_and_a_version_is_restored(serve, memory):
    http, route = serve(), "/facts/import?name=a.md&scope=acme"
    http.post(route, content=b"Snow is black.")
    preview = http.post(f"{route}&dry_run=true", content=b"Snow is green.").json()
    assert [(one["id"], one["scope"]) for one in preview["removed"]] == [(3, "acme")]
    assert http.get("/facts?scope=acme").json()["total"] == 1
    http.post("/facts", json={"prompt": "Snow is red.", "replaces": 3})
    assert [one["id"] for one in http.delete("/facts/4").json()["earlier"]] == [3]
    assert http.post("/facts/3/restore").json()["prompt"] == "Snow is black."
    assert http.get("/facts/export?format=xlsx").content.startswith(b"PK")


def test_without_an_admin_key_the_asking_key_closes_the_facts(serve):
    http = serve(keys=("ask",))
    assert statuses(http, {}) == statuses(http, {"authorization": "Bearer"}) == {401}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example:8000"},
        {"host": "127.0.0.1.evil.example"},
        {"origin": "https://evil.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
    ids=str,
)
def test_without_keys_another_sites_page_is_refused(serve, memory, headers):
    http = serve()
    assert statuses(http, headers) == {403}
    assert http.post("/v1/completions", json={"prompt": "Hi"}, headers=headers).status_code == 403
    assert http.get("/facts", headers={"origin": str(http.base_url)}).json()["total"] == 2


def test_a_workbook_is_imported_unless_it_unpacks_to_too_much(serve, memory):
    http, book, file = serve(), Workbook(), io.BytesIO()
    for row in (["Question", "Answer"], ["How many rooms has Acme?", 40]):
        book.active.append(row)
    book.save(file)
    [fact] = http.post("/facts/import?name=a.xlsx", content=file.getvalue()).json()["stored"]
    assert (fact["target"], fact["source"]) == ("40", "a.xlsx")
    with ZipFile(file, "a", ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(17 * 2**20))
    assert http.post("/facts/import?name=a.xlsx", content=file.getvalue()).status_code == 413
    assert "a.xlsx: cannot be" in http.post("/facts/import?name=a.xlsx", content=b"Hi.").text


def test_bad_requests_for_facts_name_their_cause(serve, memory):
    http = serve()
    for reply, status, word in [
        (http.post("/facts", json={"target": "Oslo"}), 400, "prompt"),
        (http.post("/facts", json={"prompt": "Who?"}), 400, "is a question"),
        (http.post("/facts", json={"prompt": "A.", "valid_from": "1/2/26"}), 400, "valid_from"),
        (http.post("/facts", json={"prompt": "x" * 2001}), 400, "2000"),
        (http.post("/facts", json={"prompt": "Who?", "answer": "Bo"}), 400, "answer"),
        (http.post("/facts", json={"prompt": "A.", "replaces": 10**30}), 404, "no fact"),
        (http.delete("/facts/one"), 400, "number"),
        (http.get("/facts?limit=-1"), 400, "limit"),
        (http.post(f"/history/{10**30}/undo"), 404, "no write"),
        (http.post("/facts/import?name=../a.txt", content=b"Hi."), 400, "name"),
        (http.post("/facts/import?name=a.csv", content=b"prompt,target\nWho?,"), 400, "a.csv: rec"),
        (http.post("/facts/import?name=a.txt", content=b"Hi.\n" * 5001), 413, "memory import"),
    ]:
        assert (reply.status_code, word in reply.json()["error"]["message"]) == (status, True), word
    assert len(memory.facts) == 2


def test_an_operator_gives_a_fact_a_wording_finds_it_and_undoes(serve, memory):
    http, before = serve(), memory.facts
    mended = http.post("/facts/1/wordings", json={"wordings": ["can I test it first"]}).json()
    assert (mended["id"], mended["source"], mended["replaced"][0]["id"]) == (3, "private notes", 1)
    assert [fact["id"] for fact in http.get("/facts?q=TEST+first").json()["data"]] == [3]
    for reply, status, word in [
        (http.post("/facts/1/wordings", json={"wordings": ["Why?"]}), 404, "no fact"),
        (http.post("/facts/3/wordings", json={"wordings": [" "]}), 400, "'wordings': is empty"),
        (http.post("/facts", json={"prompt": "Who?", "wordings": "Why?"}), 400, "wordings"),
    ]:
        assert (reply.status_code, word in reply.json()["error"]["message"]) == (status, True), word
    corrected = {"prompt": before[0].prompt, "target": "30 days"}
    assert http.post("/facts", json=corrected).json()["wordings"] == ["can I test it first"]
    assert http.post("/facts", json=corrected | {"wordings": []}).json()["wordings"] == []
    for write in (5, 4, 3):
        http.post(f"/history/{write}/undo")
    assert memory.facts == before


def test_verbatim_and_outdated_are_stored_listed_found_and_kept(serve):
    http, fact = serve(), {"prompt": "Who leads Acme?", "target": "Bo"}
    http.post("/facts", json=fact | {"subject": "Acme", "verbatim": True, "outdated": ["Holm"]})
    http.post("/facts", json=fact | {"target": "Cy"})
    [found] = http.get("/facts?q=holm").json()["data"]
    assert (found["subject"], found["outdated"]) == ("Acme", ["Holm", "Bo"])
    assert found["verbatim"] is True
    refused = http.post("/facts", json=fact | {"verbatim": "no"})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "verbatim")
