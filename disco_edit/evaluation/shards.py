"""The processes that `torchrun`, `accelerate launch` or `mpirun` started, and their messages.

Messages go through the launcher's own key-value store, so machines need no common folder.
"""

import json
import os
import zlib
from datetime import timedelta
from functools import cached_property
from typing import Any

from accelerate.utils import get_cpu_distributed_information
from torch.distributed.rendezvous import rendezvous

_TIMEOUT = timedelta(days=1)  # if a process dies, the launcher ends the others
_PIECE = 4 * 2**20  # bytes; the store refuses a value of more than 8 MiB


class Shards:
    def __init__(self) -> None:
        world = get_cpu_distributed_information()  # it knows mpirun's variables and torchrun's
        launched = world.world_size > 1 and {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()
        self.rank: int = world.rank if launched else 0
        self.count: int = world.world_size if launched else 1
        self._broadcasts = 0

    @property
    def is_main(self) -> bool:
        """The first process alone writes files and prints."""
        return self.rank == 0

    def broadcast(self, value: Any) -> Any:
        """The main process's value. Every process must call this, in the same order."""
        if self.count == 1:
            return value
        self._broadcasts += 1
        if not self.is_main:
            value = self.receive("broadcast")
            self.send(f"seen {self.rank}", True)
            return value
        self.send("broadcast", value)
        for rank in range(1, self.count):
            self.receive(f"seen {rank}")
        return value

    def send(self, topic: str, value: Any) -> None:
        self.send_bytes(topic, zlib.compress(json.dumps(value).encode()))

    def send_bytes(self, topic: str, data: bytes) -> None:
        """The number of pieces goes last, and shows that the message is complete."""
        starts = range(0, len(data), _PIECE)
        for number, start in enumerate(starts):
            self._store.set(self._key(f"{topic}/{number}"), data[start : start + _PIECE])
        self._store.set(self._key(topic), str(len(starts)))

    def has(self, topic: str) -> bool:
        return bool(self._store.check([self._key(topic)]))

    def receive(self, topic: str) -> Any:
        return json.loads(zlib.decompress(self.receive_bytes(topic)))

    def receive_bytes(self, topic: str) -> bytes:
        count = int(self._store.get(self._key(topic)))
        pieces = (self._store.get(self._key(f"{topic}/{number}")) for number in range(count))
        return b"".join(pieces)

    def _key(self, topic: str) -> str:
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
        return f"disco-edit/{restarts}/{self._broadcasts}/{topic}"

    @cached_property
    def _store(self) -> Any:
        return next(rendezvous("env://", self.rank, self.count, timeout=_TIMEOUT))[0]
