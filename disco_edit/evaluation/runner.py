"""The one driver of `run`, `qa`, `sweep` and `disentqa eval`: loading, sharding and resuming."""

import gc
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, Generic, TypeVar

from disco_edit.caching import fingerprint
from disco_edit.core.errors import InputError
from disco_edit.core.settings import given
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model, loading_note, precision_of
from disco_edit.decoding.text import mode_note
from disco_edit.evaluation import results
from disco_edit.evaluation.jobs import Job
from disco_edit.evaluation.results import Checkpoint, differing, locked
from disco_edit.evaluation.shards import Shards

_CHUNK_ON_CPU, _CHUNK_ON_ACCELERATOR = 32, 256
_FREE_TO_CHANGE = "engine_batch_size", "device", "model_parallel"

Record = TypeVar("Record")
Rows = list[list[Record]]
"""For each edit or question, the record of each task in a group."""
Configs = dict[str, dict[str, Any]]


def chunk_size(engine: Engine) -> int:
    return _CHUNK_ON_CPU if engine.runner.device.type == "cpu" else _CHUNK_ON_ACCELERATOR


def chunked(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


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

    def prepare(self, checkpoint: Checkpoint | None) -> None:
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


class Runner:
    """The jobs of one command share it, and so share the loaded model and the processes."""

    def __init__(self, note: Callable[[str], None], track: Callable[..., Iterable[Any]]) -> None:
        self.shards = Shards()
        self.note = note if self.shards.is_main else lambda message: None
        self.track = track if self.shards.is_main else lambda items, *_: items
        self._loaded: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def load(
        self, job: Job, name: str, device: int | str, parallel: bool, editable: bool = False
    ) -> tuple[Any, Any]:
        """A model and its tokenizer. The last one stays loaded for the next job."""
        if (key := (loading_note(name, device, job.dtype), parallel, editable)) not in self._loaded:
            self.note(key[0])
            if self._loaded:
                self._loaded.clear()
                gc.collect()
            options = {"model_parallel": parallel, "trust_remote_code": job.trust_remote_code}
            self._loaded[key] = load_model(name, device, job.dtype, editable=editable, **options)
        if mode := mode_note(self._loaded[key][1], job.chat):
            self.note(mode)
        return self._loaded[key]

    def run(self, group: Mapping[str, Task[Any]]) -> dict[str, Any] | None:
        """Run tasks that differ only in their decoder. The main process gets their summaries."""
        started, task, shards = perf_counter(), next(iter(group.values())), self.shards
        jobs, checkpoint = [one.job for one in group.values()], Checkpoint(task.job.save_dir)

        def claim() -> None:
            for job in jobs if shards.is_main else ():
                resuming = checkpoint.started or Checkpoint(job.save_dir).started
                results.claim(
                    job.save_dir, job.overwrite or resuming, [task.result_file, *task.files]
                )

        claim()
        configs = task.start(group, self)
        dtype = precision_of(task.engine.runner.core)
        for config in configs.values():
            config.update(dtype=dtype, engine_batch_size=task.engine.batch_size)
        identity = _identity(task, configs)
        if not shards.is_main:
            self._work_for_main(task, identity)
            return None
        with locked([job.save_dir for job in jobs]):
            claim()  # another run may have finished here while the model was loading
            # The cells that run together change as a sweep grows, and as some of them finish.
            restart, in_sweep = task.job.overwrite, task.job.cell is not None
            stored = checkpoint.resume(identity, restart, in_sweep)
            done = {number: _from_json(task, rows) for number, rows in stored.items()}
            if done:
                self.note(f"Resuming after {sum(map(len, done.values()))} records")
            left = [number for number in range(len(task.chunks)) if number not in done]
            shards.broadcast([identity, left])
            task.prepare(checkpoint)

            def checkpointed() -> Iterator[Any]:
                for number, rows in self._gather(task, left):
                    checkpoint.add(number, _to_json(task, rows))
                    done[number] = rows
                    yield from rows

            for _ in self.track(checkpointed(), "Working", sum(len(task.chunks[n]) for n in left)):
                pass
            rows = (row for number in sorted(done) for row in done[number])
            columns = dict(zip(configs, zip(*rows, strict=True), strict=True))
            summaries = task.summarise(columns)
            seconds = {"load": task.loaded_at - started, task.unit: perf_counter() - task.loaded_at}
            seconds |= {"shared_by": len(jobs)} if len(jobs) > 1 else {}
            for job, (name, summary) in zip(jobs, summaries.items(), strict=True):
                summary.update(given(seconds=seconds, config=configs[name], cell=job.cell))
                records = {task.result_file: list(map(task.to_json, task.saved(columns[name])))}
                results.save(job.save_dir, {**task.files, **records}, summary)
        return summaries

    def _work_for_main(self, task: Task[Any], identity: Mapping[str, Any]) -> None:
        shards = self.shards
        expected, left = shards.broadcast(None)
        if keys := differing(expected, identity):
            raise InputError(f"Process {shards.rank} differs from the first in: {keys}.")
        task.prepare(None)
        own = left[shards.rank :: shards.count]
        for number, rows in zip(own, task.compute([task.chunks[n] for n in own]), strict=True):
            shards.send(str(number), _to_json(task, rows))

    def _gather(self, task: Task[Any], left: Sequence[int]) -> Iterator[tuple[int, Rows[Any]]]:
        """Yield the main process's chunks, and between them those that the others have sent."""
        shards, own = self.shards, left[:: self.shards.count]
        awaited = [list(left[rank :: shards.count]) for rank in range(1, shards.count)]
        for number, rows in zip(own, task.compute([task.chunks[n] for n in own]), strict=True):
            yield number, rows
            for numbers in awaited:
                while numbers and (number == own[-1] or shards.has(str(numbers[0]))):
                    yield numbers[0], _from_json(task, shards.receive(str(numbers.pop(0))))


def _identity(task: Task[Any], configs: Configs) -> Any:
    """Everything that must stay the same for a run to resume, as plain JSON values."""
    keys = (key for config in configs.values() for key in config if key not in _FREE_TO_CHANGE)
    identity = {key: [config.get(key) for config in configs.values()] for key in keys} | {
        "the model's weights": fingerprint(task.engine.runner.model),
        "the kind of device": task.engine.runner.device.type,
    }
    return json.loads(json.dumps(identity | task.inputs(), default=repr))


def _to_json(task: Task[Any], rows: Rows[Any]) -> Rows[Any]:
    return [list(map(task.to_json, row)) for row in rows]


def _from_json(task: Task[Any], rows: Rows[Any]) -> Rows[Any]:
    return [list(map(task.from_json, row)) for row in rows]
