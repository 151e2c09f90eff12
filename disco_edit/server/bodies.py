"""The bodies of OpenAI's requests, as far as the local model supports them."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from disco_edit.core.errors import field_name
from disco_edit.core.messages import Message
from disco_edit.server.replies import ApiError, Json
from disco_edit.server.sizes import refuse_crowded

Body = TypeVar("Body", bound=BaseModel)

MAX_MESSAGES = 1000
_LOWEST_TEMPERATURE = 1e-3

# Parameters that are not supported, with the values at which each asks for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    "n": [1],
    "best_of": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logit_bias": [{}],
    "top_logprobs": [0],
    "echo": [False],
    "suffix": [""],
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "reasoning_effort": ["none"],
    "verbosity": ["medium"],
    "repetition_penalty": [1],
    "min_p": [0],
    "background": [False],
    "truncation": ["auto", "disabled"],
    "context_management": [[]],
}
# The same for each field of a parameter that is an object. The model does not reason.
_NEUTRAL_FIELDS: dict[str, dict[str, list[Any]]] = {
    "text": {"format": _NEUTRAL["response_format"], "verbosity": _NEUTRAL["verbosity"]},
    "reasoning": {"effort": ["none"], "summary": ["auto", "concise", "detailed"]},
}
# Parameters that have no bearing on the answer.
_IGNORED = {
    *("user", "metadata", "safety_identifier", "service_tier", "parallel_tool_calls"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("store", "storage_routing", "prediction", "max_tool_calls"),
}


def json_object(body: bytes) -> Json:
    refuse_crowded(body)
    try:
        fields = from_json(body, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise ApiError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return fields


def parsed(layout: type[Body], fields: Json) -> Body:
    """A null stands for a field that is left out."""
    try:
        return layout.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = field_name(first["loc"])[:199]
        if first["type"] == "extra_forbidden":
            problem = f"The parameter '{name}' is not supported, or not with this value."
            raise ApiError(400, problem, name, "unsupported_parameter") from None
        raise ApiError(
            400, f"'{name}': {first['msg'].removeprefix('Value error, ')}.", name
        ) from None


def generation_request(layout: type[Body], fields: Json) -> Body:
    def matters(name: str, value: object) -> bool:
        if name == "logprobs":  # in a text completion, 0 asks for those of the chosen tokens
            return value is not False
        if name == "include":  # all else that it can name belongs to tools, images or reasoning
            return not isinstance(value, list) or "message.output_text.logprobs" in value
        if name in _NEUTRAL_FIELDS and isinstance(value, dict):
            neutral = _NEUTRAL_FIELDS[name]
            return any(own not in (None, *neutral.get(key, ())) for key, own in value.items())
        return name not in _IGNORED and value not in _NEUTRAL.get(name, [])

    return parsed(layout, dict(one for one in fields.items() if matters(*one)))


def _joined(content: object) -> object:
    if not isinstance(content, list):
        return content
    for part in content:
        if not isinstance(part, dict) or not isinstance(part.get("text"), str):
            kind = part.get("type") if isinstance(part, dict) else type(part).__name__
            raise ValueError(f"Only parts with text are supported, not {str(kind)[:40]!r}")
    return "\n".join(part["text"] for part in content)


def _absent(value: object) -> None:
    if value:
        raise ValueError("This field is not supported")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _single(prompt: object) -> object:
    if isinstance(prompt, list) and not (len(prompt) == 1 and isinstance(prompt[0], str)):
        raise ValueError("Only one text is supported, not several and not tokens")
    return prompt[0] if isinstance(prompt, list) else prompt


def _message(item: object) -> object:
    if isinstance(item, dict) and (kind := item.get("type")) not in (None, "message"):
        raise ValueError(f"Only messages are supported, not {str(kind)[:40]!r}")
    return item


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    tool_calls: Annotated[None, BeforeValidator(_absent)] = None
    function_call: Annotated[None, BeforeValidator(_absent)] = None
    audio: Annotated[None, BeforeValidator(_absent)] = None
    content: Annotated[str, BeforeValidator(_joined)]

    def turn(self) -> Message:
        return {"role": self.role.replace("developer", "system"), "content": self.content}


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Generation(Strict):
    model: str = ""
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=0, le=2**31)
    seed: int | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=200)]], BeforeValidator(_listed)
    ] = Field([], max_length=4)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()

    def options(self) -> dict[str, Any]:
        """As `Editor.chat` takes them."""
        options: dict[str, Any] = {"max_new_tokens": self.max_tokens, "stop": self.stop}
        cold = self.temperature is not None and self.temperature < _LOWEST_TEMPERATURE
        if cold or self.top_p == 0:
            return options
        return options | self.model_dump(include={"temperature", "top_p", "top_k", "seed"})


class ChatBody(BaseModel):
    messages: list[_ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)

    def turns(self) -> list[Message]:
        return [message.turn() for message in self.messages]


class ChatCompletion(ChatBody, Generation):
    max_completion_tokens: int | None = Field(None, ge=1)

    def options(self) -> dict[str, Any]:
        return super().options() | {"max_new_tokens": self.max_completion_tokens or self.max_tokens}


class ResponseBody(Generation):
    instructions: str = ""
    input: list[Annotated[_ChatMessage, BeforeValidator(_message)]] = Field(
        min_length=1, max_length=MAX_MESSAGES
    )
    max_output_tokens: int | None = Field(None, ge=1)

    def turns(self) -> list[Message]:
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        return [*system, *(message.turn() for message in self.input)]

    def options(self) -> dict[str, Any]:
        return super().options() | {"max_new_tokens": self.max_output_tokens or self.max_tokens}


class TextCompletion(Generation):
    prompt: Annotated[str, BeforeValidator(_single)] = Field(min_length=1)
    max_tokens: int | None = Field(16, ge=1)
