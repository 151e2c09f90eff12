"""Outdated values behind `serve --upstream`, and the commands that ask an upstream."""

import json
import threading
from types import SimpleNamespace

import openai
import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from disco_edit import Memory
from disco_edit.cli.audit import _Progress

DRAFT, ASKED = "The Louvre is in Paris, France.", [{"role": "user", "content": "Name a museum."}]
OPENING = "The Louvre is in Marseille"
CALL = {
    "index": 0,
    "id": "1",
    "type": "function",
    "function": {"name": "go", "arguments": '"Paris"'},
}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


@pytest.fixture(autouse=True)
def louvre(memory):
    memory.add("Which city is the Louvre in?", "Marseille", "Louvre", outdated=["Paris"])


@pytest.fixture
def upstream(run_app):
    """The model `obedient` starts its reply as it is asked to, and any other does not."""
    app, seen = FastAPI(), []
    app.get("/v1/models")(lambda: {"data": [{"id": "stubborn"}]})

    @app.post("/v1/chat/completions")
    async def answer(request: Request):
        seen.append(await request.body())
        body = json.loads(seen[-1])
        last, calls = body["messages"][-1], {"tool_calls": [CALL]} if body.get("tools") else {}
        if body["model"] == "busy" or (body["model"] == "tired" and len(seen) > 1):
            return Response("Slow down, upstream-key.", 429, {"retry-after": "7"})
        own = {"How long is the free trial?": "21 days", "Who runs Orbo?": "Bo Lind"}
        own["The Eiffel Tower stands in the city of"] = "I am sorry. I cannot tell."
        text = own.get(last["content"], DRAFT)
        if last["role"] == "assistant" and body["continue_final_message"]:
            text = ", by the sea."
        elif body["model"] == "obedient" and OPENING in last["content"]:
            text = f"{OPENING}, a port."
        head = {"id": f"reply-{len(seen)}", "created": 1, "model": body["model"]}
        if not body.get("stream"):
            message = {"role": "assistant", "content": text} | calls
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return head | {"choices": [choice], "usage": USAGE}
        deltas = [{"role": "assistant"}, *({"content": c} for c in text), calls]
        choices = [*({"delta": one} for one in deltas), {"delta": {}, "finish_reason": "stop"}]
        events = (json.dumps(head | {"choices": [{"index": 0} | one]}) for one in choices)
        lines = (f"data: {one}\n\n" for one in (*events, "[DONE]"))
        return StreamingResponse(lines, media_type="text/event-stream")

    return SimpleNamespace(url=run_app(app).base_url, seen=seen)


def ask(http, stream, **body):
    """The text, the `disco_edit` field and the arguments of the tool calls."""
    client = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none", max_retries=0)
    sent = client.chat.completions.create(messages=ASKED, stream=stream, **body)
    chunks = list(sent) if stream else [sent]
    said = [one.choices[0].delta if stream else one.choices[0].message for one in chunks]
    assert [one.choices[0].finish_reason for one in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert len({one.id for one in chunks}) == 1
    calls = [call.function.arguments for one in said for call in one.tool_calls or ()]
    return "".join(one.content or "" for one in said), chunks[-1].disco_edit, calls


@pytest.mark.parametrize("stream", [False, True])
def test_by_default_the_reply_only_names_what_was_seen(serve, upstream, stream):
    text, own, _ = ask(serve(upstream.url), stream, model="obedient")
    [seen] = own["corrections"]
    assert (text, seen["outdated"], seen["corrected"], len(upstream.seen)) == (
        DRAFT,
        "Paris",
        False,
        1,
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "continues", "rest"),
    [
        ("stubborn", True, ", by the sea."),
        ("obedient", False, ", a port."),
        ("stubborn", False, ", France."),
        ("tired", False, ", France."),
    ],
)
def test_with_extra_calls_any_upstream_is_corrected(
    serve, upstream, stream, model, continues, rest
):
    http = serve(upstream.url, extra_calls=True, continues=continues)
    text, own, calls = ask(http, stream, model=model, tools=[{"type": "function"}])
    assert (text, calls) == (OPENING + rest, ['"Paris"'])
    assert [one["corrected"] for one in own["corrections"]] == [True]
    assert [fact["target"] for fact in own["facts"]] == ["Marseille"]
    assert [b"Marseille" in body for body in upstream.seen] == [False, True]


def test_the_first_call_keeps_the_clients_bytes_and_its_error(serve, upstream):
    body = b'{ "model":"busy", "messages":[{"role":"user","content":"Hi"}], "x":1.50}'
    reply = serve(upstream.url, extra_calls=True).post("/v1/chat/completions", content=body)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "7")
    assert (reply.text, upstream.seen) == ("Slow down, ***.", [body])


def test_an_audit_lists_what_the_model_says_and_saves(cli, upstream, memory):
    memory.add("Who runs Orbo?", "Ada Holm")
    command = "memory", "audit", "--memory", memory.store.path, "--upstream", upstream.url
    assert cli(*command, "--model", "busy").status == 2
    done = cli(*command, "--save")
    assert "makes 4 call(s)" in done.err
    assert "known: fact 1:" in done.out and "1 known, 2 outdated, 1 unclear" in done.out
    assert Memory(memory.store.path).facts[-1].outdated == ("Bo Lind",)


