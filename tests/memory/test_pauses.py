"""The gate in pieces and in shared batches, and the index that follows a file."""

import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

from disco_edit import Fact, InputError, Memory
from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import BACKGROUND, PAUSE, AbandonedError, Background, finished
from disco_edit.recall import DEFAULT_ENCODER, replica
from disco_edit.recall.encoder import load_encoder
from disco_edit.recall.index import Index
from disco_edit.recall.judge import Judge
from disco_edit.recall.outdated import Phrases

TRIAL = Fact("How long is the free trial?", "21 days")
CHIEF = Fact("Who is the CEO of Acme?", "Ada Holm")
STORY = " ".join(f"On day {n} it rained." for n in range(80)) + " So how long is the free trial?"


@pytest.fixture
def memory(tmp_path):
    memory = Memory(tmp_path / "facts.db")
    memory.put_all([TRIAL, CHIEF])
    return memory


@pytest.fixture
def idle():
    (event := threading.Event()).set()
    return event


def recalling(memory, question):
    return memory.recalling(Conversation.of(question), False)


def used(candidates):
    return [one.fact for one in candidates if one.used]


def test_the_default_encoder_gives_the_vectors_of_sentence_transformers():
    texts = ["", " Who leads Müller & Söhne?\n", STORY, "東京 [SEP]", *STORY.split(".")[:5]]
    expected = SentenceTransformer(DEFAULT_ENCODER, device="cpu").encode(texts)
    found = load_encoder(DEFAULT_ENCODER, torch.device("cpu")).embed(texts)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_short_questions_share_a_batch_and_a_closed_one_is_left_out(memory, monkeypatch):
    questions = ["tell me how long the free trial is", "who runs Acme", "is it raining"]
    sizes, judge = [], Judge.__call__
    monkeypatch.setattr(Judge, "__call__", lambda own, p: sizes.append(len(p)) or judge(own, p))
    *staying, leaving = steps = [recalling(memory, one) for one in (*questions, "who is there")]
    assert all(next(one) is PAUSE for one in steps * 2)
    leaving.close()
    assert [used(finished(one)) for one in staying] == [[TRIAL], [CHIEF], []]
    assert sizes == [6]


def test_a_fact_may_be_removed_in_any_pause_of_a_long_message(memory, monkeypatch):
    encoder, known = memory.replica.encoder, {}
    embed = encoder.embed
    monkeypatch.setattr(
        encoder,
        "embed",
        lambda t: known[k] if (k := tuple(t)) in known else known.setdefault(k, embed(t)),
    )
    pauses = len(list(recalling(memory, STORY)))
    assert pauses > 5
    for count in range(1, pauses + 1):
        number, steps = memory.put(TRIAL).fact.id, recalling(memory, STORY)
        for _ in range(count):
            next(steps)
        memory.remove(number)
        assert memory.recall(TRIAL.prompt + " ") == []
        assert used(finished(steps)) == [TRIAL] * (count == pauses)


def test_the_phrases_after_any_changes_are_those_of_the_facts():
    index, chance, names = Index(1), Random(0), ["Acme", "Orbo", "New York", "Oslo"]
    for _ in range(300):
        subject, *outdated = chance.sample(names, chance.randint(1, 3))
        number = chance.randint(1, 6)
        if chance.random() < 0.4:
            index.discard(number)
        else:
            fact = Fact(f"Where is {number}?", "", subject, number, outdated=tuple(outdated))
            index.add(fact, np.zeros((1, 1)))
        if chance.random() < 0.5:
            expected = Phrases((one.fact, one.fact.outdated) for one in index.by_id.values())
            assert vars(index.phrases()) == vars(expected)


@pytest.mark.parametrize("how", ["rename", "link"])
def test_a_file_that_takes_the_paths_place_is_read_and_written(memory, tmp_path, how):
    """The copy has the same edition and revision as the file that it replaces."""
    (path := tmp_path / "current.db").symlink_to(memory.store.path)
    served, copy = Memory(path), Memory(shutil.copy(path, tmp_path / "next.db"))
    served.remove(2)
    copy.remove(1)
    assert served.recall(TRIAL.prompt) == [TRIAL]
    if how == "link":
        (tmp_path / "link").symlink_to(copy.store.path)
        (tmp_path / "link").replace(path)
    else:
        copy.store.path.replace(memory.store.path)
    assert (served.recall(TRIAL.prompt), served.recall(CHIEF.prompt)) == ([], [CHIEF])
    served.add("Snow is black.")
    assert Memory(path).facts == [CHIEF, Fact("Snow is black.")]


def test_a_server_keeps_its_facts_until_a_good_file_comes(memory, tmp_path, idle):
    path, good = memory.store.path, shutil.copy(memory.store.path, tmp_path / "good.db")
    Memory(good).remove(1)
    (bad := tmp_path / "bad.db").write_bytes(path.read_bytes()[:9000])
    with memory.replica.following(idle):
        bad.replace(path)
        assert memory.recall(TRIAL.prompt) == [TRIAL]
        with pytest.raises(InputError, match="damaged"):
            memory.add("Snow is black.")
        path.unlink()
        assert memory.recall(TRIAL.prompt) == [TRIAL]
        good.replace(path)
        assert memory.recall(TRIAL.prompt) == []


def test_a_servers_own_write_applies_even_if_the_file_is_then_locked(memory, idle, monkeypatch):
    monkeypatch.setattr(replica, "_FEW", 1)
    with memory.replica.following(idle), closing(sqlite3.connect(memory.store.path)) as other:
        memory.remove(1)
        memory.put_all(new := [replace(CHIEF, target="Bo"), Fact("Who owns Orbo?", "Cy")])
        other.execute("BEGIN EXCLUSIVE")
        found = [memory.recall(fact.prompt) for fact in (TRIAL, *new)]
    assert [[fact.target for fact in own] for own in found] == [[], ["Bo"], ["Cy"]]


def test_a_question_does_not_wait_for_a_large_change(memory, idle, monkeypatch):
    read_all, may_read, has_read = replica.Replica._read_all, threading.Event(), threading.Event()
    monkeypatch.setattr(replica, "_FEW", 1)
    with memory.replica.following(idle):
        monkeypatch.setattr(
            replica.Replica,
            "_read_all",
            lambda own: (may_read.wait(), read_all(own), has_read.set()),
        )
        Memory(memory.store.path).put_all([replace(one, target="Bo") for one in (TRIAL, CHIEF)])
        assert memory.recall(CHIEF.prompt) == [CHIEF]
        may_read.set()
        assert has_read.wait(60)
        assert [fact.target for fact in memory.recall(CHIEF.prompt)] == ["Bo"]


def test_an_import_that_nobody_waits_for_stops_and_stores_nothing(memory, idle):
    token = BACKGROUND.set(background := Background(idle))
    background.abandon()
    with pytest.raises(AbandonedError):
        memory.put_all(Fact(f"Who owns firm {n}?", "Cy") for n in range(500))
    BACKGROUND.reset(token)
    assert memory.facts == [TRIAL, CHIEF]
