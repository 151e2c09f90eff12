"""Keys, other sites' pages, and the operator's routes."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

ADMIN_ROUTES = [
    ("GET", "/facts"),
    ("GET", "/facts/1"),
    ("GET", "/facts/export"),
    ("GET", "/history"),
    ("GET", "/hits"),
    ("POST", "/facts"),
    ("POST", "/facts/1/wordings"),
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
        (http.post("/facts", json={"prompt": "x" * 2001}), 400, "2000"),
        (http.post("/facts", json={"prompt": "Who?", "answer": "Bo"}), 400, "answer"),
        (http.post("/facts", json={"prompt": "Who?", "replaces": 10**30}), 404, "no fact"),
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
