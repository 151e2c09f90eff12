"""A researcher's own weight method: one function, whose keyword arguments are its YAML keys."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pydantic
import torch
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit
from disco_edit.decoding.delta import Delta, swapped
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.text import Tokens
from disco_edit.methods.hparams import CONFIG, HyperParams
from disco_edit.methods.weights.base import DeltaMethod, edit_seed
from disco_edit.methods.weights.rewrites import rewrite


@dataclass(frozen=True)
class TokenizedFact:
    prompt: str
    target: str
    subject: str | None
    prompt_ids: Tokens
    target_ids: Tokens
    """They follow `prompt_ids`. In a chat, both are those of the chat template."""
    source: str = field(compare=False)


def function_method(function: Callable[..., Any], name: str) -> type[DeltaMethod]:
    """The method class for `function(model, tokenizer, facts, **keys)`."""
    signature = inspect.signature(function, eval_str=True)
    parameters = list(signature.parameters.values())
    keys = [p for p in parameters[3:] if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if len(parameters) < 3:
        raise InputError(f"The editing method {name!r} must take (model, tokenizer, facts).")
    for taken in sorted({key.name for key in keys} & {key.name for key in fields(HyperParams)}):
        raise InputError(f"{name}: every method has the key {taken!r}. Rename that argument.")
    namespace = {
        "__annotations__": {p.name: Any if p.annotation is p.empty else p.annotation for p in keys},
        **{p.name: pydantic.Field(p.default) for p in keys if p.default is not p.empty},
    }
    settings: Any = type("OwnHyperParams", (HyperParams,), namespace)

    class Method(_FunctionMethod):
        hparams_class = pydantic.dataclasses.dataclass(settings, config=CONFIG, kw_only=True)

        def call(self, model: Any, facts: Sequence[TokenizedFact]) -> Any:
            values = {key.name: getattr(self.hparams, key.name) for key in keys}
            return function(model, self.setup.engine.codec.tokenizer, list(facts), **values)

    return Method


class _FunctionMethod(DeltaMethod):
    call: Callable[..., Any]

    def group(self, edit: Edit) -> tuple[TokenizedFact, ...]:
        return tuple(
            TokenizedFact(f.prompt, f.target, f.subject, r.prompts[0].tokens, r.target, edit.source)
            for f in self.facts_to_learn(edit)
            for r in [rewrite(self.setup, f, edit.source, [""], "last")]
        )

    def deltas(self, runner: ModelRunner, groups: Sequence[Any]) -> list[Delta]:
        return [self.finite(self._delta(runner, group), group[0].source) for group in groups]

    def _delta(self, runner: ModelRunner, facts: Sequence[TokenizedFact]) -> Delta:
        name = self.hparams.alg_name
        with swapped(runner.core, runner.weights), torch.enable_grad(), torch.random.fork_rng([]):
            torch.manual_seed(edit_seed(self.setup.seed, facts[0].prompt))
            before = _sums(runner.core)
            changes = self.call(runner.core, facts)
            if _sums(runner.core) != before:
                raise InputError(
                    f"{name} has changed the model itself. Return the changes instead."
                )
        if not (isinstance(changes, Mapping) and changes):
            raise InputError(f"{name} must return a dictionary from parameter names to changes.")
        factors = {
            key: [part.detach().float() for part in ([own] if isinstance(own, Tensor) else own)]
            for key, own in changes.items()
        }
        return Delta(factors, self.hparams.model_name)


def _sums(model: Any) -> list[float]:
    """A checksum of each parameter. A write through `.data` leaves no other trace."""
    return [float(w.detach().sum(dtype=torch.float32)) for w in model.parameters() if not w.is_meta]
