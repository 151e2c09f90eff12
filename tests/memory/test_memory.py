"""The memory and its file."""

import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from datetime import datetime, timezone

import pytest
import torch

from disco_edit import Fact, InputError
from disco_edit.core.facts import new_fact
from disco_edit.recall.memory import Memory, reembed
from disco_edit.store.store import Store

CPU = torch.device("cpu")
TOWER = Fact("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower")
CHIEF = Fact("Who is the CEO of Acme?", "Ada Holm")
WRITER = """
import itertools, pathlib, sys
from disco_edit.core.facts import Fact
from disco_edit.store.plans import plan_add
from disco_edit.store.store import Store

store = Store(pathlib.Path(sys.argv[1]), create_for="any")
for number in itertools.count():
    with store.transaction(write=True):
        for half in "ab":
            fact = Fact(f"{sys.argv[2]} {number} {half}", "x")
            store.put(plan_add(fact, store), {fact: bytes(50_000)})
    print(number, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my facts?#1.db"


def open_memory(path=None, *facts):
    memory = Memory(path)
    memory.put_all(facts)
    return memory


def recalled(memory, questions):
    return [memory.recall(question) for question in questions]


def test_a_fact_replaces_the_one_with_its_prompt_or_the_one_that_it_names():
    memory = open_memory(None, TOWER, CHIEF)
    moved = memory.put(Fact("which city is the  EIFFEL tower in", "Oslo"))
    assert moved.replaced == (TOWER,)
    assert memory.put(Fact("Who leads Acme?", "Bo"), replaces=2).replaced == (CHIEF,)
    with pytest.raises(InputError, match="no fact has the id 2"):
        memory.put(Fact("Who owns Acme?", "Cy"), replaces=2)
    assert [(fact.id, fact.target) for fact in memory.store.facts()] == [(3, "Oslo"), (4, "Bo")]


def test_a_fact_keeps_its_aliases_source_time_and_what_it_replaced(path):
    memory, before = Memory(path), datetime.now(timezone.utc).replace(microsecond=0)
    memory.add(CHIEF.prompt, "Ada Holm")
    memory.add(CHIEF.prompt, "Bo")
    memory.add("Who leads Acme?", "Cy", "Acme", replaces=2, aliases=["ACM", " "], source="memo 7")
    [fact], replaced = Store(path).facts(), Store(path).replaced()
    assert (fact.id, fact.aliases, fact.source) == (3, ("ACM",), "memo 7")
    assert before <= datetime.fromisoformat(fact.time) <= datetime.now(timezone.utc)
    assert replaced == {2: [CHIEF], 3: [Fact(CHIEF.prompt, "Bo", outdated=("Ada Holm",))]}
    (copy := Store(None, "any")).copy_from(memory.store)
    assert ([asdict(one) for one in copy.facts()], copy.replaced()) == ([asdict(fact)], replaced)
    memory.remove(3, history=True)
    assert Store(path).replaced() == {}


def test_importing_twice_changes_no_byte(path):
    facts = [TOWER, CHIEF, Fact(TOWER.prompt, "Oslo")]
    memory = open_memory(path, *facts)
    stored = path.read_bytes()
    assert memory.put_all(facts) == []
    assert path.read_bytes() == stored
    assert memory.store.facts() == facts[1:]


def test_two_users_of_a_file_follow_any_run_of_changes(path):
    memories, held, chance = [open_memory(path), open_memory(path)], {}, random.Random(0)
    prompts = [f"What does Plan A-{number} cost?" for number in (100, 110, 101, 1000)]
    for step in range(24):
        memory, prompt = chance.choice(memories), chance.choice(prompts)
        if prompt in held and chance.random() < 0.4:
            memory.store.remove([held.pop(prompt).id])
        else:
            held[prompt] = memory.put(Fact(prompt, f"${step % 3}")).fact
        questions = [prompt.replace("What does", "How much does") for prompt in prompts]
        expected = [[held[prompt]] if prompt in held else [] for prompt in prompts]
        assert recalled(chance.choice(memories), [*prompts, *questions]) == expected * 2


def test_killed_writers_lose_nothing_acknowledged_and_leave_no_half(path):
    command = [sys.executable, "-c", WRITER, path]
    with (
        subprocess.Popen([*command, "one"], stdout=subprocess.PIPE, text=True) as one,
        subprocess.Popen([*command, "two"], stdout=subprocess.PIPE, text=True) as two,
    ):
        acknowledged = set()
        for name, writer in (("one", one), ("two", two)):
            lines = [writer.stdout.readline() for _ in range(10)]
            writer.send_signal(signal.SIGKILL)
            acknowledged |= {f"{name} {int(line)}" for line in [*lines, *writer.stdout]}
    prompts = [fact.prompt for fact in Store(path).facts()]
    first, second = ({p[:-2] for p in prompts if p.endswith(half)} for half in "ab")
    assert acknowledged <= first == second


def test_threads_share_a_memory(path):
    memory = open_memory(path)

    def work(number):
        fact = memory.put(Fact(f"What does Plan A-{number} cost?", f"${number}")).fact
        return recalled(memory, [f"How much does Plan A-{number} cost?"]) == [[fact]]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def overwrite_a_page(path):
    content = path.read_bytes()
    path.write_bytes(content[:8192] + b"\xff" * 4096 + content[12288:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("prompt,target_new\n" * 20), "not a disco-edit memory"),
        (lambda path: path.write_text("\n"), "not a disco-edit memory"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "not a disco-edit memory"),
        (lambda path: execute(path, "PRAGMA user_version = 5"), "format 5 is newer"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096]), "damaged"),
        (overwrite_a_page, "damaged"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused_and_untouched(path, spoil, message):
    open_memory(path, TOWER)
    spoil(path)
    content = path.read_bytes()
    with pytest.raises(InputError, match=rf"#1.db: .*{message}"):
        open_memory(path, CHIEF)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_foreign_files_pending_log_is_untouched(tmp_path, path):
    with closing(sqlite3.connect(tmp_path / "live", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"live{suffix}", f"{path}{suffix}")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match="not a disco-edit memory"):
        open_memory(path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_restored_copy_is_followed(path):
    memory = open_memory(path, TOWER)
    backup, moved = path.read_bytes(), memory.put(Fact(TOWER.prompt, "Oslo")).fact
    assert recalled(memory, [TOWER.prompt]) == [[moved]]
    path.write_bytes(backup)
    assert recalled(memory, [TOWER.prompt]) == [[TOWER]]


def test_a_memory_moves_to_a_multilingual_encoder(path):
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    memory = open_memory(path, TOWER, CHIEF)
    questions = ["In welcher Stadt steht der Eiffelturm?", "Wie hoch ist der Kölner Dom?"]
    assert recalled(memory, questions) == [[], []]
    with pytest.raises(InputError, match="reembed"):
        Memory(path, sentence_model=name)
    assert reembed(Store(path), name, CPU) == 2
    assert recalled(memory, questions) == [[TOWER], []]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ((" ", "x"), "'prompt': is empty"),
        (("Who?", ""), "'target': is empty"),
        (("Who?", ["a"]), "'target': must be text"),
        (("Who?" * 501, "x"), "'prompt': has 2004 characters"),
    ],
)
def test_a_bad_fact_is_refused_with_its_field(fields, message):
    with pytest.raises(InputError, match=message):
        new_fact(*fields)


def test_bad_settings_and_questions_are_refused(path):
    memory = open_memory(None, TOWER)
    for call, message in [
        (lambda: memory.add("Who?", "Bo", aliases=["B"]), "'subject' is empty"),
        (lambda: memory.add("Who?", "Bo", "Al", aliases=[["B"]]), "'aliases': must be text"),
        (lambda: memory.recall(" "), "must be some text"),
        (lambda: memory.recall(["Who?"]), "list of messages"),
        (lambda: memory.recall([{"role": "system", "content": "Hi"}]), "role 'user'"),
        (lambda: memory.recall("why " * 5001), "the limit is 20000"),
        (lambda: Memory(path, threshold=50), "from 0 to 1"),
        (lambda: Memory(path, gate="simlarity"), "Did you mean 'similarity'"),
        (lambda: Memory(path, gate="math:pi"), "must be a function"),
        (lambda: Memory(path, gate="none.safetensors"), "not a gate's adapter"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert not path.exists()
