"""Fine-tuning on transformers' `Seq2SeqTrainer`, with the examples as its tokens."""

import logging
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.datasets.swap import first_mention
from disco_edit.decoding.loading import load_model, pick_dtype
from disco_edit.decoding.text import Codec
from disco_edit.devices import pick_device
from disco_edit.disentqa.examples import ANSWERABLE, Example
from disco_edit.disentqa.model_folder import ModelFolder, TrainingParams
from disco_edit.disentqa.text import special_token_escape, write_input, write_output
from disco_edit.disentqa.variants import CONFIG_KEY, VARIANTS
from disco_edit.kernels import computes_in_bfloat16

logger = logging.getLogger(__name__)


def train(
    params: TrainingParams,
    examples: Sequence[Example],
    dev: Sequence[Example],
    folder: ModelFolder,
    trust_remote_code: bool = False,
) -> dict[str, Any] | None:
    """Train and save a model. The first process gets the run's figures, and any other None."""
    arguments = _arguments(params, folder.checkpoints, evaluates=bool(dev))
    # Mixed precision keeps its weights in float32, and the trainer moves them to the device.
    model, tokenizer = load_model(
        params.model_name, "cpu", trust_remote_code=trust_remote_code, tuned=False
    )
    if not model.config.is_encoder_decoder:
        raise InputError(
            f"{params.model_name} is not an encoder-decoder model. Name one, such as "
            "google/flan-t5-small, as model_name or --model."
        )
    _configure(model, params)
    setattr(model.config, CONFIG_KEY, folder.note)
    labels, limit = VARIANTS[params.variant].labels, params.max_input_tokens
    features = encode(examples, labels, tokenizer, limit)
    trainer = Seq2SeqTrainer(
        model=model,
        args=arguments,
        data_collator=DataCollatorForSeq2Seq(tokenizer, model),
        train_dataset=features,
        eval_dataset=encode(dev, labels, tokenizer, limit) if dev else None,
        processing_class=tokenizer,
    )
    if arguments.should_save and folder.last is None:
        folder.drop_checkpoints()
    with redirect_stdout(sys.stderr):  # the trainer prints its log
        done = trainer.train(resume_from_checkpoint=folder.last and str(folder.last))
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError(
            "Training diverged, so no model is saved. Lower learning_rate, or change dtype: "
            "T5 overflows in float16."
        )
    trainer.save_model(str(folder.path))
    if not arguments.should_save:
        return None
    (folder.path / "training_args.bin").unlink(missing_ok=True)  # a pickle
    return {
        "examples": len(features),
        "steps": done.global_step,
        "seconds": {"training": done.metrics["train_runtime"]},
        "dev_loss": trainer.state.best_metric,
        "log": trainer.state.log_history,
    }


def _configure(model: Any, params: TrainingParams) -> None:
    if params.freeze_embeddings:
        for part in (model, model.get_encoder(), model.get_decoder()):
            part.get_input_embeddings().requires_grad_(False)
        model.get_output_embeddings().requires_grad_(False)
    if params.dropout is not None:
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = params.dropout
            elif isinstance(getattr(module, "dropout", None), float):  # as attention keeps it
                module.dropout = params.dropout


def _arguments(params: TrainingParams, checkpoints: Path, evaluates: bool) -> Any:
    device = pick_device(0)
    precision = pick_dtype(params.dtype, device)
    if params.dtype == "auto" and not computes_in_bfloat16(device):
        precision = torch.float32  # T5 overflows in float16
    fixed = {
        "output_dir": str(checkpoints),
        "num_train_epochs": params.epochs,
        "max_steps": params.max_steps or -1,
        "per_device_train_batch_size": params.batch_size,
        "gradient_accumulation_steps": params.gradient_accumulation_steps,
        "learning_rate": params.learning_rate,
        "warmup_steps": params.warmup_steps,
        "bf16": precision == torch.bfloat16,
        "fp16": precision == torch.float16,
        "save_steps": params.save_steps,
        "seed": params.seed,
    }
    defaults = {
        "use_cpu": device.type == "cpu",
        "train_sampling_strategy": "group_by_length",
        "per_device_eval_batch_size": params.batch_size,
        "eval_strategy": "steps" if evaluates else "no",
        "eval_steps": params.save_steps,
        "load_best_model_at_end": evaluates,
        "save_total_limit": 1,
        "logging_steps": 10,
        "disable_tqdm": False,
        "report_to": "none",
    }
    known = [key.name for key in fields(Seq2SeqTrainingArguments) if key.init]
    for key in params.trainer:
        if key in fixed:
            raise InputError(f"Key 'trainer.{key}' is derived from the other settings. Remove it.")
        if key not in known:
            raise InputError(f"Unknown key 'trainer.{key}'. {suggest(key, known)}")
    try:
        return Seq2SeqTrainingArguments(**defaults | params.trainer | fixed)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"The trainer refuses these settings: {one_line(error)}") from error


def encode(
    examples: Sequence[Example], labels: Sequence[str], tokenizer: Any, limit: int
) -> list[dict[str, list[int]]]:
    """Each example's input, of `limit` tokens at most, and its output, which is never cut."""
    codec, escape = Codec(tokenizer, encoder_decoder=True), special_token_escape(tokenizer)

    def tokens(text: str) -> list[int]:
        return list(codec.prompt(escape(text)))

    features, unfit = [], []
    for example in examples:
        context: str | None = example.context
        while context is not None:
            ids = tokens(write_input(example.question, context))
            if len(ids) <= limit:
                output = write_output({label: example.answers(label)[0] for label in labels})
                features.append({"input_ids": ids, "labels": tokens(output)})
                break
            context = _shorter(context, example, 1 - limit / len(ids))
        else:
            unfit.append(example)
    advice = f"in {limit} tokens, first {unfit[0].source}. Raise max_input_tokens." if unfit else ""
    if not features:
        raise InputError(f"No example's question and answer fit {advice}")
    if unfit:
        logger.warning("%d example(s) are left out: they do not fit %s", len(unfit), advice)
    return features


def _shorter(context: str, example: Example, excess: float) -> str | None:
    """The passage without some words on the side further from the answer; None if it has none.

    Half of the `excess` share is cut at a time, so that the last steps are single words.
    """
    mention = first_mention([example.contextual], context) if example.type in ANSWERABLE else None
    start, end = (mention.start, mention.end) if mention else (0, 1)
    words = list(re.finditer(r"\S{1,32}", context))  # some scripts have no spaces
    before = [word for word in words if word.end() <= start]
    after = [word for word in words if word.start() >= end]
    if not before and not after:
        return None
    count = min(max(1, int(len(words) * excess / 2)), max(len(before), len(after)))
    if len(after) >= len(before):
        return context[: after[-count].start()].rstrip()
    return context[before[count - 1].end() :].lstrip()
