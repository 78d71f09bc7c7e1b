"""The Python that runs a study's steps."""

import os
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ztpdist.model.samplings import seed_for

if TYPE_CHECKING:
    from snakemake.workflow import Workflow

# -P keeps the working folder off the path, where a stray numpy.py would pass for the real one.
THIS_PYTHON = [sys.executable, "-P", "-m"]


def step_python(workflow: Workflow) -> list[str]:
    """Under `--sdm conda` it is the rule's own, which is lent this package and no other."""
    if not any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method):
        return THIS_PYTHON
    package = Path(__file__).resolve().parents[2]
    lent = Path(f".snakemake/ztpdist-{seed_for(str(package)) % 16**8:08x}").absolute()
    # Results record the version of the Snakemake that made them, which is not in that environment.
    (about := lent / "snakemake.dist-info").mkdir(parents=True, exist_ok=True)
    (about / "METADATA").write_text(f"Name: snakemake\nVersion: {version('snakemake')}\n")
    with suppress(FileExistsError):
        (lent / package.name).symlink_to(package)
    path = os.pathsep.join(filter(None, [str(lent), os.environ.get("PYTHONPATH")]))
    return ["env", f"PYTHONPATH={path}", "python", *THIS_PYTHON[1:]]
