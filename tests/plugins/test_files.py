"""An estimator that is an outside program, and versions that outlast a Python or a release."""

import json
import pickle
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from support import ROOT, StudyFolder

import ztpdist
from ztpdist.cli import main
from ztpdist.plugins import files, loader
from ztpdist.study.config import cells
from ztpdist.study.run.progress import Progress
from ztpdist.study.store.merge import merge
from ztpdist.study.store.replay import described_study, runnable_study

LAB = """
import subprocess
from pathlib import Path

def fit(counts):
    beside = float(Path(__file__).with_name("tables").joinpath("more.txt").read_text())
    return 0 * counts + beside + float(subprocess.check_output("./my program.sh"))
"""
ENTRY = {"use": "lab:fit", "files": ["my program.sh", "tables"]}


@pytest.fixture
def outside(here):
    Path("lab.py").write_text(LAB)
    Path("my program.sh").write_text("#!/bin/sh\necho 1\n")
    Path("my program.sh").chmod(0o755)
    Path("tables").mkdir()
    Path("tables/more.txt").write_text("10")
    experiments = {"a": {"size": 3, "fraction": 1}}
    return here.write(replicates=1, methods=[ENTRY, "constant"], experiments=experiments)


def rate(folder):
    return ztpdist.load_cell(folder, "a", estimator="lab:fit").rates().max()


def test_files_are_fingerprinted_replayed_and_merged(outside):
    outside.fit()
    assert rate("results") == 11
    for name, text, expected in (
        ("tables/more.txt", "20", 21),
        ("my program.sh", "#!/bin/sh\necho 2", 22),
    ):
        Path(name).write_text(text)
        assert Progress.read(described_study("study.yaml")).pending == 1
        outside.fit()
        assert (len(outside.fitted), rate("results")) == (1, expected)

    Path("my program.sh").unlink()
    merge(["results"], "joined", 0)
    shutil.copy("joined/replay.yaml", "joined/study.yaml")
    StudyFolder(outside.folder / "joined", "../again").fit()
    assert rate("again") == 22


def test_a_worker_runs_the_files_as_they_were_when_the_run_began(outside, monkeypatch):
    (group, _) = outside.fit().replicates
    sent = pickle.dumps(group.estimator.part.function)
    Path("my program.sh").write_text("#!/bin/sh\necho 5\n")
    monkeypatch.setattr(files, "_working_folders", {})
    assert pickle.loads(sent)(counts=0) == 11
    shutil.rmtree("results/replay")
    monkeypatch.setattr(files, "_working_folders", {})
    with pytest.raises(OSError, match="changed during the run"):
        pickle.loads(sent)(counts=0)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (ENTRY | {"files": "fit.R"}, "needs the file fit.R, which is not in"),
        (ENTRY | {"files": "../fit.R"}, "must lie within"),
        (ENTRY | {"files": "/fit.R"}, "must lie within"),
        (ENTRY | {"use": "ztp"}, "ztp is built in"),
    ],
)
def test_mistaken_files_stop_the_run(outside, capsys, entry, message):
    outside.write(methods=[entry], experiments={"a": {"size": 3, "fraction": 1}})
    assert main(["run", "study.yaml"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize("cluster", ["", "cluster: {memory: 2G}"], ids=["small", "on workers"])
def test_the_manuals_r_script_is_raced(here, monkeypatch, cluster):
    page = (ROOT / "docs/own-parts.md").read_text()
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        Path(name).write_text(text + cluster * name.endswith("yaml"))
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(here.folder / "scratch"))
    errors = ztpdist.run_study("with_r.yaml", cores=1)["race"].relative_error
    ours = errors.sel(estimator="rank_one").values  # The same model, by another solver.
    assert errors.sel(estimator="R").values == pytest.approx(ours, rel=1e-3)
    assert not list(Path("scratch").glob("ztpdist-*"))


@pytest.mark.parametrize("digests_differ", [False, True])
def test_a_released_study_is_not_refitted_however_its_code_is_now_digested(
    here, monkeypatch, digests_differ
):
    with tarfile.open(ROOT / "tests/released/format-2.tar.xz") as stores:
        stores.extractall(here.folder, filter="data")
    monkeypatch.setattr(cells, "NUMERICS", 2)
    if digests_differ:
        usual = loader.fingerprint
        monkeypatch.setattr(loader, "fingerprint", lambda *given: (usual(*given)[0][::-1], set()))
    released = json.loads(Path("results/replay/functions.json").read_text())["lab:censor"][3]

    def versions(file, load=runnable_study):
        return [known.version for known in load(file).loader.declarations.values()]

    for file in ("study.yaml", "results/replay.yaml"):
        assert versions(file) == versions(file, described_study) == [released]
    Path("lab.py").write_text("# A comment.\n" + Path("lab.py").read_text())
    here.fit()
    assert not [cell for cell in here.fitted if cell.group.sampling.version]
    assert versions("study.yaml") == [released]

    for module, file in (
        ("lab.py", "study.yaml"),
        ("results/replay/lab.py", "results/replay.yaml"),
    ):
        Path(module).write_text(Path(module).read_text().replace("max()", "mean()"))
        assert versions(file) != [released]
