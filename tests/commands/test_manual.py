"""The manual's examples, run as they are written."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from disco_edit.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, kind):
    return re.search(f"```{kind}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)[1]


@pytest.mark.parametrize(
    "page", [f"docs/{name}.md" for name in ("chat", "context", "corrections", "memory", "weights")]
)
def test_a_script_prints_what_its_page_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block(page, "python"), {})
    assert capsys.readouterr().out == block(page, "text")


def test_the_example_of_a_sweep_and_its_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(block("docs/experiments.md", "yaml"))
    assert cli("sweep", "s.yaml").status == cli("report", "out/s").status == 0
    assert "alpha=0.5,clamps=none" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_has_the_flags_that_a_page_gives_it(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    for line in re.findall(r"^disco-edit (.+)", text, re.M):
        command, words = get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert {word.replace("_", "-") for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
        text = (page.parent / path if path else page).read_text("utf-8", "replace").lower()
        headings = (re.sub(r"[^\w -]", "", h) for h in re.findall("^#+ (.*)", text, re.M))
        assert anchor in ("", *(heading.replace(" ", "-") for heading in headings)), (path, anchor)


def test_the_example_of_an_own_rule_and_editor(cli, tmp_path, monkeypatch):
    (tmp_path / "lab.py").write_text(block("docs/own-methods.md", "python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    _, _, *words = shlex.split(block("docs/own-methods.md", "sh").replace("\\\n", ""))
    done = cli(*words, "--ds_size", 2)
    assert done.status == 0, done.err
    assert "portability" in done.out


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_each_benchmark_finds_what_it_imports(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    for node in ast.parse(script.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            module = __import__(node.module, fromlist=[alias.name for alias in node.names])
            assert all(hasattr(module, alias.name) for alias in node.names), node.module
