"""The commands for studies. Each imports what it needs, so --help is instant."""

from __future__ import annotations

import argparse
from collections.abc import Callable

EXAMPLES = """\
  ztpdist run study.yaml --cores 8
  ztpdist status study.yaml
"""


def _run(args: argparse.Namespace) -> None:
    from ztpdist.study.cells import Study
    from ztpdist.study.pipeline import run_pipeline

    run_pipeline(Study.load(args.study), args.cores, args.dry_run)


def _status(args: argparse.Namespace) -> None:
    from ztpdist.study.cells import Study
    from ztpdist.study.progress import describe_status

    print(describe_status(Study.load(args.study)))


def _report(args: argparse.Namespace) -> None:
    from ztpdist.report.study.so_far import report_so_far
    from ztpdist.study.cells import Study

    print(*report_so_far(Study.load(args.study)), sep="\n")


def add(command: Callable[..., argparse.ArgumentParser]) -> None:
    """`command` makes the parser of an action, from that action and its help."""
    run = command(_run, "run or resume a study")
    status = command(_status, "count a study's done, failed and pending cells")
    report = command(_report, "gather and report what a study has finished so far")
    for sub in (run, status, report):
        sub.add_argument("study", metavar="STUDY.yaml")
    run.add_argument("-c", "--cores", type=int, help="local workers (default: all cores)")
    run.add_argument("-n", "--dry-run", action="store_true", help="only estimate the cost")
