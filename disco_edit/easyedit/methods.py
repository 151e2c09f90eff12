"""What the bridge has to know about each of EasyEdit's methods, beyond its common signature.

UltraEdit starts its running statistics again at each batch. DPO's adapter is merged after each
call, since the next would overwrite it. MELO and DEFER are keyed on the target's last token, which
only `paper` puts into the input, and MELO loads the tokenizer of `cls_name`.
"""

import sys
from copy import copy
from typing import Any

from disco_edit.core.errors import InputError, suggest
from disco_edit.easyedit.host import find_host

_LONG_FORM = "is no method of its BaseEditor: it has a script of its own for long targets"
_REFUSED = {
    "IKE": "edits no model. Use --editing_method IKE",
    "DISCO": "edits no model. Use --editing_method DISCO",
    **dict.fromkeys(("FT-Api", "DeepEdit-Api"), "edits no local model"),
    "QLoRA": "needs a 4-bit model, and `run` edits only unquantised ones. Use easyedit:LoRA",
}
# EasyEdit has settings for these, but does not register them.
_UNREGISTERED = {
    **dict.fromkeys(("UnKE", "UnKE_ARE", "FT_uns", "LoRA_uns"), _LONG_FORM),
    **dict.fromkeys(("DeCo", "DoLa"), "is a way of decoding, and makes no edit"),
    **dict.fromkeys(("KE", "MALMEN"), "is no method of its BaseEditor, which cannot run it either"),
}

NEEDS_OLD_TARGET = {"DPO", "KN"}
NEEDS_UNRELATED = {"DINM", "WISE"}
READS_WHOLE_ROWS = {"SERAC", "WISE"}
CODEBOOKS = {"GRACE", "MELO"}
"""They look up the state of one token, and so must learn the whole prompt as it will be asked."""

_ALSO_BATCHED = {"EAMET", "SPHERE"}  # they solve for many edits, but `batch_edit` omits them

# The global variables in which EasyEdit's modules keep earlier edits, with their first values.
_EDIT_STATE: dict[str, Any] = {
    "CONTEXT_TEMPLATES_CACHE": None,
    "cache_c_new": False,
    "edit_history": [],
    "merge_group_edit_history": [],
    "WISEload": True,
}
_MODEL_STATE = {"P_loaded": False, "COV_CACHE": {}, "inv_mom2_cache": {}}


def known(name: str) -> str:
    """The method of `easyedit:NAME`, as EasyEdit spells it."""
    written, methods = name.partition(":")[2], find_host().methods
    refused = _REFUSED | {key: why for key, why in _UNREGISTERED.items() if key not in methods}
    for method in (*refused, *methods):
        if method.lower() == written.lower():
            if method in refused:
                raise InputError(f"EasyEdit's {method} {refused[method]}.")
            return method
    choices = [method for method in methods if method not in refused]
    raise InputError(
        f"The installed EasyEdit has no method {written!r}. {suggest(written, choices)}"
    )


def takes_batches(method: str) -> bool:
    return method in _ALSO_BATCHED or bool(find_host().batch_gate.is_batchable_method(method))


def family(config: Any) -> str:
    """The `model_name` under which EasyEdit treats this architecture rightly.

    Its methods search that name to learn how weights are laid out, and whether the model is
    causal. Under a name that they do not know, AlphaEdit fails and UltraEdit misreads its labels.
    """
    return {"gpt2": "gpt2-xl", "gptj": "gpt-j-6b, as llama"}.get(config.model_type, "llama")


def for_batch(settings: Any, size: int) -> Any:
    """UltraEdit demands a full batch, and drops what `batch_size_once` does not divide."""
    if not hasattr(settings, "batch_size_once"):
        return settings
    fitted, sizes = copy(settings), range(1, settings.batch_size_once + 1)
    fitted.batch_size, fitted.batch_size_once = size, max(n for n in sizes if size % n == 0)
    return fitted


def after_edit(method: str, model: Any, edited: Any) -> tuple[Any, Any]:
    """The model that the next call must get to add to these edits, and the one that answers."""
    if method == "DPO":  # it would start the same adapter afresh
        merged = edited.merge_and_unload()
        return merged, merged
    if method == "MELO":  # its wrapper has no `forward`
        return edited, edited.model.model
    if method == "SERAC":  # it would add to the empty memory that it was loaded with
        find_host().methods[method].__self__.alg = edited
    return model, edited


def forget_edits() -> None:
    """Make EasyEdit's next edit its first."""
    _reset(_EDIT_STATE)
    for apply in find_host().methods.values():
        if hasattr(executor := getattr(apply, "__self__", None), "is_init"):  # it holds a model
            vars(executor).clear()
            vars(executor)["is_init"] = False


def forget_model() -> None:
    """Drop the statistics that EasyEdit has of an earlier run's model."""
    _reset(_MODEL_STATE)


def _reset(state: dict[str, Any]) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("easyeditor.models."):
            vars(module).update({key: copy(state[key]) for key in state if key in vars(module)})
