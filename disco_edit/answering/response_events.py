"""The events in which OpenAI streams a response."""

from collections.abc import Iterator

from disco_edit.answering.events import Json


def text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def place_of(item: Json, index: int, part: int) -> Json:
    """The fields by which an event names a part of a message."""
    return {"item_id": item.get("id"), "output_index": index, "content_index": part}


def begun(response: Json) -> Iterator[Json]:
    empty: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    for kind in ("response.created", "response.in_progress"):
        yield {"type": kind, "response": response | empty}


def item_added(item: Json, index: int) -> Json:
    empty: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    if item["type"] in empty:
        item = item | empty[item["type"]] | {"status": "in_progress"}
    return {"type": "response.output_item.added", "output_index": index, "item": item}


def part_added(part: Json, place: Json) -> Json:
    empty = text_part("") if part["type"] == "output_text" else part
    return {"type": "response.content_part.added", **place, "part": empty}


def text_delta(text: str, place: Json) -> Json:
    return {"type": "response.output_text.delta", **place, "delta": text, "logprobs": []}


def part_done(part: Json, place: Json) -> Iterator[Json]:
    if part["type"] == "output_text":
        yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
    yield {"type": "response.content_part.done", **place, "part": part}


def item_done(item: Json, index: int) -> Json:
    return {"type": "response.output_item.done", "output_index": index, "item": item}


def ended(response: Json) -> Json:
    status = "incomplete" if response.get("status") == "incomplete" else "completed"
    return {"type": f"response.{status}", "response": response}


def item_events(item: Json, index: int) -> Iterator[Json]:
    yield item_added(item, index)
    for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
        yield part_added(part, place := place_of(item, index, number))
        if part["type"] == "output_text":
            yield text_delta(part["text"], place)
        yield from part_done(part, place)
    if item["type"] == "function_call":
        kind, arguments = "response.function_call_arguments", item["arguments"]
        place = {"item_id": item.get("id"), "output_index": index}
        yield {"type": f"{kind}.delta", **place, "delta": arguments}
        yield {"type": f"{kind}.done", **place, "name": item["name"], "arguments": arguments}
    yield item_done(item, index)


def response_events(response: Json) -> Iterator[Json]:
    """A whole response as a stream would have sent it."""
    yield from begun(response)
    for index, item in enumerate(response["output"]):
        yield from item_events(item, index)
    yield ended(response)
