"""Checking the engine against plain transformers, with a random model if the user names none."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast
from transformers.pytorch_utils import Conv1D

from disco_edit import kernels
from disco_edit.core.errors import InputError
from disco_edit.datasets.edits import read_edits
from disco_edit.decoding import fusion
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import QUANTISED, Footprint, precision_of
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import RULES
from disco_edit.decoding.text import Tokens
from disco_edit.editor import weight_delta
from disco_edit.evaluation.results import writing
from disco_edit.methods.weights.hparams import ROMEHyperParams

T = TypeVar("T")

SIZES = {
    "tiny": (64, 2, 4, 2, 128, 512),
    "135m": (576, 30, 9, 3, 1536, 49_152),
    "1b": (2048, 16, 32, 8, 8192, 32_000),
    "7b": (4096, 32, 32, 32, 11_008, 32_000),
    "13b": (5120, 40, 40, 40, 13_824, 32_000),
}
"""The width, layers, heads, key-value heads, MLP width and vocabulary."""

_QUESTIONS, _NEW_TOKENS, _SEARCH_STEPS = 8, 12, 6
# The mean change of a log-probability that rounding may cause. int8 chooses its outlier features
# from the whole batch, so its results depend on the other rows.
_TOLERANCES = {"float32": 0.002, "float16": 0.05, "bfloat16": 0.25, "nf4": 0.25, "int8": 0.75}


class Result(NamedTuple):
    name: str
    passed: bool | None
    """None if the check does not apply."""
    detail: str
    seconds: float | None = None
    plain_seconds: float | None = None


class Checks:
    """The model must not be tuned yet, since transformers' own results are taken first."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer
        self.engine = Engine(model, tokenizer)
        self._tolerance = _TOLERANCES[precision_of(model)]
        self._edits, codec = read_edits("demo")[:_QUESTIONS], self.engine.codec
        self._prompts = [codec.prompt(f"Q: {edit.prompt}\nA:") for edit in self._edits]
        self._answers = [codec.answer(edit.target) for edit in self._edits]

    def run(self, fused: str | None = None) -> Iterator[Result]:
        """With a precision as `fused`, the model is at last fused in it, and checked again."""
        asked = list(zip(self._prompts, self._answers, strict=True))
        self._plain_scores(*asked[0])  # the first pass loads kernels, and is not timed
        scores, scoring = _timed(lambda: [self._plain_scores(*one) for one in asked])
        answers, generating = _timed(lambda: list(map(self._plain_answer, self._prompts)))
        kernels.widen_head(self._model)
        kernels.tune(self._model)
        pairs = [Pair.alone(prompt) for prompt in self._prompts]
        self._scores(pairs[:1])
        yield self._scoring(pairs, scores)._replace(plain_seconds=scoring)
        yield self._generation(pairs, answers)._replace(plain_seconds=generating)
        yield self._weight_edit()
        if fused:
            fusion.fuse(self._model, self._model.dtype, int8=fused == "int8")
            # Only a reply that is written alone has drafted tokens.
            self.engine = Engine(self._model, self._tokenizer, batch_size=1)
            self._tolerance = _TOLERANCES[fused]
            self._scores(pairs[:1])
            found = self._scoring(pairs, scores), self._generation(pairs, answers)
            for result, seconds in zip(found, (scoring, generating), strict=True):
                yield result._replace(name=f"fused {result.name}", plain_seconds=seconds)

    def _scoring(self, pairs: Sequence[Pair], expected: Sequence[Tensor]) -> Result:
        found, seconds = _timed(lambda: self._scores(pairs))
        gap = max(map(_gap, found, expected))
        detail = f"log-probabilities differ by {gap:.2g}; the limit is {self._tolerance}"
        return Result("scoring", gap <= self._tolerance, detail, seconds)

    def _generation(self, pairs: Sequence[Pair], expected: Sequence[Tokens]) -> Result:
        """Answers may part only where transformers finds two tokens about equally likely."""
        outcomes, seconds = _timed(
            lambda: self.engine.generate(pairs, _NEW_TOKENS, stop_at_newline=False)
        )
        found = [(*one.answer.ids, *one.answer.ending) for one in outcomes]
        parted = [n for n, answer in enumerate(found) if answer != expected[n]]
        wrong = 0
        for n in parted:
            log_p = self._plain_scores(self._prompts[n], found[n])
            chosen = log_p[range(len(log_p)), list(found[n])]
            wrong += bool((log_p.max(-1).values - chosen > 4 * self._tolerance).any())
        detail = f"{len(found) - len(parted)} of {len(found)} answers have the same tokens"
        detail += f", and {len(parted) - wrong} differ by rounding" if parted else ""
        return Result("generation", not wrong, detail, seconds)

    def _weight_edit(self) -> Result:
        model, edit, name = self._model, self._edits[0], "weight edit"
        if self.engine.runner.encoder_decoder or precision_of(model) in QUANTISED:
            return Result(name, None, "only a causal model that is not quantised can be edited")
        facts = [{"prompt": edit.prompt, "target_new": edit.target, "subject": edit.subject}]
        try:
            delta, seconds = _timed(
                lambda: weight_delta(model, self._tokenizer, _rome(model), facts)
            )
        except InputError as error:
            return Result(name, False, str(error))
        prompt, target = self.engine.codec.prompt(edit.prompt), self._answers[0]
        [found] = self._scores([Pair(prompt, prompt, RULES["regular"], delta=lambda: delta)])
        unedited = self._plain_scores(prompt, target)
        with delta.applied(model):
            edited = self._plain_scores(prompt, target)
        before, after = (
            float(p[range(len(target)), list(target)].mean()) for p in (unedited, found)
        )
        gap = _gap(found, edited)
        detail = (
            f"ROME moves the target's log-probability from {before:.2f} to {after:.2f}; "
            f"log-probabilities differ by {gap:.2g}"
        )
        return Result(name, gap <= self._tolerance and gap < _gap(found, unedited), detail, seconds)

    def _scores(self, pairs: Sequence[Pair]) -> list[Tensor]:
        found = dict(self.engine.compare(pairs, self._answers[: len(pairs)]))
        return [found[number].informed.cpu() for number in range(len(pairs))]

    @torch.no_grad()
    def _plain_scores(self, prompt: Tokens, answer: Tokens) -> Tensor:
        runner = self.engine.runner
        if runner.encoder_decoder:
            written = [*runner.decoder_start_tokens, *answer[:-1]]
            inputs = {"input_ids": prompt, "decoder_input_ids": written}
        else:
            inputs = {"input_ids": prompt + answer[:-1]}
        output = self._model(**{key: runner.tensor([ids]) for key, ids in inputs.items()})
        logits: Tensor = output.logits[0, -len(answer) :]
        return logits.float().log_softmax(-1).cpu()

    def _plain_answer(self, prompt: Tokens) -> Tokens:
        runner = self.engine.runner
        ids = runner.tensor([prompt])
        output = self._model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=_NEW_TOKENS,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
        )
        start = len(runner.decoder_start_tokens) if runner.encoder_decoder else len(prompt)
        return tuple(output[0, start:].tolist())


