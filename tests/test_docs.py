"""Runs each page's examples in order, in an empty folder."""

import re
import shlex

import pytest
from conftest import ROOT

from ztpdist.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target

    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "builtins"}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language != "sh" and (name := re.match(r"# (\S+\.(py|yaml))\n", code)):
            (tmp_path / name[1]).write_text(code)
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            for words in (shlex.split(line, comments=True) for line in code.splitlines()):
                if words[:1] == ["ztpdist"]:
                    assert main(words[1:]) == 0, words
