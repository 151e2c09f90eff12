"""Whole commands, each in a process of its own: scale, sweeps, sharding and resuming."""

import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

from disco_edit.evaluation.edits.cases import parse

ROOT = Path(__file__).parents[1]
ALPHAS = [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.25, 1.5, 2, 3]
TWO_PROCESSES = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"


@dataclass
class Done:
    wall: float
    peak_bytes: int
    working: float
    """The seconds after the model and the pool were loaded."""
    tokens: list[Any]
    """Of each answer."""


def start(
    *words: object, launcher: tuple[str, ...] = (), cwd: Path = ROOT
) -> subprocess.Popen[bytes]:
    command = [sys.executable, *launcher, "-m", "disco_edit", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd)


def finish(process: subprocess.Popen[bytes], folder: Path) -> Done:
    started = perf_counter()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {process.args}")
    cases = parse(json.loads((folder / "results.json").read_text()), folder)
    tokens = [probe.ids for case in cases for probes in case.post.values() for probe in probes]
    working = json.loads((folder / "summary.json").read_text())["seconds"]["edits"]
    return Done(perf_counter() - started, usage.ru_maxrss * 1024, working, tokens)


def report(settings: dict[str, Any], count: int) -> None:
    with TemporaryDirectory() as scratch:

        def run(name: str, size: int = count, **how: Any) -> tuple[Any, Path]:
            own = settings | {"ds_size": size, "save_dir": Path(scratch, name)}
            flags = (word for key, value in own.items() for word in (f"--{key}", value))
            return start("run", *flags, **how), own["save_dir"]

        finish(*run("warm", 1))  # fills the cache of the pool's embeddings
        one = finish(*run("one"))
        file = Path(scratch, "sweep.yaml")
        grid = {"settings": settings | {"ds_size": count}, "grid": {"alpha": ALPHAS}}
        file.write_text(json.dumps(grid))
        swept = finish(start("sweep", file, "--save_dir", scratch), Path(scratch, "alpha=1"))
        print(
            f"a sweep of ten α: {swept.wall / one.wall:.2f}× one run ({one.wall:.0f} s), and "
            f"{swept.working / one.working:.2f}× loading aside; same: {swept.tokens == one.tokens}"
        )
        two = finish(*run("two", launcher=TWO_PROCESSES))
        print(
            f"2 processes: {two.working / one.working:.2f}× the time;",
            f"same: {two.tokens == one.tokens}",
        )
        process, folder = run("killed")
        sleep(one.wall - one.working * random.uniform(0.3, 0.8))
        process.kill()
        kept = len(list(folder.glob(".journal/[0-9]*.json")))
        print(
            f"killed after {kept} chunk(s) and resumed; same:",
            finish(*run("killed")).tokens == one.tokens,
        )
        few, many = finish(*run("few", count // 4)), finish(*run("many", count // 4 * 10))
        print(
            f"{count // 4 * 10} edits against {count // 4}: {many.working / few.working:.1f}× "
            f"the time, {many.peak_bytes / few.peak_bytes:.2f}× the peak memory "
            f"({few.peak_bytes / 1e9:.1f} GB)"
        )


def against_commit(commit: str, settings: dict[str, Any]) -> None:
    """Time both protocols in this checkout and in an earlier commit, in the order A B B A."""
    with TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)

        def run(checkout: Path, *switches: str, **changes: Any) -> Done:
            own = settings | changes | {"save_dir": Path(earlier, "out")}
            flags = (word for key, value in own.items() for word in (f"--{key}", value))
            return finish(
                start("run", *flags, *switches, "--overwrite", cwd=checkout), own["save_dir"]
            )

        order = Path(earlier), ROOT, ROOT, Path(earlier)
        for checkout in order[:2]:
            run(checkout, ds_size=1)  # fills the cache of the pool's embeddings
        for protocol in ("generate", "paper"):
            old, new, new_again, old_again = (run(one, protocol=protocol) for one in order)
            ratios = old.working / new.working, old_again.working / new_again.working
            same = sum(a == b for a, b in zip(old.tokens, new.tokens, strict=True))
            print(
                f"{protocol}: {ratios[0]:.2f}× and {ratios[1]:.2f}× as fast as {commit} "
                f"({new.working:.1f} s), with its tokens on {same} of {len(new.tokens)} probes; "
                f"peak memory {new.peak_bytes / 1e9:.1f} GB against {old.peak_bytes / 1e9:.1f}",
                flush=True,
            )
        bare = run(ROOT, "--no-success").working
        print(f"the success scores add {new_again.working / bare - 1:.0%} to a paper run")
