"""`serve --upstream`, in front of a recording upstream and of `transformers serve`."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.methods.base import Query

CHAT = "/v1/chat/completions"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRIAL = "hi, how long is the free trial?"


def user(text):
    return [{"role": "user", "content": text}]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.fixture
def upstream(run_app):
    """It records what it is sent, and behaves as the request's `model` says."""
    app, seen, closed = FastAPI(), [], threading.Event()

    async def events():
        try:
            yield b'data: {"n": '
            yield '1, "text": "a\u2028b"}\r\n\r\n'.encode()
            yield b"data: [DONE]\n\n"
            await asyncio.sleep(60)
        finally:
            closed.set()

    @app.post("/v1/{path:path}")
    async def answer(request: Request):
        seen.append(SimpleNamespace(headers=request.headers, body=await request.body()))
        model = json.loads(seen[-1].body).get("model")
        if model == "busy":
            return Response('{"error": {"message": "slow down"}}', 429, {"retry-after": "7"})
        if model == "locked":
            return Response(f"Wrong key: {request.headers['authorization']}", 401)
        if model == "geographer":
            return {"choices": [{"message": {"content": "Japan."}, "finish_reason": "stop"}]}
        if model == "slow":
            await asyncio.sleep(3)
        return (
            StreamingResponse(events(), media_type="text/event-stream") if model == "stream" else {}
        )

    return SimpleNamespace(url=run_app(app).base_url, seen=seen, closed=closed)


def test_a_request_with_no_fact_goes_through_unchanged_but_for_its_key(serve, upstream):
    http = serve(upstream.url, keys=("client-key",))
    long = json.dumps({"messages": user("Paint the barn red. " * 1200)}).encode()
    for body in (
        b'{ "messages":[{"role":"user","content":"Hi"}], "x":1.50}',
        b'{"messages":3}',
        long,
    ):
        headers = {"authorization": "Bearer client-key", "x-api-key": "client-key"}
        assert http.post(CHAT, content=body, headers=headers).json() == {
            "disco_edit": {"facts": []}
        }
        assert upstream.seen[-1].body == body
        assert upstream.seen[-1].headers["authorization"] == "Bearer upstream-key"
        assert "client-key" not in str(upstream.seen[-1].headers.items())


