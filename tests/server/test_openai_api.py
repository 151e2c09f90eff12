"""The official `openai` client against the server and a real model."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from disco_edit import Memory
from disco_edit.decoding.scheduler import Scheduler

CHAT = "/v1/chat/completions"
TRIAL = "hi, how long is the free trial?"
STORY = "Write a very long story about a dragon."


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture
def http(serve):
    return serve()


@pytest.fixture
def client(http):
    with openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none", max_retries=0) as client:
        yield client


def metric(http, name):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@pytest.mark.parametrize("question", [TRIAL, STORY])
@pytest.mark.parametrize("options", [{}, {"temperature": 0.8, "seed": 5, "stop": [" the"]}])
def test_a_reply_is_the_editors_whole_or_streamed(client, editor, question, options):
    expected = editor.chat(user(question), **options)
    asked = {"model": "any", "messages": user(question), **options}
    reply = client.chat.completions.create(**asked)
    [choice] = ChatCompletion.model_validate(reply.to_dict()).choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, expected.finish_reason)
    assert [fact["id"] for fact in reply.disco_edit["facts"]] == [f.id for f in expected.facts]
    stream = client.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last, usage = (ChatCompletionChunk.model_validate(one.to_dict()) for one in stream)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected.text
    assert last.choices[0].finish_reason == expected.finish_reason
    assert (last.disco_edit, usage.usage, usage.choices) == (reply.disco_edit, reply.usage, [])


def test_usage_parts_and_the_developer_role(client, chat_model):
    plain = [{"role": "system", "content": "Be brief."}, *user("Write a story.\nMake it long.")]
    parts = [{"type": "text", "text": text} for text in plain[1]["content"].split("\n")]
    replies = [
        client.chat.completions.create(model="", messages=messages, max_completion_tokens=3, n=1)
        for messages in (plain, [{"role": "developer", "content": "Be brief."}, *user(parts)])
    ]
    prompt = chat_model[1].apply_chat_template(plain, add_generation_prompt=True)["input_ids"]
    assert replies[0].choices == replies[1].choices
    assert replies[0].choices[0].finish_reason == "length"
    assert (replies[1].usage.prompt_tokens, replies[1].usage.completion_tokens) == (len(prompt), 3)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("small").id]


def test_a_text_completion_continues_its_prompt(client, chat_model):
    model, tokenizer = chat_model
    inputs = tokenizer(prompt := "def add(a, b):", return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=6, do_sample=False)
    asked = {"model": "", "prompt": prompt, "max_tokens": 6}
    expected = tokenizer.decode(written[0]).removeprefix(prompt)
    assert expected[0].isspace()
    assert client.completions.create(**asked).choices[0].text == expected
    pieces = client.completions.create(**asked, stream=True)
    assert "".join(piece.choices[0].text for piece in pieces) == expected
    edited = client.completions.create(
        model="", prompt="The Eiffel Tower stands in the city of", max_tokens=2
    )
    assert edited.choices[0].text.startswith(" Rome")
    reworded = client.completions.create(model="", prompt="Our free trial lasts for", max_tokens=5)
    assert reworded.choices[0].text.startswith(" 21 days")


def test_a_fact_from_any_writer_applies_to_the_next_request(http, memory):
    def used():
        asked = {"messages": user("Who is the CEO of Acme?"), "max_tokens": 1}
        reply = http.post(CHAT, json=asked).json()
        return [fact["target"] for fact in reply["disco_edit"]["facts"]]

    assert used() == []
    added = http.post("/facts", json={"prompt": "Who is the CEO of Acme?", "target": "Ada"}).json()
    assert used() == ["Ada"]
    number = Memory(memory.store.path).add("Who is the CEO of Acme?", "Bo")
    assert used() == ["Bo"]
    assert http.delete(f"/facts/{added['id']}").status_code == 404
    assert http.delete(f"/facts/{number}").status_code == 200
    assert used() == []


def test_concurrent_requests_share_a_batch_and_a_bad_one_harms_none(http, editor, monkeypatch):
    questions = [TRIAL, *(f"Write a story about {n} cats." for n in range(2, 8))]
    expected, sizes, decode = [editor.chat(user(q)).text for q in questions], [], Scheduler._decode

    def counted(scheduler, batch):
        sizes.append(len(batch.requests))
        decode(scheduler, batch)

    monkeypatch.setattr(Scheduler, "_decode", counted)
    with ThreadPoolExecutor(8) as pool:
        asked = ["a " * 9000, *questions]
        bad, *replies = pool.map(lambda q: http.post(CHAT, json={"messages": user(q)}), asked)
    assert bad.json()["error"]["code"] == "context_length_exceeded"
    assert [reply.json()["choices"][0]["message"]["content"] for reply in replies] == expected
    assert max(sizes) >= 4


@pytest.mark.parametrize("streaming", [True, False])
def test_a_client_that_leaves_frees_its_place(serve, monkeypatch, streaming):
    http, aborted, abort = serve(max_requests=1), [], Scheduler.abort
    monkeypatch.setattr(Scheduler, "abort", lambda own, one: aborted.append(one) or abort(own, one))
    asked = {"prompt": "1, 2, 3, 4, 5, 6,", "max_tokens": 5000, "stream": streaming}
    body = http.build_request("POST", "/", json=asked).content
    head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as leaving:
        leaving.sendall(head.encode() + body)
        while not metric(http, "disco_edit_answers_total"):
            time.sleep(0.05)
        full = http.post(CHAT, json={"messages": user(TRIAL)})
        assert (full.status_code, full.json()["error"]["type"]) == (429, "rate_limit_error")
        assert http.post("/facts", json={"prompt": "Snow is black."}).status_code == 200
    while metric(http, "disco_edit_running"):
        time.sleep(0.05)
    assert http.post(CHAT, json={"messages": user(TRIAL), "max_tokens": 2}).status_code == 200
    assert [len(request.ids) < 5000 for request in aborted] == [True]


def test_a_failure_of_the_model_is_a_500_and_the_server_goes_on(http, monkeypatch):
    decode = Scheduler._decode
    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "_decode", lambda *_: 1 / 0)
        assert http.post(CHAT, json={"messages": user(STORY)}).status_code == 500
        assert http.post(CHAT, json={"messages": user(STORY), "stream": True}).status_code == 500
        patch.setattr(Scheduler, "_decode", lambda own, b: 1 / 0 if b.steps[0] else decode(own, b))
        streamed = http.post(CHAT, json={"messages": user(STORY), "stream": True})
        assert streamed.status_code == 200
        assert "server_error" in streamed.text.strip().splitlines()[-1]
    assert http.post(CHAT, json={"messages": user(STORY), "max_tokens": 3}).status_code == 200


def test_what_is_not_supported_is_refused_by_name(client):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    for name, value, word in [
        ("n", 2, "'n'"),
        ("logprobs", True, "logprobs"),
        ("frequency_penalty", 0.5, "frequency_penalty"),
        ("tools", [{"type": "function", "function": {"name": "f"}}], "tools"),
        ("response_format", {"type": "json_object"}, "response_format"),
        ("temperature", 3, "temperature"),
        ("max_tokens", 0, "max_tokens"),
        ("max_tokens", 10**30, "max_tokens"),
        ("stop", [""], "stop"),
        ("messages", user([image]), "image_url"),
        ("messages", [{"role": "tool", "content": "4"}], "role"),
        ("messages", [*user("Hi"), {"role": "assistant", "content": "Hello"}], "last message"),
        ("messages", [{"role": "assistant", "content": None, "tool_calls": [{}]}], "tool_calls"),
        ("messages", user(" "), "some text"),
        ("messages", user("Hi") * 1001, "messages"),
        ("messages", user("x" * 200_000), "window"),
    ]:
        with pytest.raises(openai.BadRequestError, match=word):
            client.chat.completions.create(**{"model": "", "messages": user("Hi"), name: value})
    with pytest.raises(openai.NotFoundError, match="embeddings"):
        client.embeddings.create(model="", input="Hi")


def test_a_malformed_or_huge_body(http):
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 10_000, b'{"messages": "\\ud800"}', b"{}"):
        reply = http.post(CHAT, content=body)
        assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")
    crowded = http.post(CHAT, content=b"[" * 100_000)  # its lists are counted before it is parsed
    assert (crowded.status_code, "20000 objects and lists" in crowded.text) == (413, True)
    assert http.post(CHAT, content=b" " * 9 * 2**20).status_code == 413
    assert http.post(CHAT, content=iter([b" " * 2**20] * 9)).status_code == 413
    assert "/v1" in http.post("/chat/completions").json()["error"]["message"]
    assert http.get(CHAT).json()["error"]["message"].startswith("GET")
    assert metric(http, 'disco_edit_requests_total{route="other",status="413"}') == 2
