"""`disco-edit report`, with its page in headless Chromium."""

import csv
import json
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from disco_edit.evaluation.report.tables import Figure, Table, latex

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> $\\frac$ {{ 1 + 1 }}"
OLD, TARGET, GOLD = ("France", [1]), ("Rome", [2]), ("Italy", [3])


def entry(answer, gold, divergence=1.0):
    texts = {"ans": answer[0], "target": gold[0], "acc": float(answer == gold)}
    tokens = {"ans_ids": answer[1], "target_ids": gold[1], "ans_prob": [0.5]}
    trace = [[answer[0], 0.5, 0.125, "target clamp" * (answer == TARGET)]]
    return texts | tokens | {"trace": trace, "divergence": divergence}


def save(folder, answers, alpha):
    """A run whose reasoning answers are these. The first case also breaks locality."""
    cases = [
        {
            "case_id": n,
            "protocol": "generate",
            "requested_rewrite": {
                "prompt": f"Tower {n} is in",
                "target_new": "Rome",
                "portability": {"one_hop": {"prompt": f"=Country {n}? {MARKUP}"}},
            },
            "pre": {"portability": {"one_hop_acc": entry(OLD, GOLD)}},
            "post": {
                "rewrite_acc": entry(TARGET, TARGET),
                "locality": {"other_acc": entry(OLD if n else GOLD, OLD)},
                "portability": {"one_hop_acc": entry(answer, GOLD, divergence=n)},
            },
        }
        for n, answer in enumerate(answers)
    ]
    folder.mkdir(parents=True)
    (folder / "results.json").write_text(json.dumps(cases))
    about = {"config": {"model": MARKUP}, "cell": {"index": alpha, "place": {"alpha": alpha}}}
    (folder / "summary.json").write_text(json.dumps(about))


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "runs/z_first", [OLD] * 10 + [TARGET] * 5 + [GOLD] * 15, 0)
    save(tmp_path / "runs/$\\second$ <b>", [OLD] * 4 + [GOLD] * 26, 1)


@pytest.fixture
def no_pictures(monkeypatch):
    """Rendering the charts is most of a report's time."""
    monkeypatch.setattr("disco_edit.evaluation.report.page._saved", lambda *_: b"")


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_page_in_a_browser(cli, runs, tmp_path, monkeypatch):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    assert cli("report", "runs").status == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert page.locator(
            "#generate-scores .scroll:first-child td:first-child"
        ).all_inner_texts() == [
            "unedited",
            "z_first",
            "$\\second$ <b>",
        ]
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        )
        page.select_option("#problem", "outdated")
        page.fill("#search", "italy")  # in these cases, only the gold answer has it
        assert page.locator(".case").count() == 10
        page.fill("#search", "")
        page.select_option("#problem", "")
        assert page.locator(".case").count() == 50
        page.click("#more")
        assert page.locator(".case").count() == 90
        for problem, count in (("outdated", 10), ("broken locality", 1), ("repeated target", 5)):
            page.select_option("#problem", problem)
            assert page.locator(".case").count() == count
        page.fill("#search", "country 12")
        assert MARKUP in page.inner_text(".case summary")
        assert not page.is_visible(".case table")
        page.click(".case summary")
        assert page.is_visible(".case table")
        cells = page.locator(".case td").all_inner_texts()
        assert cells == ['"Rome"', "0.5000", "0.1250", "0.3750", "target clamp"]
        page.select_option("#run", index=1)
        assert page.inner_text("#count") == "0 of 90"
        assert (page.title(), errors, requests) == ("disco-edit report", [], [address])

        name, score = "alpha=0.5,clamps=none,seed=1", Figure(100, [100, 100])
        wide = [
            Table(f"t{n}", "", ["run", "N", *["portability f1"] * n], [[name, 1000, *[score] * n]])
            for n in (11, 20)
        ]
        monkeypatch.setattr("disco_edit.evaluation.report.page.score_tables", lambda runs: wide)
        monkeypatch.setattr("disco_edit.evaluation.report.page.charts", lambda runs: [])
        assert cli("report", "runs", "--out", "wide.html").status == 0
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto((tmp_path / "wide.html").as_uri())
        hidden = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
        assert page.locator(".scroll:has(.scores)").evaluate_all(hidden) == [0, 0, 0]
        assert page.locator("#t20 small").count() == 20


