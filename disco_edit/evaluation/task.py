"""What the runner needs from each kind of evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from disco_edit.decoding.engine import Engine
from disco_edit.evaluation.jobs import Job

if TYPE_CHECKING:
    from disco_edit.evaluation.results import Checkpoint
    from disco_edit.evaluation.runner import Runner

Record = TypeVar("Record")
Rows = list[list[Record]]
"""For each edit or question, the record of each task in a group."""
Configs = dict[str, dict[str, Any]]

_CHUNK_ON_CPU, _CHUNK_ON_ACCELERATOR = 32, 256


class Task(ABC, Generic[Record]):
    """A job with its checked settings and data. No model is loaded until it starts.

    Tasks that differ only in their decoder run as a group, and the first computes for all.
    """

    job: Job
    unit: str
    """What the summary's `seconds` calls the time after loading."""
    result_file: str
    files: Mapping[str, Any] = {}
    """Further files to save, by name. Each holds records or a weight delta, once started."""
    engine: Engine
    loaded_at: float
    chunks: list[range]
    """The positions of the records that are checkpointed, and given to a process, together."""

    @abstractmethod
    def start(self, group: Mapping[str, Any], runner: "Runner") -> Configs:
        """Set `engine`, `loaded_at` and `chunks`, and return the config of each of the group."""

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """What a resumed run must share with the stopped one, beside its config and its model."""

    def prepare(self, checkpoint: "Checkpoint | None") -> None:
        """Do what all chunks depend on. Only the main process has the checkpoint."""

    def saved(self, records: Sequence[Record]) -> Sequence[Record]:
        """Those of one task's records that go into its result file."""
        return records

    @abstractmethod
    def compute(self, chunks: Sequence[range]) -> Iterator[Rows[Record]]: ...

    @abstractmethod
    def to_json(self, record: Record) -> Any: ...

    @abstractmethod
    def from_json(self, stored: Any) -> Record: ...

    @abstractmethod
    def summarise(self, columns: Mapping[str, Sequence[Record]]) -> dict[str, dict[str, Any]]: ...


def chunk_size(engine: Engine) -> int:
    return _CHUNK_ON_CPU if engine.runner.device.type == "cpu" else _CHUNK_ON_ACCELERATOR


def chunked(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
