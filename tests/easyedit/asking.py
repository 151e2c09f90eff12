"""Our records as the arguments of `BaseEditor.edit`, and the core's answers to compare with."""

from hashlib import sha256
from pathlib import Path

import pytest

from disco_edit import DISCOHyperParams, Editor
from disco_edit.cli import main
from disco_edit.datasets import read_edits
from disco_edit.evaluation.edits.cases import case_to_json, parse
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Generate, Paper
from disco_edit.methods.in_context import DISCO
from disco_edit.methods.registry import MethodConfig

EDITS = read_edits("demo")
EXAMPLE_FILE = str(Path(__file__).parents[2] / "examples" / "easyedit_compare.py")


def main_ok(*words):
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code == 0


def weights(model):
    return {
        name: sha256(value.cpu().numpy()).digest() for name, value in model.state_dict().items()
    }


def arguments(edits):
    def inputs(kind):
        groups = {name: [getattr(e, kind)[name] for e in edits] for name in getattr(edits[0], kind)}
        return {
            name: {
                "prompt": [[probe.prompt for probe in own] for own in probes],
                "ground_truth": [[probe.answers[0] for probe in own] for own in probes],
            }
            for name, probes in groups.items()
        }

    return {
        "prompts": [edit.prompt for edit in edits],
        "target_new": [edit.target for edit in edits],
        "ground_truth": [edit.old_target for edit in edits],
        "rephrase_prompts": [edit.rephrase for edit in edits],
        "subject": [edit.subject for edit in edits],
        "locality_inputs": inputs("locality"),
        "portability_inputs": inputs("portability"),
        "verbose": False,
    }


def core_cases(loaded, edits, generating=False, **values):
    """What `disco-edit run` would write for these edits."""
    hparams = DISCOHyperParams(model_name="loaded", device="cpu", **values)
    editor = Editor(*loaded, chat=False, config=MethodConfig(DISCO, hparams, generating=generating))
    protocol = (Generate if generating else Paper)(editor)
    return list(map(case_to_json, evaluate(editor, edits, protocol)))


def accuracies(cases):
    """Every probe's token accuracy, from the host's layout or ours."""
    return {
        (number, phase, *key): [round(entry.acc, 9) for entry in entries]
        for number, case in enumerate(parse(cases, "the cases"))
        for phase in ("pre", "post")
        for key, entries in getattr(case, phase).items()
    }
