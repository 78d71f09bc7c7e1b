"""Runs each page's examples in order, in an empty folder."""

import doctest
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from support import ROOT

import ztpdist
from ztpdist.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^) ]+)\)", text)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor

    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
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


@pytest.mark.parametrize("name", ["fit", "complete_matrix", "read_counts", "summarise"])
def test_the_example_in_a_docstring_runs(name):
    (example,) = doctest.DocTestFinder().find(getattr(ztpdist, name))
    failed, tried = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert tried and not failed


def test_the_reference_is_what_the_docstrings_say():
    page = runpy.run_path(ROOT / "docs/make_api.py")["page"]()
    assert (ROOT / "docs/api.md").read_text() == page, "run python docs/make_api.py"
    assert all(
        f"# `{name}`" in page for name in set(ztpdist.__all__) - {"FitWarning", "Simulation"}
    )


def test_the_guides_new_distribution_is_one_file_and_inherits_the_tests(tmp_path):
    guide = (ROOT / "docs/developing.md").read_text()
    (tmp_path / "geometric.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    code = (
        "import pytest, ztpdist.model.families as folder;"
        f"folder.__path__.append({str(tmp_path)!r});"
        "raise SystemExit(pytest.main(['-v', '-k', 'geometric', '-p', 'no:cacheprovider',"
        "'tests/model/test_likelihoods.py', 'tests/estimators/test_right_answers.py']))"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    for test in ("quantiles_follow", "derivatives_match", "every_estimator"):
        assert re.search(rf"{test}\S*geometric\S* PASSED", result.stdout), test
