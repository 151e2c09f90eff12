"""What EasyEdit's methods are asked to learn under each protocol."""

import pytest

from disco_edit.datasets import Edit
from disco_edit.easyedit.bridge import EasyEditMethod
from disco_edit.easyedit.hparams import BridgeHyperParams
from disco_edit.methods.base import Setup


@pytest.mark.parametrize(
    ("name", "keys", "generating", "prompt", "target"),
    [
        ("ROME", {}, True, "When?\nA:", "2006\n"),
        ("ROME", {}, False, "When?", "2006"),
        ("FT", {"objective_optimization": "target_new"}, True, "When?\nA:", "2006\n"),
        ("FT", {"objective_optimization": "prompt_last"}, True, "When?\nA:", "2006"),
        ("FT", {}, True, "When?\nA:", "2006"),
        ("GRACE", {}, True, "Q: When?\nA:", "2006\n"),
        ("GRACE", {}, False, "When?", "2006"),
    ],
)
def test_the_request_follows_the_protocol(name, keys, generating, prompt, target):
    method = EasyEditMethod.__new__(EasyEditMethod)  # the package lacks some of these methods
    method.setup = Setup(None, (), generating)
    method.hparams = BridgeHyperParams(
        alg_name=f"easyedit:{name}",
        model_name="any",
        easyedit=keys,
        original_template="Q: {question}\nA:",
    )
    [request] = method.group(Edit("When?", "2006 "))
    assert (request.prompt, request.target_new) == (prompt, target)
