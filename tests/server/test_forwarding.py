"""What the proxy passes on in each direction, and which other sites' pages may ask."""

import json
import threading
from types import FunctionType, SimpleNamespace
from urllib.parse import quote

import openai
import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from hypothesis import given
from hypothesis import strategies as st

from disco_edit import InputError
from disco_edit.answering.events import EventReader
from disco_edit.server.access import Keys
from disco_edit.server.app import create_app
from disco_edit.server.observer import Observer
from disco_edit.server.proxy import Proxy

CHAT, TRIAL = "/v1/chat/completions", "How long is the free trial?"
HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
KEY, SITE = "sk-long/secret+key=1", "https://app.example"
MARK = {"cache_control": {"type": "ephemeral"}}


def chunk(delta, reason=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": reason}
    return f"data: {json.dumps({'id': '1', 'choices': [choice]})}\n\n"


def streamed(*lines):
    return Response("".join(lines), media_type="text/event-stream")


@pytest.fixture
def upstream(run_app, memory):
    """It gives its `reply` to any request. `proxy` starts a server in front of it."""
    app, own = FastAPI(), SimpleNamespace(seen=[])
    own.reply = {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}

    @app.post("/{path:path}")
    async def answer(request: Request):
        own.seen.append(SimpleNamespace(url=request.url, headers=request.headers))
        own.body = await request.json()
        return own.reply() if isinstance(own.reply, FunctionType) else own.reply

    def proxy(path="/v1", key=KEY, **options):
        observer = Observer(memory, None)
        backend = Proxy(f"{own.url}{path}", key, 10, memory, observer, **options)
        return run_app(create_app(backend, memory, observer, Keys(), 64))

    own.url, own.proxy = run_app(app).base_url, proxy
    return own


@pytest.mark.parametrize("extra_calls", [False, True])
def test_azure_gets_its_query_and_its_header(upstream, extra_calls):
    path = "/openai/deployments/d"
    http = upstream.proxy(f"{path}?api-version=1", key_header="api-key", extra_calls=extra_calls)
    assert http.post(f"{CHAT}?api-version=2&x=3", json=HI).status_code == 200
    [seen] = upstream.seen
    assert (seen.url.path, seen.url.query) == (f"{path}/chat/completions", "api-version=1&x=3")
    assert seen.headers["api-key"] == KEY and "authorization" not in seen.headers


def test_a_command_takes_the_same_address(cli, upstream, memory, monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_UPSTREAM_KEY", KEY)
    url = f"{upstream.url}/openai/chat/completions?api-version=1"
    command = "memory", "audit", "--memory", memory.store.path, "--model", "m", "--upstream", url
    assert cli(*command, "--upstream_key_header", "api-key").status == 0
    assert (str(upstream.seen[0].url), upstream.seen[0].headers["api-key"]) == (url, KEY)
    refused = cli(*command, "--upstream_key_header", f"api-key: {KEY}")
    assert refused.status == 2 and KEY not in refused.err


@pytest.mark.parametrize("extra_calls", [False, True])
def test_the_key_stays_here_and_the_headers_come_back(upstream, extra_calls):
    http = upstream.proxy(extra_calls=extra_calls)
    said = " ".join([KEY, KEY.replace("/", r"\/"), KEY.replace("+", r"\u002B"), quote(KEY, "")])
    headers = {"x-should-retry": "false", "location": f"/a?key={quote(KEY)}", "x-request-id": KEY}
    for status in (307, 400, 429, 500):
        upstream.reply = Response(said, status, headers)
        reply = http.post(CHAT, json=HI)
        assert (reply.status_code, reply.text) == (status, "*** *** *** ***")
        assert [reply.headers[name] for name in headers] == ["false", "/a?key=***", "***"]
    for upstream.reply in (
        {"choices": [{"message": {"content": KEY}}], "detail": KEY},
        streamed(f": {KEY}\n\n", chunk({"refusal": KEY}), f'data: {{"error": "{said}"}}\n\n'),
    ):
        for route in (CHAT, "/v1/responses", "/v1/completions", "/v1/embeddings"):
            assert "secret" not in http.post(route, json=HI | {"stream": True}).text


def test_a_key_that_is_a_word_stays_in_a_reply(upstream):
    upstream.reply = {"error": None, "output": "Run ollama."}
    assert "Run ollama." in upstream.proxy(key="ollama").post("/v1/responses", json={}).text


@pytest.mark.parametrize("extra_calls", [False, True])
def test_a_cut_stream_ends_in_an_error_of_its_own(upstream, extra_calls):
    http, begun = upstream.proxy(extra_calls=extra_calls), chunk({"role": "assistant"})
    client = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none", max_retries=0)
    one_of_two = chunk({}, index=1) + chunk({}, "stop")
    for rest in ("", 'data: {"choices": [{"del', "event: more\n", one_of_two):
        upstream.reply = streamed(begun, rest)
        with pytest.raises(openai.APIError, match="broke off"):
            list(client.chat.completions.create(**HI, stream=True))
    upstream.reply = streamed(begun, chunk({}, "stop").rstrip())
    assert list(client.chat.completions.create(**HI, stream=True))[-1].choices[0].finish_reason


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 70)))
def test_events_do_not_depend_on_where_the_bytes_are_cut(newline, cuts):
    text = ': hi\n\nevent: a\ndata: {"a":\ndata: "\u2028"}\n\ndata:{"b": 2}\n\ndata: [DONE]\n\n'
    stream, reader, ends = text.replace("\n", newline).encode(), EventReader(), sorted(cuts)
    pieces = (stream[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    events = [*(event for piece in pieces for event in reader.read(piece)), *reader.close()]
    assert [event.fields for event in events] == [None, {"a": "\u2028"}, {"b": 2}, None]


def test_a_tools_call_before_a_corrected_text_is_sent_once(upstream):
    call = {"index": 0, "id": "1", "function": {"name": "go", "arguments": "{}"}}
    deltas, arrived = [], threading.Event()

    def chunks():
        yield chunk({"tool_calls": [call]})
        arrived.wait(20)
        yield chunk({"content": "The Eiffel Tower is in Paris."}) + chunk({}, "tool_calls")

    upstream.reply = lambda: StreamingResponse(chunks(), media_type="text/event-stream")
    http = upstream.proxy(extra_calls=True, continues=True)
    client = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none")
    for one in client.chat.completions.create(**HI, stream=True):
        deltas.append(one.choices[0].delta)
        arrived.set()
    assert sum(len(one.tool_calls or ()) for one in deltas) == 1
    assert "".join(one.content or "" for one in deltas) == "The Eiffel Tower is in Rome."


def test_facts_follow_the_last_mark_for_the_prompt_cache(upstream):
    http, system = upstream.proxy(), {"role": "system", "content": "Be brief."}
    asked, text = {"role": "user", "content": TRIAL}, [{"type": "text", "text": "Noted."} | MARK]
    for messages in (
        [system | {"content": text}, asked],
        [system | MARK, asked],
        [system, {"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}, asked],
        [asked | {"content": [{"type": "text", "text": TRIAL} | MARK]}],
        [system, asked | MARK],
        [system, asked, {"role": "tool", "content": text}],
    ):
        http.post(CHAT, json={"messages": messages})
        sent = json.dumps(upstream.body["messages"])
        cached, _, rest = sent.partition("ephemeral")
        assert cached == json.dumps(messages).partition("ephemeral")[0] and "21 days" in rest


def test_facts_follow_the_tokens_that_open_a_template(upstream):
    http = upstream.proxy()
    for opening, end in (
        ("<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"),
        ("<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>"),
        ("<s>[INST] ", " [/INST]"),
        ("<bos><start_of_turn>user\n", "<end_of_turn>\n<start_of_turn>model\n"),
        ("", " <|end|>"),
    ):
        http.post("/v1/completions", json={"prompt": f"{opening}{TRIAL}{end}"})
        assert upstream.body["prompt"] == f"{opening}New fact: {TRIAL} 21 days.\n\n{TRIAL}{end}"


@pytest.mark.parametrize("key", ["", "ask"])
def test_only_a_permitted_site_may_ask_and_it_may_do_nothing_else(serve, upstream, key):
    http = serve(upstream.url, keys=(key, "", {}, (SITE,)))

    def sent(method, route, origin=SITE, **headers):
        headers |= {"origin": origin, "sec-fetch-site": "cross-site"}
        reply = http.request(method, route, headers=headers, json=HI)
        return reply.status_code, reply.headers.get("access-control-allow-origin")

    bearer, preflight = (
        {"authorization": f"Bearer {key}".strip()},
        {"access-control-request-method": "POST"},
    )
    assert sent("OPTIONS", CHAT, **preflight) == sent("POST", CHAT, **bearer) == (200, SITE)
    assert sent("POST", CHAT) == (401 if key else 200, SITE)
    assert sent("POST", CHAT, **bearer, **{"disco-edit-scope": "a"})[0] == 403
    assert sent("OPTIONS", CHAT, "https://other.example", **preflight) == (400, None)
    for route, origin in (CHAT, "https://other.example"), ("/facts", SITE), ("/metrics", SITE):
        assert sent("POST", route, origin) == (401 if key else 403, None)
    http = serve(upstream.url, keys=(key,))
    assert sent("OPTIONS", CHAT, **preflight) == (401 if key else 403, None)


def test_an_origin_is_one_site_as_a_browser_writes_it():
    given = "https://App.Example:443/", "http://localhost:3000"
    assert Keys.for_host("127.0.0.1", given).origins == (SITE, "http://localhost:3000")
    for wrong in ("*", "null", "app.example", f"{SITE}/chat", "https://*.example"):
        with pytest.raises(InputError, match="--allow_origin"):
            Keys.for_host("127.0.0.1", [wrong])