def test_only_the_system_prompt_gets_the_facts(serve, upstream):
    parts = [{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": TRIAL}]
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    messages = [{"role": "system", "content": "Hi"}, *user(parts), call, {"role": "tool"}]
    asked = {"messages": messages, "tools": [{"type": "function"}], "n": 2}
    http = serve(upstream.url)
    assert [fact["id"] for fact in http.post(CHAT, json=asked).json()["disco_edit"]["facts"]] == [1]
    sent = json.loads(upstream.seen[0].body)
    system = sent["messages"][0]
    assert "21 days" in system["content"]
    system["content"] = system["content"][:2]
    assert sent == asked
    http.post("/v1/completions", json={"prompt": [TRIAL, "Once"]})
    told, untouched = json.loads(upstream.seen[1].body)["prompt"]
    assert (told.endswith(f"21 days.\n\n{TRIAL}"), untouched) == (True, "Once")


def test_a_tools_result_brings_its_fact(serve, upstream):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    result = {"role": "tool", "content": "Ticket 81: how many days does the free trial last?"}
    messages = [*user("Answer the open ticket."), call, result]
    serve(upstream.url).post(CHAT, json={"messages": messages})
    system, *others = json.loads(upstream.seen[0].body)["messages"]
    assert "21 days" in system["content"] and others == messages


@pytest.mark.parametrize("allowed", [False, True])
def test_a_hop_costs_an_upstream_call_only_if_that_is_allowed(serve, upstream, memory, allowed):
    memory.add("What is the capital of Japan?", "Osaka", "Japan")
    question = "What is the capital of the country that Mount Fuji is in?"
    asked = {"model": "geographer", "messages": user(question)}
    reply = serve(upstream.url, extra_calls=allowed).post(CHAT, json=asked).json()
    calls = 3 if allowed else 1  # the hop, the reply, and the model's own answer to the fact
    assert [json.loads(call.body)["model"] for call in upstream.seen] == ["geographer"] * calls
    if allowed:
        assert [fact["target"] for fact in reply["disco_edit"]["facts"]] == ["Osaka"]
        assert sum(b"Mount Fuji? Japan" in call.body for call in upstream.seen) == 1


def test_the_proxy_and_the_local_model_read_the_same_prompt(serve, upstream, editor):
    for messages in (user(TRIAL), [{"role": "system", "content": "Be brief."}, *user(TRIAL)]):
        serve(upstream.url).post(CHAT, json={"messages": messages})
        [pair] = editor.pairs(editor.recalled([Query(messages)]))
        sent = json.loads(upstream.seen[-1].body)["messages"]
        assert [(turn["role"], turn["content"]) for turn in sent] == pair.informed.turns()


@pytest.mark.parametrize("proxied", [False, True])
def test_a_verbatim_fact_is_quoted_and_the_reply_says_so(serve, upstream, memory, proxied):
    memory.add(question := "Is this advice?", text := "No.\nAsk a lawyer.", verbatim=True)
    http = serve(upstream.url if proxied else None)
    client = openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none").chat.completions
    whole = client.create(model="any", messages=user(question))
    assert (whole.choices[0].message.content, whole.disco_edit["quoted"]) == (text, True)
    chunks = list(client.create(model="any", messages=user(question), stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert chunks[-1].disco_edit["quoted"] and not upstream.seen
    if proxied:
        http.post(
            CHAT, json={"messages": user(question), "response_format": {"type": "json_object"}}
        )
        assert b"Ask a lawyer" in upstream.seen[0].body


def test_a_stream_is_relayed_as_it_comes_and_ends_with_its_client(serve, upstream):
    asked, got = {"model": "stream", "messages": user(TRIAL)}, b""
    with serve(upstream.url).stream("POST", CHAT, json=asked) as reply:
        chunks = reply.iter_bytes()
        while b"[DONE]" not in got:
            got += next(chunks)
    first = json.loads(got.split(b"\n")[0].removeprefix(b"data: "))
    assert (first["text"], first["disco_edit"]["facts"][0]["id"]) == ("a\u2028b", 1)
    assert upstream.closed.wait(20)


def test_the_upstreams_errors_and_time_outs_come_back_as_such(serve, upstream):
    http = serve(upstream.url, timeout=1)
    busy = http.post(CHAT, json={"model": "busy"})
    assert (busy.status_code, busy.headers["retry-after"]) == (429, "7")
    assert busy.json() == {"error": {"message": "slow down"}}
    assert http.post(CHAT, json={"model": "locked"}).text == "Wrong key: Bearer ***"
    assert http.post(CHAT, json={"model": "slow"}).status_code == 504
    assert "upstream_timeout" in http.post(CHAT, json={"model": "stream"}).text
    assert serve(f"http://127.0.0.1:{free_port()}").post(CHAT, json={}).status_code == 502


@pytest.fixture
def transformers_serve(chat_model, tmp_path):
    port, program = free_port(), Path(sys.executable).with_name("transformers")
    command = [program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen([*command, "--dtype", "float32"], stdout=log, stderr=log)
    try:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.2)
        assert process.poll() is None, (tmp_path / "log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def test_in_front_of_transformers_serve(serve, transformers_serve):
    direct, proxied = (
        openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0).chat.completions
        for url in (transformers_serve, serve(transformers_serve).base_url)
    )

    def said(client, question, limit=24):
        asked = {"model": MODEL, "messages": user(question), "max_tokens": limit, "temperature": 0}
        whole = client.create(**asked).choices[0].message.content
        if client is proxied:
            chunks = client.create(**asked, stream=True)
            assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == whole
        return whole

    assert said(proxied, "Name a fruit.", 8) == said(direct, "Name a fruit.", 8)
    assert "21 days" in said(proxied, TRIAL)
    assert "21 days" not in said(direct, TRIAL)