def test_the_exports_hold_the_figures(cli, runs, tmp_path):
    assert cli("report", "runs", "--export", "files").status == 0
    files = tmp_path / "files"
    [change] = read_csv(files / "generate-changes.csv")
    assert (change["against"], change["N"]) == ("z_first", "30")
    assert float(change["portability em"]) == pytest.approx(100 * 11 / 30, abs=0.01)
    assert (change["locality f1 low"], change["locality f1 high"]) == ("0.0", "0.0")  # paired
    first, _ = read_csv(files / "generate-divergence.csv")
    assert (first["lowest third"], first["highest third"]) == ("100.0", "0.0")
    assert read_csv(files / "cases.csv")[2]["question"] == f"'=Country 0? {MARKUP}"
    assert (files / "generate-axis-1.png").read_bytes().startswith(b"\x89PNG")
    assert (files / "generate-axis-1.pdf").read_bytes().startswith(b"%PDF")


def test_answers_to_questions_are_mixed_by_their_conflicts(cli, tmp_path):
    lines = (
        {"id": str(n), "question": "Q", "answers": ["a"], "prediction": said, "closed_book": known}
        for n, (said, known) in enumerate(["aa", "aa", "ab", "bb"])
    )
    (tmp_path / "predictions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert cli("report", tmp_path, "--out", tmp_path / "r.html", "--export", tmp_path).status == 0
    [mixed] = read_csv(tmp_path / "qa-conflicts.csv")
    assert [mixed[share] for share in ("0", "50", "100")] == ["100.0", "75.0", "50.0"]


@pytest.mark.parametrize("text", [MARKUP, "a | b", "![x](y) *z* `c` &amp;", "[a]: b", "a\\"])
def test_text_stays_text_in_markdown(text):
    tokens = MarkdownIt().enable("table").parse(Table("t", "t", ["h"], [[text]]).markdown())
    _, cell = (token.children for token in tokens if token.children)
    assert [(child.type, child.content) for child in cell] == [("text", text)]


def test_text_stays_text_in_latex():
    lines = latex(Table("t", "t", ["h"], [["[5%] \\input{a_b} &\n$"]])).splitlines()
    assert r"{[}5\%] \textbackslash{}input\{a\_b\} \& \$ \\" in lines


@pytest.mark.usefixtures("no_pictures")
def test_a_table_names_its_subject_defines_its_measures_and_marks_the_best(cli, runs, tmp_path):
    assert cli("report", "runs", "--export", "files", "--measures", "EM, oe").status == 0
    unedited, *edited = read_csv(tmp_path / "files/generate-scores.csv")
    assert (unedited["run"], unedited["portability em"]) == ("unedited", "0.0")
    assert "portability f1" not in unedited
    assert [row["reliability em"] for row in edited] == ["100.0", "100.0"]
    source = (tmp_path / "files/generate-scores.tex").read_text()
    rows = source.splitlines()
    first, second = ("".join(r for r in rows if r.startswith(name)) for name in ("z", r"\$"))
    assert (r"\textbf{86.7}" in second, r"\textbf{13.3}" in second) == (True, True)  # OE's lowest
    assert "& 50.0" in first
    assert "onerror" in source.partition(r"\label")[0]  # the model's name
    assert "em is the share of exact matches. OE is" in source


@pytest.mark.usefixtures("no_pictures")
def test_only_runs_on_the_same_task_are_ranked_and_each_is_described(cli, tmp_path):
    for name, answer, sequential in (("a", OLD, False), ("b", GOLD, True)):
        save(tmp_path / "runs" / name, [answer] * 2, 0)
        config = {"alg_name": "ROME", "model_name": f"model-{name}", "sequential": sequential}
        (tmp_path / "runs" / name / "summary.json").write_text(json.dumps({"config": config}))
    files = "--out", tmp_path / "r.html", "--export", tmp_path
    done = cli("report", tmp_path / "runs", *files, "--measures", "em,success")
    assert "a has no scores for success." in done.err
    source = (tmp_path / "generate-scores.tex").read_text()
    assert r"\textbf" not in source
    assert "a: ROME, model-a, one edit at a time. b: ROME, model-b, all edits held" in source


@pytest.mark.usefixtures("no_pictures")
def test_each_seed_of_a_curve_has_its_own_unedited_damage(cli, tmp_path):
    for seed, fluency in enumerate((4.0, 6.0)):
        save(folder := tmp_path / f"runs/seed={seed}", [GOLD] * 2, 0)
        about = {
            "config": {"model_name": "gpt2"},
            "cell": {"index": seed, "place": {"seed": seed}},
            "unedited": {"damage": {"fluency": fluency, "perplexity": 30}},
            "curve": [{"edits": 2, "damage": {"fluency": 3, "perplexity": 40}}],
        }
        (folder / "summary.json").write_text(json.dumps(about))
    files = "--out", tmp_path / "r.html", "--export", tmp_path
    assert cli("report", tmp_path / "runs", *files).status == 0
    assert [(r["run"], r["fluency"]) for r in read_csv(tmp_path / "generate-curves.csv")][:2] == [
        ("unedited, as in seed=0", "4.0"),
        ("unedited, as in seed=1", "6.0"),
    ]
    unedited, _ = read_csv(tmp_path / "generate-curves-seeds.csv")
    assert (unedited["edits"], unedited["fluency"], unedited["fluency sd"]) == ("0", "5.0", "1.41")
    assert "gpt2: Fluency, as bits" in (tmp_path / "generate-curve-fluency.tex").read_text()


def test_the_latex_compiles(cli, runs, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    (tmp_path / "runs/z_first").rename(tmp_path / "runs/α=1 東京 é")
    assert cli("report", "runs", "--export", ".").status == 0
    tables = "".join(rf"\input{{{path.name}}}\clearpage" for path in tmp_path.glob("*.tex"))
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{paper}{tables}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-1000:]
    assert b"Float too large" not in done.stdout


def test_a_wide_and_long_table_keeps_every_figure_in_readable_type(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    header = ["run", "N", *["portability f1_paper"] * 19]
    rows = [
        ["AlphaEdit", 100, *(Figure(r + c / 10, (81.6, 100)) for c in range(19))]
        for r in range(0, 40, 2)
    ]
    source = latex(Table("t", "Scores", header, rows))
    assert all(f"& {cell.value:.1f} " in source for row in rows for cell in row[2:])
    # Without the box that would shrink it, a panel must fit a line of 1.2 times article's width.
    paper = r"\documentclass{article}\usepackage{booktabs}\newcommand{\resizebox}[3]{#3}"
    paper += rf"\setlength{{\textwidth}}{{414pt}}\begin{{document}}{source}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, input=b"", check=True)
    assert (b"Overfull" in done.stdout, b"Float too large" in done.stdout) == (False, False)


def test_a_result_of_easyedit_has_a_row_and_one_record_has_no_interval(cli, tmp_path):
    case = {"pre": {"rewrite_acc": [0.25]}, "post": {"rewrite_acc": [0.75]}}
    (tmp_path / "theirs.json").write_text(json.dumps([case]))
    files = "--out", tmp_path / "r.html", "--export", tmp_path
    assert cli("report", tmp_path / "theirs.json", *files).status == 0
    rows = read_csv(tmp_path / "paper-scores.csv")
    assert [(r["reliability acc"], r["reliability acc low"]) for r in rows] == [
        ("25.0", ""),
        ("75.0", ""),
    ]
    assert "is not an answer that the model would give" in (tmp_path / "r.html").read_text("utf-8")
    assert "75.00 [" not in cli("score", tmp_path / "theirs.json").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["runs", "--measures", "acc,sucess"], "Did you mean 'success'"),
        (["nowhere"], "nowhere"),
        (["."], "holds neither"),
        (["runs", "--out", "runs/z_first/results.json"], "must name an .html file"),
    ],
)
def test_bad_input_is_refused(cli, runs, words, message):
    done = cli("report", *words)
    assert done.status == 2
    assert message in done.err
