"""Hyperparameter files."""

import os
import re
from pathlib import Path

import pytest

from disco_edit import DISCOHyperParams, InputError
from disco_edit.core.files import BUNDLED
from disco_edit.methods.registry import METHODS, configure

SHIPPED = sorted(path for name in METHODS for path in (BUNDLED / "hparams" / name).glob("*.yaml"))


def write(tmp_path, text):
    (tmp_path / "h.yaml").write_text(f"alg_name: DISCO\nmodel_name: m\n{text}")
    return tmp_path / "h.yaml"


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_shipped_file_is_for_its_method_and_model(path):
    hparams = configure(None, path).hparams
    assert hparams.alg_name == path.parent.name
    assert path.stem.lower().removesuffix("_ft_l") in hparams.model_name.lower()


def test_easyedits_own_files_load_unchanged():
    if not (host := os.environ.get("EASYEDIT_PATH")):
        pytest.skip("EASYEDIT_PATH does not name a checkout")
    paths = [Path(host, "hparams/IKE", name) for name in ("gpt2-xl.yaml", "llama-7b.yaml")]
    assert [configure("IKE", path).hparams.k for path in paths] == [16, 16]
    files = sorted(Path(host, "hparams/AlphaEdit").glob("*.yaml"))
    assert {configure(None, path).hparams.nullspace_threshold for path in files} == {0.02}


def test_values_convert_by_their_type_and_a_flag_wins(tmp_path):
    path = write(tmp_path, 'alpha: 5e-4\nk: "3"\nresults_dir: "1e3"\nmodel_parallel: true')
    hparams = DISCOHyperParams.from_hparams(path.with_suffix(""))
    assert (hparams.alpha, hparams.k, hparams.results_dir) == (0.0005, 3, "1e3")
    assert configure("disco", path, alpha=0).hparams.alpha == 0


def test_a_leading_zero_is_not_octal_and_yes_is_still_true(tmp_path):
    hparams = configure("DISCO", write(tmp_path, "k: 010\nalpha: 010\nmodel_parallel: yes")).hparams
    assert (hparams.k, hparams.alpha, hparams.model_parallel) == (10, 10, True)


def test_a_list_of_numbers_takes_no_yes(tmp_path):
    text = (BUNDLED / "hparams/ROME/gpt2.yaml").read_text()
    (tmp_path / "h.yaml").write_text(re.sub(r"(?m)^layers: .*", "layers: [3, yes]", text))
    with pytest.raises(InputError, match="key 'layers': must be a number"):
        configure("ROME", tmp_path / "h.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alhpa: 1", "unknown key 'alhpa'. Did you mean 'alpha'"),
        ("alpha: -1", "key 'alpha'"),
        ("alpha: .nan", "key 'alpha'"),
        ("alpha: yes", "key 'alpha': must be a number"),
        ("k: true", "key 'k': must be a number"),
        ("device: off", "key 'device': must be a number"),
        ("k: 1:30", "key 'k'"),
        ("alpha: 1:30.5", "key 'alpha'"),
        ("k: many", "key 'k'"),
        ("k: 1\nk: 2", "duplicate key 'k'"),
        ("original_template: 'Q:'", "key 'original_template'.*question"),
        ("k: [", "not valid YAML"),
        ("k: !!python/name:len", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused_with_its_key(tmp_path, text, message):
    with pytest.raises(InputError, match=f"h.yaml: {message}"):
        configure("DISCO", write(tmp_path, text))
