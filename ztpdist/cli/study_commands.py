"""The commands for studies. Each imports what it needs, so --help is instant."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ztpdist.study.config.study import Study

EXAMPLES = """\
  ztpdist run study.yaml --cores 8
  ztpdist run results/replay.yaml --output again
  ztpdist status study.yaml
  ztpdist report results
  ztpdist merge laptop/results cluster/results --out joined
"""


def _study(args: argparse.Namespace) -> Study:
    """For every command but `run`, which alone may import the user's functions."""
    from ztpdist.study.store.replay import described_study, stored_study

    if os.path.isdir(args.study):
        return stored_study(args.study)
    return described_study(args.study, _overrides(args))


def _overrides(args: argparse.Namespace) -> dict[str, str]:
    return {"output": args.output} if args.output else {}


def _run(args: argparse.Namespace) -> None:
    from ztpdist.study.pipeline import run_pipeline
    from ztpdist.study.store.replay import runnable_study

    study = runnable_study(args.study, overrides=_overrides(args))
    run_pipeline(study, args.cores, args.dry_run)


def _status(args: argparse.Namespace) -> None:
    from ztpdist.study.run.progress import describe_status

    print(describe_status(_study(args)))


def _report(args: argparse.Namespace) -> None:
    from ztpdist.report.study.so_far import report_so_far

    print(*report_so_far(_study(args)), sep="\n")


def _merge(args: argparse.Namespace) -> None:
    from ztpdist.report.study.so_far import report_so_far
    from ztpdist.study.run.progress import Progress
    from ztpdist.study.store.merge import merge

    study = merge(args.folders, args.out, args.tolerance)
    print(f"{Progress.read(study).tally()}.", *report_so_far(study), sep="\n")


def add(command: Callable[..., argparse.ArgumentParser]) -> None:
    """`command` makes the parser of an action, from that action and its help."""
    run = command(_run, "run or resume a study")
    status = command(_status, "count a study's done, failed and pending cells")
    report = command(_report, "gather and report what a study has finished so far")
    for sub in (run, status, report):
        about = "a study file" + ", or its output folder" * (sub is not run)
        sub.add_argument("study", metavar="STUDY.yaml", help=about)
        sub.add_argument("--output", metavar="DIR", help="in place of the file's output folder")
    run.add_argument("-c", "--cores", type=int, help="local workers (default: all cores)")
    run.add_argument("-n", "--dry-run", action="store_true", help="only estimate the cost")

    merge = command(_merge, "join studies' output folders, and refuse cells that disagree")
    merge.add_argument("folders", metavar="DIR", nargs="+")
    merge.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    merge.add_argument(
        "--tolerance",
        type=float,
        default=1e-9,
        help="the relative difference allowed between a cell's scores (default: 1e-9)",
    )