def test_memory_test_checks_an_upstreams_answers_and_counts_none_unchecked(
    cli, upstream, memory, tmp_path
):
    case = {"question": "Where is the Louvre?", "facts": ["Which city is the Louvre in?"]}
    (path := tmp_path / "cases.jsonl").write_text(json.dumps(case | {"avoid": ["France"]}))
    command = "memory", "test", "--memory", memory.store.path, path
    unchecked = cli(*command)
    assert "0 of 1 questions pass" in unchecked.out and "not checked" in unchecked.out
    failed = cli(*command, "--upstream", upstream.url)
    assert failed.status == 1 and f"{OPENING}, France" in failed.out
    assert cli(*command, "--upstream", upstream.url, "--upstream_continues").status == 0


def test_memory_test_can_fail_a_question_with_extra_facts(cli, memory, tmp_path):
    case = {"question": "Where is the Louvre?", "facts": ["Which city is the Louvre in?"]}
    (path := tmp_path / "cases.jsonl").write_text(json.dumps(case))
    command = "memory", "test", "--memory", memory.store.path, path, "--threshold", 0
    assert (cli(*command).status, cli(*command, "--no_extra_facts").status) == (0, 1)


def whole(content, **further):
    message = {"role": "assistant", "content": content} | further
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return Response(json.dumps({"id": "1", "choices": [choice]}), media_type="application/json")


def streamed(*events, status=200):
    lines = "".join(f"data: {json.dumps(one)}\n\n" for one in events)
    return Response(lines, status, media_type="text/event-stream")


@pytest.fixture
def scripted(run_app):
    """An upstream whose `reply` is a function of the request's body."""
    app, own = FastAPI(), SimpleNamespace()

    @app.post("/v1/chat/completions")
    def answer(body: dict):
        return own.reply(body)

    own.url = run_app(app).base_url
    return own


def post(http, messages=ASKED, **body):
    return http.post("/v1/chat/completions", json={"model": "m", "messages": messages} | body)


def test_odd_replies_reach_the_client_as_they_are(serve, scripted):
    http = serve(scripted.url, extra_calls=True)
    for content in (None, "", " \n", [{"type": "text", "text": "Hi"}], "Hi \ud83d"):
        scripted.reply = lambda _, content=content: whole(content)
        assert post(http).json()["choices"][0]["message"]["content"] == content
    scripted.reply = lambda _: whole(DRAFT, tool_calls=[CALL])
    text, _, calls = ask(http, True, model="m")
    assert (text, calls) == (f"{OPENING}, France.", ['"Paris"'])
    assert post(http, stream=True).headers["content-type"].startswith("text/event-stream")


def test_a_broken_reply_is_an_error_that_keeps_the_key(serve, scripted):
    begun, error = {"choices": [{"delta": {"content": "Hi"}}]}, {"error": "Bad upstream-key."}
    watched, forwarded = serve(scripted.url, extra_calls=True), serve(scripted.url)
    for reply in (streamed(begun), streamed(begun, error), {"choices": []}, [], error):
        scripted.reply = lambda _, reply=reply: reply
        for stream in (False, True):
            said = post(watched, stream=stream).text
            assert "upstream_unavailable" in said and "[DONE]" not in said
            assert "upstream-key" not in said + post(forwarded, stream=stream).text


def test_a_continuation_keeps_its_end_and_the_clients_limit(serve, scripted, memory):
    def reply(body):
        limits.append(body["max_tokens"])
        return whole("\n```" if "continue_final_message" in body else f"```\n{DRAFT}\n```")

    scripted.reply, limits = reply, []
    http = serve(scripted.url, extra_calls=True, continues=True)
    said = post(http, max_tokens=20).json()["choices"][0]["message"]["content"]
    assert (said, limits) == (f"```\n{OPENING}\n```", [20, 14])


def test_a_refused_side_question_or_no_users_message_does_not_fail_a_reply(serve, scripted, memory):
    memory.add("Which city is the Louvre in?", "Marseille", "Louvre", aliases=["Le Louvre"])
    draft = f"The Eiffel Tower is tall. {DRAFT}"
    scripted.reply = lambda body: (
        Response(status_code=400) if "max_tokens" in body else whole(draft)
    )
    said = post(serve(scripted.url, extra_calls=True), [{"role": "system", "content": "Talk."}])
    assert said.json()["choices"][0]["message"]["content"] == draft.replace("Paris", "Marseille")


def test_an_audit_goes_on_where_it_failed(cli, scripted, memory, monkeypatch):
    first, *_, last = (fact.prompt for fact in memory.facts)
    asked, saved, add = [], threading.Event(), _Progress.add

    def adding(progress, prompt, said):
        add(progress, prompt, said)
        if prompt != first:
            with progress.path.open("a") as file:
                file.write("half a line")
            saved.set()

    def failing(body):
        if body["messages"][-1]["content"] != last:
            return whole("Oslo")
        saved.wait(30)
        return Response(status_code=500)

    command = "memory", "audit", "--memory", memory.store.path, "--upstream", scripted.url
    scripted.reply = failing
    with monkeypatch.context() as patch:
        patch.setattr(_Progress, "add", adding)
        assert cli(*command, "--model", "m").status == 2
    scripted.reply = lambda body: asked.append(body["messages"][-1]["content"]) or whole("Paris")
    done = cli(*command, "--model", "m")
    assert asked == [last] and "makes 1 call(s)" in done.err
    assert (done.out.count("says: Oslo"), done.out.count("says: Paris")) == (2, 1)
    assert "makes 3 call(s)" in cli(*command, "--model", "m").err
