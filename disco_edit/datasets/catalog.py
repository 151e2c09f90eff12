"""Benchmarks by name: where each is published, and where its copy is kept."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.core.files import BUNDLED, cache_dir

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Benchmark:
    """A published file, pinned by commit and checksum."""

    file: str
    """Its path in the data folder."""
    revision: str
    """`owner/repository/commit` on GitHub."""
    path: str
    sha256: str

    def fetch(self) -> Path:
        """The checked local copy, downloaded if there is none."""
        import pooch  # slow to import, and only names need it

        copy, url = self._place(), f"{HOST}/{self.revision}/{self.path}"
        try:
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                pooch.retrieve(url, f"sha256:{self.sha256}", fname=copy.name, path=copy.parent)
            intact = pooch.file_hash(str(copy)) == self.sha256
        except (OSError, ValueError) as error:
            raise InputError(
                f"{copy}: could not be fetched from {url} ({one_line(error)}). Try again, or save "
                "the file there yourself; DISCO_EDIT_DATA chooses the folder."
            ) from error
        if not intact:  # pooch would overwrite it, and it may be the user's own work
            raise InputError(
                f"{copy}: differs from the published file, whose SHA-256 is {self.sha256}. "
                "Delete it to have it downloaded again, or give its path to read it as it is."
            )
        return copy

    def _place(self) -> Path:
        """Where a copy is or can be written. $DISCO_EDIT_DATA is preferred to the cache."""
        cached = cache_dir() / "data" / self.file
        if not (folder := os.environ.get("DISCO_EDIT_DATA")):
            return cached
        chosen = Path(folder).expanduser() / self.file
        if os.access(chosen, os.F_OK) or (not os.access(cached, os.F_OK) and _can_create(chosen)):
            return chosen
        return cached


def _can_create(path: Path) -> bool:
    nearest = next(folder for folder in path.absolute().parents if os.access(folder, os.F_OK))
    return os.access(nearest, os.W_OK)


def locate(source: str | Path, names: Mapping[str, Benchmark | Path]) -> Path:
    """The file for a path or for one of `names`. An existing file takes precedence."""
    path, name = Path(source), str(source).lower()
    # Unlike `Path.exists`, `os.access` takes a name of any length. A folder is not a benchmark.
    if os.access(path, os.F_OK) and not (name in names and path.is_dir()):
        return path
    if entry := names.get(name):
        return entry if isinstance(entry, Path) else entry.fetch()
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{source}: no such file. Check the path.")
    if name in EDITS or name in QUESTIONS:
        holds, wanted = ("edits", "questions") if name in EDITS else ("questions", "edits")
        raise InputError(f"{source}: holds {holds}, not {wanted}. Choose from: {', '.join(names)}.")
    raise InputError(f"{source}: no such file or benchmark. {_close_names(name, names)}")


def _close_names(name: str, names: Collection[str]) -> str:
    """Several are listed, since the nearest in spelling to a test set may be a training set."""
    family, near = re.split(r"[\W_]", name)[0], get_close_matches(name, names)
    close = [known for known in names if known in near or known.split("-")[0] == family]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else suggest(name, names)


EDITS: dict[str, Benchmark | Path] = {
    "demo": BUNDLED / "data" / "demo.json",
    "zsre": Benchmark(
        "zsre/zsre_mend_eval_portability_gpt4.json",
        "sev777/InstructED/203b1354fa8efb5743ffead6bffd91b74d218f11",
        "data/portability/One_Hop/zsre_mend_eval_portability_gpt4.json",
        "0cf155da229b2eccae19fcfe5f7a09523363d357f5f15508d1521f495ad5ecd9",
    ),
    "zsre-train": Benchmark(
        "zsre/zsre_mend_train-1k.json",
        "Jometeorie/KnowledgeSpread/51d7402617c2e52bde0dc11b76e400c3725a181a",
        "data/zsre/zsre_mend_train-1k.json",
        "e62596101d8ed551889c26c0d2a5277f92eaef3b14416d8eaee39b04a244ab60",
    ),
    "counterfact": Benchmark(
        "counterfact/counterfact_portability_gpt4.json",
        "sev777/InstructED/203b1354fa8efb5743ffead6bffd91b74d218f11",
        "data/portability/One_Hop/counterfact_portability_gpt4.json",
        "9633c56054870e7356f6ba484d11d338f1511fd1aba1a06525ab167ccf72a15e",
    ),
    "counterfact-train": Benchmark(
        "counterfact/counterfact-train.json",
        "Jometeorie/KnowledgeSpread/51d7402617c2e52bde0dc11b76e400c3725a181a",
        "data/counterfact/counterfact-train.json",
        "f7d443ffb0c5da6cbe816cdac45281ccb3f204b8a840f00d07a4aafa949bcd76",
    ),
    "knowedit-zsre": Benchmark(
        "knowedit/ZsRE-test-all.json",
        "fasdkljfds/EasyEdit/e7880657d5944e9466646fdf7399dd5792e8e506",
        "data/KnowEdit/benchmark_ZsRE_ZsRE-test-all.json",
        "d70ff1f69ddcac101bbe9c6f1d6ee3918bdac96f145d937e90fbbb02fcf85fab",
    ),
    "knowedit-counterfact": Benchmark(
        "knowedit/train_cf.json",
        "fasdkljfds/EasyEdit/e7880657d5944e9466646fdf7399dd5792e8e506",
        "data/KnowEdit/benchmark_wiki_counterfact_train_cf.json",
        "acdc01922afab1d4122249a2c22ad8c1e0e86506dd7a28eec698f22d175ebf9d",
    ),
    "knowedit-recent": Benchmark(
        "knowedit/recent_train.json",
        "fasdkljfds/EasyEdit/e7880657d5944e9466646fdf7399dd5792e8e506",
        "data/KnowEdit/benchmark_wiki_recent_recent_train.json",
        "5856107412ddeeae2ceea2a15ebd125fd7c86ac8d62b933b095514304a77c73a",
    ),
    "mquake-hard": Benchmark(
        "mquake/MQuAKE-hard.json",
        "wangywUST/DeepEdit/c90b29588dec8325a6481054e63bf10baf3cff57",
        "datasets/MQuAKE-hard.json",
        "fc78dc7bec4625d3ce6e2923acae7f1920691b0b23e663182bf799f2856f2a11",
    ),
    "mquake-cf": Benchmark(
        "mquake/MQuAKE-CF-akew.json",
        "jianghoucheng/AnyEdit/ac8e65240fec5ada76ce37360727b5dcbb1d5672",
        "data/AKEW/MQuAKE-CF.json",
        "8469d4a0b8a4ff4168de987576e7ecea4754202627cd3ab3181339ffc411ddc5",
    ),
}

QUESTIONS: dict[str, Benchmark | Path] = {
    "nq": Benchmark(
        "nq/nq-open-oracle.jsonl.gz",
        "nelson-liu/lost-in-the-middle/29b8a6d042ce29abccee3db1a73171a107d7e6af",
        "qa_data/nq-open-oracle.jsonl.gz",
        "6a7f72b846f663a133ef952244e5a4e43f06bcf190afe34e8fbe687ce0d1653e",
    ),
    "nq-conflict": Benchmark(
        "nq/NaturalQuestionsShort_kc.jsonl",
        "OpenBMB/ParamMute/e4e0fc4e1583fbbe7d3dbbebeeaf3144b9e3da87",
        "data/CoConflictQA/test/NaturalQuestionsShort_kc.jsonl",
        "33da3c2cc22f816b8043f1865bdaa0f564fcf6e1ea8128015543fc929677854a",
    ),
    "nq-swap": Benchmark(
        "nq/nq_synth_2_-1.jsonl",
        "HanNight/AdaCAD/d4519ec84b0308ac6f5a10a5540f5e6a045eb6bd",
        "data/nq_synth_2_-1.jsonl",
        "26b41e874ab2d5baa44a5e538ea668f29e292e920f593a84366df9530bc8b656",
    ),
    "squad": Benchmark(
        "squad/xquad.en.json",
        "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.en.json",
        "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29",
    ),
    "squad2": Benchmark(
        "squad/dev-v2.0.json",
        "chrischute/squad/85623adeb9e6639f145081fea9cae2d8f3a26379",
        "data/dev-v2.0.json",
        "e67e5969b6dc6c1642154740806b79263b77fc048c7c11ee60d534eb48ef81e8",
    ),
    "squad-conflict": Benchmark(
        "squad/SQuAD_kc.jsonl",
        "OpenBMB/ParamMute/e4e0fc4e1583fbbe7d3dbbebeeaf3144b9e3da87",
        "data/CoConflictQA/test/SQuAD_kc.jsonl",
        "13c734c2ae3d49cde3824caefea35764d942c77cfca8bfc97d87dfc1aa80796e",
    ),
    "squad-train": Benchmark(
        "squad/squad-train-seed-42-num-examples-1024_qass.jsonl",
        "ncpaddle/splinter-paddlepaddle/09cc9f56f0795e862616776a1d7311ab8a505972",
        "mrqa-few-shot/squad/squad-train-seed-42-num-examples-1024_qass.jsonl",
        "38af56523be61876b2cc61f849c6d795121d06fe8c6f66b17f402416763cc6f1",
    ),
    "squad-train-43": Benchmark(
        "squad/squad-train-seed-43-num-examples-1024_qass.jsonl",
        "ncpaddle/splinter-paddlepaddle/09cc9f56f0795e862616776a1d7311ab8a505972",
        "mrqa-few-shot/squad/squad-train-seed-43-num-examples-1024_qass.jsonl",
        "2f1d9d3273c9b4bbb66bbf2e5187a41f2ae35ba8e3a6e539a52958e7cd633ddd",
    ),
    "squad-train-44": Benchmark(
        "squad/squad-train-seed-44-num-examples-1024_qass.jsonl",
        "ncpaddle/splinter-paddlepaddle/09cc9f56f0795e862616776a1d7311ab8a505972",
        "mrqa-few-shot/squad/squad-train-seed-44-num-examples-1024_qass.jsonl",
        "f0532aded810877c19c44f7441d5482f10184a78916a60e764c07e5e4922cb27",
    ),
    "strategyqa": Benchmark(
        "strategyqa/dev.json",
        "eladsegal/strategyqa/1ba1e97452e189569357876f2854b01357ffbe37",
        "data/strategyqa/dev.json",
        "0d94842ffb022db8fd5ecd2168b785d5cf67f6faf64f665476bad544a3eb9dde",
    ),
    "strategyqa-train": Benchmark(
        "strategyqa/train.json",
        "eladsegal/strategyqa/1ba1e97452e189569357876f2854b01357ffbe37",
        "data/strategyqa/train.json",
        "0f72560b8a6fad3db847d2f1a7524fb087297843bb45a8d3245ffd68cbe0de12",
    ),
}
