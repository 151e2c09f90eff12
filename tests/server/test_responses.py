"""`/v1/responses` with the official client, on the local model and through the proxy."""

import json
from types import SimpleNamespace

import openai
import pytest
from fastapi import FastAPI, Request, Response

from disco_edit.server.response_store import Record, ResponseStore

TRIAL, MUSEUM = "How long is the free trial?", "Name a museum."
DRAFT, OPENING = "The Louvre is in Paris, France.", "The Louvre is in Marseille"
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
USAGE |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
USAGE |= {"output_tokens_details": {"reasoning_tokens": 0}}
CALL = {"type": "function_call", "name": "go", "arguments": '"Paris"'}
THOUGHT = {"type": "reasoning", "summary": []}
SCOPED = "ask", "admin", {"key-a": "a", "key-b": "b"}


def client_of(http, key="none"):
    """It checks each reply and event against OpenAI's own types."""
    options = {"max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=f"{http.base_url}/v1", api_key=key, **options).responses


def ask(client, stream, **body):
    """The response. A stream's events must be numbered, and add up to it."""
    if not stream:
        return client.create(**{"model": "m"} | body)
    with client.stream(**{"model": "m"} | body) as sent:
        events = list(sent)
    response = events[-1].response
    assert [one.sequence_number for one in events] == list(range(len(events)))
    deltas = [one.delta for one in events if one.type == "response.output_text.delta"]
    texts = [one.text for one in events if one.type == "response.output_text.done"]
    assert "".join(deltas) == "".join(texts) == response.output_text
    for kind in ("response.output_item.added", "response.output_item.done"):
        ids = [one.item.id for one in events if one.type == kind]
        assert ids == [item.id for item in response.output]
    return response


def targets(response):
    return [fact["target"] for fact in response.disco_edit["facts"]]


def item(given, number):
    if not isinstance(given, str):
        return given | {"id": f"item_{number}"} | ({"call_id": number} if "name" in given else {})
    part = {"type": "output_text", "text": given, "annotations": []}
    message = {"type": "message", "role": "assistant", "status": "completed"}
    return message | {"id": f"msg_{number}", "content": [part]}


def events_of(response):
    yield "created", {"response": response | {"status": "in_progress", "output": []}}
    for index, one in enumerate(response["output"]):
        start = one | {"content": []} if "content" in one else one
        yield "output_item.added", {"output_index": index, "item": start}
        place = {"item_id": one["id"], "output_index": index, "content_index": 0, "logprobs": []}
        for part in one.get("content", ()):
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for start in range(0, len(part["text"]), 3):
                yield "output_text.delta", place | {"delta": part["text"][start : start + 3]}
            yield "output_text.done", place | {"text": part["text"]}
            yield "content_part.done", place | {"part": part}
        yield "output_item.done", {"output_index": index, "item": one}
    yield "completed", {"response": response}


@pytest.fixture
def upstream(run_app, memory):
    """Its responses have the items that `output` gives for a request's body."""
    memory.add("Which city is the Louvre in?", "Marseille", "Louvre", outdated=["Paris"])
    app, stored = FastAPI(), {}
    own = SimpleNamespace(seen=[], routes=[], output=lambda body: ["Gladly."], events=None)

    @app.post("/v1/responses")
    def create(body: dict):
        own.seen.append(body)
        name = f"resp_{len(own.seen)}"
        response = {"id": name, "object": "response", "created_at": 1, "model": "m", "error": None}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        response |= {key: body.get(key) for key in ("instructions", "previous_response_id")}
        output = [item(one, f"{name}_{n}") for n, one in enumerate(own.output(body))]
        stored[name] = response | {"status": "completed", "output": output, "usage": USAGE}
        if not body.get("stream"):
            return stored[name]
        lines = [
            f"event: response.{kind}\ndata: "
            + json.dumps({"type": f"response.{kind}", "sequence_number": n} | fields)
            for n, (kind, fields) in enumerate(events_of(stored[name]))
        ]
        return Response("\n\n".join([*lines[: own.events], ""]), media_type="text/event-stream")

    @app.api_route("/v1/responses/{route:path}", methods=["GET", "POST", "DELETE"])
    async def other(route: str, request: Request):
        own.routes.append(f"{request.method} {route}?{request.url.query}".rstrip("?"))
        if route == "input_tokens":
            return {"object": "response.input_tokens", "input_tokens": len(await request.body())}
        if route.endswith("input_items"):
            return {"object": "list", "data": []}
        return {"deleted": True} if request.method == "DELETE" else stored[route.split("/")[0]]

    own.url = run_app(app).base_url
    return own


def test_the_local_model_responds_as_it_chats_and_keeps_the_conversation(serve):
    client = client_of(http := serve())

    def chat(*turns):
        messages = [{"role": role, "content": text} for role, text in turns]
        body = {"messages": messages, "max_tokens": 10, "verbosity": "medium", "store": True}
        reply = http.post("/v1/chat/completions", json=body | {"prompt_cache_options": {}}).json()
        return reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]

    harmless = {"text": {"verbosity": "medium"}, "include": ["reasoning.encrypted_content"]}
    first = ask(client, True, input=TRIAL, instructions="Hi.", max_output_tokens=10, **harmless)
    assert (first.output_text, first.usage.input_tokens) == chat(("system", "Hi."), ("user", TRIAL))
    assert targets(first) == ["21 days"]
    second = ask(
        client, False, input="Thanks!", previous_response_id=first.id, max_output_tokens=10
    )
    earlier = ("user", TRIAL), ("assistant", first.output_text)
    assert (second.output_text, second.usage.input_tokens) == chat(*earlier, ("user", "Thanks!"))
    assert (second.status, second.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert client.retrieve(second.id) == second and second.previous_response_id == first.id
    assert [one.content[0].text for one in client.input_items.list(first.id, limit=1)] == [TRIAL]
    client.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        client.retrieve(first.id)
    for word, body in {
        "not found": {"previous_response_id": first.id},
        "'tools'": {"tools": [{"type": "web_search"}]},
        "'text'": {"text": {"format": {"type": "json_object"}}},
        "'background'": {"background": True},
        "'conversation'": {"conversation": "conv_1"},
        "function_call": {"input": [CALL]},
        "input_image": {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
        "'input'": {"input": 3},
    }.items():
        with pytest.raises(openai.BadRequestError, match=word):
            client.create(**{"input": "Hi"} | body)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("extra_calls", [False, True])
def test_facts_go_into_the_instructions_and_follow_the_conversation(
    serve, upstream, stream, extra_calls
):
    client = client_of(serve(upstream.url, extra_calls=extra_calls))
    upstream.output = lambda body: [THOUGHT, "One moment.", CALL]
    first = ask(client, stream, input=TRIAL, instructions="Be brief.")
    told = upstream.seen[0]
    assert told["instructions"].startswith("Be brief.") and "21 days" in told["instructions"]
    assert (told["input"], first.instructions, targets(first)) == (TRIAL, "Be brief.", ["21 days"])
    assert [one.type for one in first.output] == ["reasoning", "message", "function_call"]
    result = [{"type": "function_call_output", "call_id": first.output[2].call_id, "output": "ok"}]
    second = ask(client, stream, input=result, previous_response_id=first.id)
    assert (upstream.seen[1]["input"], upstream.seen[1]["previous_response_id"]) == (
        result,
        "resp_1",
    )
    assert (targets(second), second.instructions) == (["21 days"], None)


def test_a_tools_output_brings_its_fact_and_a_cache_mark_stays_before_it(serve, upstream):
    client = client_of(serve(upstream.url))
    ticket = "Ticket 81: how many days does the free trial last?"
    result = {"type": "function_call_output", "call_id": "1", "output": ticket}
    items = [{"role": "user", "content": "Answer the open ticket."}, CALL, result]
    assert targets(ask(client, False, input=items)) == ["21 days"]
    assert upstream.seen[0]["input"] == items
    marked = {"type": "input_text", "text": TRIAL, "prompt_cache_breakpoint": {"mode": "explicit"}}
    ask(client, False, input=[{"role": "user", "content": [marked]}], instructions="Hi.")
    [message], instructions = upstream.seen[1]["input"], upstream.seen[1]["instructions"]
    own, facts = message["content"]
    assert (own, facts["type"], instructions) == (marked, "input_text", "Hi.")
    assert "21 days" in facts["text"]


def test_the_other_routes_are_forwarded(serve, upstream):
    client = client_of(http := serve(upstream.url))
    upstream.output = lambda body: [DRAFT]
    made = ask(client, False, input=TRIAL, background=True)
    assert made.disco_edit["corrections"][0]["corrected"] is False
    assert client.retrieve(made.id) == client.cancel(made.id) == made
    assert not list(client.input_items.list(made.id, order="asc"))
    counts = [
        client.input_tokens.count(input=one).input_tokens for one in (TRIAL, "x" * len(TRIAL))
    ]
    assert counts[0] > counts[1]
    client.delete(made.id)
    assert http.get("/v1/responses/%2e%2e/input_items").status_code == 404
    assert upstream.routes == [
        *("GET resp_1", "POST resp_1/cancel", "GET resp_1/input_items?order=asc"),
        *("POST input_tokens", "POST input_tokens", "DELETE resp_1"),
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_the_upstream_is_told_of_a_quoted_answer(serve, upstream, memory, stream):
    memory.add(question := "Is this advice?", "No. Ask a lawyer.", verbatim=True)
    client = client_of(serve(upstream.url))
    first = ask(client, stream, input="Hello")
    quoted = ask(client, stream, input=question, previous_response_id=first.id)
    assert (quoted.output_text, quoted.disco_edit["quoted"]) == ("No. Ask a lawyer.", True)
    assert (len(upstream.seen), client.retrieve(quoted.id).output_text) == (1, quoted.output_text)
    last = ask(client, stream, input="Why?", previous_response_id=quoted.id)
    asked, said, again = upstream.seen[1]["input"]
    assert (asked["content"], again["content"]) == (question, "Why?")
    assert said["content"][0]["text"] == quoted.output_text and "id" not in said
    assert (upstream.seen[1]["previous_response_id"], last.previous_response_id) == (
        "resp_1",
        quoted.id,
    )
    ask(client, stream, input=[asked, {"type": "item_reference", "id": quoted.output[0].id}, again])
    assert upstream.seen[2]["input"] == [asked, said, again]
    ask(client, stream, input=question, conversation="conv_1")
    assert "Ask a lawyer" in upstream.seen[3]["instructions"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("continues", "second", "rest"),
    [
        (True, ", by the sea.", ", by the sea."),
        (False, f"{OPENING}!", "!"),
        (False, "No.", ", France."),
    ],
)
def test_a_response_is_corrected_and_goes_on_from_its_correction(
    serve, upstream, stream, continues, second, rest
):
    client = client_of(serve(upstream.url, extra_calls=True, continues=continues))
    upstream.output = lambda body: [second if "instructions" in body else DRAFT, CALL]
    response = ask(client, stream, input=MUSEUM)
    assert (response.id, response.output_text) == ("resp_1", OPENING + rest)
    assert [one.type for one in response.output] == ["message", "function_call"]
    assert [one["corrected"] for one in response.disco_edit["corrections"]] == [True]
    assert OPENING in json.dumps(upstream.seen[1]["input"][-1])
    assert client.retrieve(response.id).output_text == response.output_text
    upstream.output = lambda body: ["Gladly."]
    ask(client, stream, input="Thanks!", previous_response_id=response.id)
    _, said, call, _ = upstream.seen[2]["input"]
    assert (said["content"][0]["text"], call["call_id"]) == (
        OPENING + rest,
        response.output[1].call_id,
    )
    assert "previous_response_id" not in upstream.seen[2]
    client.delete(response.id)
    assert upstream.routes[0] == "DELETE resp_1"


@pytest.mark.parametrize("stream", [False, True])
def test_items_before_a_correction_are_sent_once(serve, upstream, stream):
    client = client_of(serve(upstream.url, extra_calls=True, continues=True))
    upstream.output = lambda body: [THOUGHT, "Let me look.", CALL, DRAFT, CALL]
    response = ask(client, stream, input=MUSEUM)
    said = [one.content[0].text if one.type == "message" else one.type for one in response.output]
    assert said == [
        "reasoning",
        "Let me look.",
        "function_call",
        f"{OPENING}, France.",
        "function_call",
    ]
    assert len(upstream.seen) == 1


def test_a_cut_stream_ends_in_an_error_event(serve, upstream):
    upstream.events = 5
    for http in (serve(upstream.url, extra_calls=True), serve(upstream.url)):
        with pytest.raises(openai.APIError, match="broke off"):
            ask(client_of(http), True, input="Hello")
    sent = http.post("/v1/responses", json={"input": "Hi", "stream": True}).text
    name, data = sent.split("\n\n")[-2].split("\ndata: ")
    event = openai.types.responses.ResponseErrorEvent.model_validate_json(data)
    assert (name, event.sequence_number) == ("event: error", 5)


@pytest.mark.parametrize("proxied", [False, True])
def test_no_key_reaches_the_response_of_another_scope(serve, upstream, memory, proxied):
    memory.add("Is this advice?", "No.", verbatim=True, scope="a")
    http = serve(upstream.url if proxied else None, keys=SCOPED)
    own = client_of(http, "key-a")
    made = ask(own, False, input=TRIAL if proxied else "Is this advice?")
    named = {"id": made.output[0].id}
    hello = {"role": "user", "content": "Hi"}
    for key, name in ("key-b", made.id), ("ask", made.id), ("key-a", "resp_unknown"):
        other = client_of(http, key)
        for route in (other.retrieve, other.delete, other.cancel, other.input_items.list):
            with pytest.raises(openai.NotFoundError):
                route(name)
        for body in (
            {"previous_response_id": name},
            {"conversation": "conv_1"},
            *(
                {"input": [one | (named if key != "key-a" else {"id": name}), hello]}
                for one in ({}, THOUGHT)
            ),
        ):
            with pytest.raises(openai.BadRequestError):
                other.create(**{"input": "Hi"} | body)
    assert (len(upstream.seen), upstream.routes) == (proxied, [])
    assert own.retrieve(made.id).output_text == made.output_text


def test_a_full_store_takes_from_the_scope_that_has_most():
    a, b = (SimpleNamespace(state=SimpleNamespace(scope=scope)) for scope in "ab")
    store, record = ResponseStore(True, 10_000), Record([{"role": "user", "content": "x" * 1000}])
    store.add(a, "first", record)
    for number in range(20):
        store.add(b, str(number), record)
    assert store.get(a, "first") == store.get(b, "19") == record
    assert store.get(b, "10") is None
