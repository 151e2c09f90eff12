"""A backend that writes what a test tells it to, one word at each step."""

import re

from disco_edit import Editor
from disco_edit.decoding.pairs import Outcome, Output, Pending


class Request(Pending):
    def __init__(self, pair, params, text):
        self.pair, self.params = pair, params
        self.words, self.written = re.findall(r"\s*\S+", params.before_stop(text)), 0

    def settled_text(self):
        return self.params.stripped("".join(self.words[: self.written]))


class Scripted:
    """`script` gives the text for a pair's informed prompt. A word counts as a token."""

    saturated = False

    def __init__(self, script):
        self.script, self.requests, self.aborted, self.steps = script, [], [], 0

    @property
    def prompts(self):
        return [request.pair.informed for request in self.requests]

    def add(self, pair, params):
        self.requests.append(Request(pair, params, self.script(pair.informed)))
        return self.requests[-1]

    def abort(self, request):
        request.finished = True
        self.aborted.append(request)

    def step(self):
        self.steps += 1
        for one in (request for request in self.requests if not request.finished):
            ended, cut = one.written == len(one.words), one.written == one.params.max_new_tokens
            if ended or cut:
                ids, reason = [0] * one.written, "stop" if ended else "length"
                one.outcome = Outcome(Output(one.settled_text(), ids, [], finish_reason=reason))
                one.finished = True
            else:
                one.written += 1


def scripted_editor(loaded, script, **options):
    """An editor whose model never runs, and its backend."""
    editor, backend = Editor(*loaded, **options), Scripted(script)
    editor.engine.scheduler = lambda: backend
    return editor, backend
