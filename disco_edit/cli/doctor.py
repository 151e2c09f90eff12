"""`disco-edit doctor`."""

import platform
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Exit, Option

from disco_edit import options
from disco_edit.cli.console import note, print_table
from disco_edit.core.errors import InputError
from disco_edit.core.settings import choice

_PACKAGES = (
    *("disco-edit", "torch", "transformers", "accelerate", "sentence-transformers"),
    *("bitsandbytes", "easyeditor"),
)


@options.with_groups()
def doctor(
    *,
    model: Annotated[
        str | None, Option(help="A Hugging Face name or a folder. By default, a random model.")
    ] = None,
    size: Annotated[
        str | None, Option(help="The random model's size: tiny (the default), 135m, 1b, 7b or 13b.")
    ] = None,
    loading: options.ModelFlags,
) -> None:
    """Check and time the engine against plain transformers on this machine."""
    if model and size:
        raise InputError("Give --model or --size, not both.")

    import torch

    from disco_edit.decoding.loading import (
        can_fuse,
        gigabytes,
        load_config,
        load_model,
        loading_note,
        pick_precision,
        precision_of,
    )
    from disco_edit.decoding.text import has_chat_template
    from disco_edit.devices import accelerators, free_bytes, pick_device
    from disco_edit.doctor import SIZES, Checks, save_random_model

    size, place = choice(size or "tiny", list(SIZES), "--size"), pick_device(loading.device or 0)
    name = model or f"a random {size} model"
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(", ".join(map(_version, _PACKAGES)))
    print(f"cpu: {torch.get_num_threads()} thread(s), {torch.backends.cpu.get_cpu_capability()}")
    for one in [torch.device("cpu"), *accelerators()]:
        label = f" ({torch.cuda.get_device_name(one)})" if one.type == "cuda" else ""
        print(f"free memory on {one}{label}: {gigabytes(free_bytes(one))}", flush=True)
    note(loading_note(name, str(place), loading.dtype))
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if not model:
            save_random_model(size, Path(folder), place)
        config, fused = load_config(model or folder, loading.trust_remote_code), None
        if can_fuse(config, place, loading.dtype, loading.model_parallel):
            fused = pick_precision(loading.dtype, place)
        dtype = "auto" if fused == "int8" else loading.dtype  # fusing is what quantises it
        flags = vars(replace(loading, device=str(place), dtype=dtype))
        loaded, tokenizer = load_model(model or folder, tuned=False, **flags)
        checks = Checks(loaded, tokenizer)
        devices = ", ".join(dict.fromkeys(str(weight.device) for weight in loaded.parameters()))
        print(f"model: {name} ({loaded.config.model_type}), in {precision_of(loaded)} on {devices}")
        print(f"path: {checks.engine.runner.path}, up to {checks.engine.batch_size} in a batch")
        print(f"fused layers: {f'in {fused}' if fused else 'no'}")
        print(f"chat template: {'yes' if has_chat_template(tokenizer) else 'no'}\n", flush=True)
        results = list(checks.run(fused))
    rows = [
        [
            result.name,
            {True: "ok", False: "FAILED", None: "skipped"}[result.passed],
            *("" if time is None else f"{time:.2f}" for time in result[3:]),
            result.detail,
        ]
        for result in results
    ]
    header = ["check", "result", "seconds", "transformers", "detail"]
    print_table("The engine against transformers, which takes one prompt at a time", header, rows)
    if any(result.passed is False for result in results):
        raise Exit(1)


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"no {package}"
