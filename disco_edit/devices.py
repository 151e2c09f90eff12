"""The device that the user asked for, its memory, and the batches of sequences that fit it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import psutil
import torch
from accelerate.utils import get_cpu_distributed_information
from accelerate.utils.memory import should_reduce_batch_size

from disco_edit.core.errors import InputError


def pick_device(wanted: int | str | torch.device) -> torch.device:
    """A number means that accelerator, or the CPU when there is none.

    Under torchrun or mpirun, a process that sees several accelerators adds its local rank.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if str(wanted).isdecimal():
        several = torch.accelerator.device_count() > 1
        number = int(str(wanted)) + several * get_cpu_distributed_information().local_rank
        wanted = f"{accelerator.type}:{number}" if accelerator else "cpu"
    try:
        device = torch.device(str(wanted).lower())
    except RuntimeError as error:
        raise InputError(f"Unknown device {wanted!r}. Use cpu, cuda:0, mps or a number.") from error
    if device.type != "cpu" and (
        accelerator is None
        or device.type != accelerator.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise InputError(f"This machine has no device {wanted!r}. Use --device 0 or --device cpu.")
    return device


def accelerators() -> list[torch.device]:
    kind = torch.accelerator.current_accelerator(check_available=True)
    count = torch.accelerator.device_count()
    return [torch.device(kind.type, number) for number in range(count)] if kind else []


def free_bytes(device: torch.device) -> int:
    """The CPU and MPS share the machine's memory."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    pooled = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + pooled


def is_out_of_memory(error: Exception) -> bool:
    """accelerate knows MPS's message only from version 1.15 on."""
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError)
        or (isinstance(error, RuntimeError) and "out of memory" in str(error))
        or should_reduce_batch_size(error)
    )


class Capacity(NamedTuple):
    """The most rows and padded tokens in a batch. A single row always fits."""

    rows: int
    tokens: int

    def holds(self, rows: int, longest: int) -> bool:
        return rows <= 1 or (rows <= self.rows and rows * longest <= self.tokens)

    def batches(self, order: Iterable[int], lengths: Sequence[int]) -> Iterator[list[int]]:
        batch: list[int] = []
        longest = 0
        for item in order:
            longest = max(longest, lengths[item])
            if not self.holds(len(batch) + 1, longest):
                yield batch
                batch, longest = [], lengths[item]
            batch.append(item)
        if batch:
            yield batch


def batches_by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Indices in batches of like length, each of at most this many padded tokens."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    return Capacity(len(lengths), tokens).batches(order, lengths)