def _gap(found: Tensor, expected: Tensor) -> float:
    """The mean absolute difference of the log-probabilities, weighted by the expected ones."""
    differences = torch.where(found == expected, 0, found - expected).abs()
    return float((expected.exp() * differences).sum(-1).mean().nan_to_num(torch.inf))


def _timed(job: Callable[[], T]) -> tuple[T, float]:
    started = perf_counter()
    return job(), perf_counter() - started


def _rome(model: Any) -> ROMEHyperParams:
    """A short search at an early block's last projection into the residual stream."""
    config = model.config.get_text_config(decoder=True)
    decoder = model.get_decoder()
    names = {module: name for name, module in model.named_modules()}
    for blocks in decoder.modules():
        if isinstance(blocks, nn.ModuleList) and len(blocks) == config.num_hidden_layers:
            layer = len(blocks) // 4
            projections = [
                name
                for name, module in blocks[layer].named_modules()
                if isinstance(module, nn.Linear | Conv1D)
                and module.weight.shape[isinstance(module, Conv1D)] == config.hidden_size
            ]
            if projections:
                return ROMEHyperParams(
                    model_name=model.name_or_path,
                    layers=[layer],
                    layer_module_tmp=f"{names[blocks]}.{{}}",
                    rewrite_module_tmp=f"{names[blocks]}.{{}}.{projections[-1]}",
                    v_num_grad_steps=_SEARCH_STEPS,
                    mom2_adjustment=False,
                    context_template_length_params=(),
                )
    raise InputError("No linear layer that ROME could edit was found in the model's blocks.")


def save_random_model(size: str, folder: Path, device: torch.device) -> None:
    """It is built on the device, since a CPU takes minutes to draw billions of numbers."""
    width, layers, heads, kv_heads, mlp, vocabulary = SIZES[size]
    config = LlamaConfig(
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        intermediate_size=mlp,
        vocab_size=vocabulary,
        initializer_range=width**-0.5,
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=0,
    )
    footprint = Footprint.of(AutoModelForCausalLM, config)
    if not footprint.fits("bfloat16", device, parallel=False):
        device = torch.device("cpu")
        footprint.check(f"A random {size} model", "bfloat16", device, parallel=False)
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    symbols = ["</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>")
    with writing(folder):
        model.save_pretrained(folder)
        wrapped.save_pretrained(folder)
