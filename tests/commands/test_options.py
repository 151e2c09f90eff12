"""Groups of flags, as commands take them."""

import pytest
import typer
from typer.testing import CliRunner

from disco_edit import InputError, options
from disco_edit.core.facts import new_fact


def invoke(*words):
    app, seen = typer.Typer(), []

    @app.command()
    @options.with_groups(without=("model_parallel",))
    def command(*, gating: options.GateFlags, editing: options.EditorFlags, dtype: str = "int8"):
        seen.extend([gating, editing, dtype])

    return CliRunner().invoke(app, words), seen


def test_groups_share_a_flag_and_a_command_may_redefine_one():
    _, (gating, editing, dtype) = invoke("--device", "cpu", "--template-options", '{"a": 1}')
    assert gating == options.GateFlags(device="cpu")
    assert editing == options.EditorFlags(device="cpu", dtype="int8", template_options={"a": 1})
    assert dtype == "int8"


@pytest.mark.parametrize("words", [["--model-parallel"], ["--threshold", "2"]])
def test_a_flag_that_is_left_out_or_out_of_range_is_refused(words):
    result, seen = invoke(*words)
    assert (result.exit_code, seen) == (2, [])


def test_template_options_must_be_an_object():
    result, _ = invoke("--template-options", "[1]")
    assert isinstance(result.exception, InputError)


def test_a_misspelt_field_of_a_fact_is_refused():
    with pytest.raises(TypeError, match="Did you mean 'aliases'"):
        new_fact("Who runs Orbo?", "Bo", "Orbo", alias=["OB"])
