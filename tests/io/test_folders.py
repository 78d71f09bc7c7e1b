"""A folder is replaced whole or not at all, by one writer."""

import itertools
import os
import shutil
import signal
import sys

import pytest

import ztpdist
from ztpdist.io import folders
from ztpdist.io.folders import current, replacing_folder

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

OLD = {"a.csv": "old", "only_old.csv": "old", "model/chunk": "old"}
NEW = {"a.csv": "new", "only_new.csv": "new", "model/chunk": "new", "model/more": "new"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder, hidden=False):
    found = {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
    return {name: p.read_text() for name, p in found.items() if hidden or name[0] != "."}


def replace(folder, files):
    names = ["a.csv", "only_old.csv", "only_new.csv", "model"]
    with replacing_folder(folder, lambda: names) as draft:
        write(draft, files)


def killed_at(step, action):
    """Whether a copy of this process was killed, just before its `step`th use of the disk."""
    if not (child := os.fork()):
        steps = itertools.count()

        def kill(event, arguments):
            if event.startswith(("open", "os.", "ctypes.")) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        code = 1
        try:
            sys.addaudithook(kill)
            action()
            code = 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


@pytest.mark.parametrize("users", [{}, {"notes.txt": "mine"}, {"raw/counts.csv": "mine"}], ids=str)
def test_a_kill_at_any_point_leaves_one_whole_set_of_files(tmp_path, users):
    folder, seen = tmp_path / "fit", []
    for step in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, OLD | users)
        if not killed_at(step, lambda: replace(folder, NEW)):
            break
        visible, whole = read(folder), read(current(folder)) | users
        assert whole in (OLD | users, NEW | users)
        assert users.items() <= visible.items()
        assert not {"old", "new"} <= set(visible.values())
        if sys.platform == "linux" and "raw/counts.csv" not in users:
            assert visible == whole
        seen.append(whole["a.csv"])
        replace(folder, OLD)
        assert read(folder, hidden=True) == OLD | users
        assert os.listdir(tmp_path) == ["fit"]
    assert set(seen) == {"old", "new"}
    assert seen == sorted(seen, reverse=True)


def test_where_folders_cannot_be_swapped_the_files_are_moved_in(tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError

    monkeypatch.setattr(folders, "_exchange", refuse)
    write(folder := tmp_path / "fit", OLD | {"notes.txt": "mine"})
    replace(folder, NEW)
    assert read(folder, hidden=True) == NEW | {"notes.txt": "mine"}
    assert os.listdir(tmp_path) == ["fit"]


def test_an_error_changes_nothing(tmp_path):
    write(tmp_path, OLD)
    with pytest.raises(OSError, match="full"), replacing_folder(tmp_path, lambda: OLD) as draft:
        write(draft, NEW)
        raise OSError("The disk is full.")
    assert read(tmp_path, hidden=True) == OLD


def test_the_working_folder_and_a_folders_permissions_stay(tmp_path, monkeypatch):
    write(folder := tmp_path / "fit", OLD)
    folder.chmod(0o710)
    replace(folder, NEW)
    assert folder.stat().st_mode & 0o777 == 0o710
    monkeypatch.chdir(folder)
    replace(folder, OLD)
    assert "only_old.csv" in os.listdir()


def test_links_in_the_folder_are_replaced_and_not_followed(tmp_path):
    write(outside := tmp_path / "outside", OLD | {".replaced.json": "[]"})
    before = read(outside, hidden=True)
    (folder := tmp_path / "fit").mkdir()
    for name in ("model", ".ztpdist-draft", ".ztpdist-ready"):
        (folder / name).symlink_to(outside)
    for name in ("a.csv", ".ztpdist-lock"):
        (folder / name).symlink_to(outside / "a.csv")
    replace(folder, NEW)
    assert (read(folder, hidden=True), read(outside, hidden=True)) == (NEW, before)


def test_two_fits_into_one_new_folder_do_not_both_succeed(tmp_path, monkeypatch):
    counts = ztpdist.simulate((5, 4), rank=1, alpha=9).counts
    first, second = (ztpdist.fit(counts, 1, method) for method in ("poisson", "ztp"))
    with replacing_folder(tmp_path, list), pytest.raises(ValueError, match="Another ztpdist"):
        ztpdist.save_fit(second, tmp_path)

    def overtaken(self, top):  # After its first look at the folder, and before it writes.
        monkeypatch.undo()
        ztpdist.save_fit(first, tmp_path)
        return self.suspects(top)

    monkeypatch.setattr(ztpdist.Fit, "suspects", overtaken)
    with pytest.raises(ValueError, match="holds an earlier fit"):
        ztpdist.save_fit(second, tmp_path)
    assert ztpdist.load_fit(tmp_path).method == "poisson"


def test_a_fit_that_was_being_moved_in_opens_and_is_not_replaced_unasked(tmp_path, monkeypatch):
    counts = ztpdist.simulate((5, 4), rank=1, alpha=9).counts
    first, second = (ztpdist.fit(counts, 1, method) for method in ("poisson", "ztp"))
    write(tmp_path, {"raw/counts.csv": "mine"})
    ztpdist.save_fit(first, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(shutil, "copytree", None)
        ztpdist.save_fit(second, tmp_path, overwrite=True)
    assert ztpdist.load_fit(tmp_path).method == "ztp"
    with pytest.raises(ValueError, match="holds an earlier fit"):
        ztpdist.save_fit(first, tmp_path)
    assert (tmp_path / "weights.csv").exists()
