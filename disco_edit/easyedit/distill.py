"""Distill as a method of the host. Like the host's own weight editors, it writes into the model."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from inspect import signature
from random import Random
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from disco_edit.datasets.edits import edits_from_records
from disco_edit.easyedit.host import find_host
from disco_edit.editor import Editor
from disco_edit.methods.registry import MethodConfig
from disco_edit.methods.weights.distill.examples import Example
from disco_edit.methods.weights.distill.method import Distill
from disco_edit.methods.weights.hparams import DistillHyperParams

_REHEARSED = 256  # the most earlier edits that a call keeps in place
_EARLIER: "WeakKeyDictionary[Any, dict[str, Example]]" = WeakKeyDictionary()


def apply_distill_to_model(
    model: Any,
    tok: Any,
    requests: Sequence[Mapping[str, Any]],
    hparams: DistillHyperParams,
    copy: bool = False,
    return_orig_weights: bool = False,
    keep_original_weight: bool = False,
    **unused: Any,
) -> tuple[Any, dict[str, Tensor]]:
    """Train one LoRA on the requests and merge it. Return the model and the weights it replaced.

    The model's earlier edits are among the anchors. If the host has undone them, that does no harm.
    """
    earlier = _EARLIER.get(model, {})
    model = deepcopy(model) if copy else model
    edits = edits_from_records(list(requests), "the requests")
    config = MethodConfig(Distill, hparams, pool=(), generating=False)
    method = Editor(model, tok, chat=hparams.use_chat_template, config=config).method
    assert isinstance(method, Distill)
    method.kept = Random(0).sample(list(earlier.values()), min(len(earlier), _REHEARSED))
    originals = {}
    with method.runner.lock, torch.no_grad():
        for name, weight in method.apply(edits).edited(model, {}).items():
            originals[name] = model.get_parameter(name).detach().clone()
            model.get_parameter(name).copy_(weight)
    made = {e.prompt: Example("general", e.prompt.strip(), e.target.strip()) for e in edits}
    _EARLIER[model] = earlier | made
    # The package always puts back what is returned, so its own editors return it only on request.
    host_decides = "sequential_edit" in signature(find_host().editor.edit).parameters
    wanted = return_orig_weights and (keep_original_weight or host_decides)
    return model, originals if wanted else {}
