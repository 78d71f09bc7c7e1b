import os
import shutil
import subprocess
import sys

import numba
import pytest
from support import ROOT

from ztpdist.engine.kernel.cache_folder import cache_folder

COUNT_COMPILATIONS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from ztpdist.engine.kernel import compiling, tally

print(flush=True)
sys.stdin.read()
with ThreadPoolExecutor(2) as pool:
    kernels = set(pool.map(lambda _: compiling.compiled(tally._tally, *tally._TYPES), range(2)))
print(sum(len(kernel.stats.cache_misses) for kernel in kernels))
"""


def test_with_a_read_only_install_and_home_one_of_many_compiles(tmp_path):
    shutil.copytree(ROOT / "ztpdist", tmp_path / "ztpdist", ignore=lambda *_: ["__pycache__"])
    # Files in the folders' places, since root could write whatever their modes.
    for blocked in ("ztpdist/engine/kernel/__pycache__", "home"):
        (tmp_path / blocked).touch()
    environment = {"HOME": tmp_path / "home", "TMPDIR": tmp_path, "PYTHONPATH": tmp_path}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def compilations(count):
        command = [sys.executable, "-P", "-c", COUNT_COMPILATIONS]
        processes = [subprocess.Popen(command, env=environment, **pipes) for _ in range(count)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        return sum(int(process.stdout.read()) for process in processes)

    assert compilations(3) == 1
    (saved,) = tmp_path.rglob("*.nbc")
    saved.write_bytes(saved.read_bytes()[:100])
    assert compilations(2) >= 1
    assert compilations(1) == 0


@pytest.mark.parametrize("fault", ["open", "open above", "link", "another's"])
def test_a_folder_that_another_account_could_write_to_is_not_used(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    folder = cache_folder()
    assert folder.parent == tmp_path
    if fault == "link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    elif fault != "another's":
        (folder if fault == "open" else tmp_path).chmod(0o770)
    elif os.getuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert cache_folder().parent != tmp_path
