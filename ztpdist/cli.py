"""The command line: arguments only. Each command imports what it needs, so --help is instant."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence

from ztpdist import __version__

_EXAMPLES = """examples:
  ztpdist run study.yaml --cores 8
  ztpdist status study.yaml
"""


def _run(args: argparse.Namespace) -> None:
    from ztpdist.pipeline import run_pipeline
    from ztpdist.study.cells import Study

    run_pipeline(Study.load(args.study), args.cores, args.dry_run)


def _status(args: argparse.Namespace) -> None:
    from ztpdist.study.cells import Study
    from ztpdist.study.progress import describe_status

    print(describe_status(Study.load(args.study)))


def _report(args: argparse.Namespace) -> None:
    from ztpdist.pipeline import report_so_far
    from ztpdist.study.cells import Study

    print(f"The report is {report_so_far(Study.load(args.study))}")


def _parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="ztpdist",
        description="Low-rank Poisson rates from counts whose zeros cannot be trusted.",
        epilog=_EXAMPLES,
        formatter_class=plain,
    )
    parser.add_argument("--version", action="version", version=f"ztpdist {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(action: Callable[[argparse.Namespace], None], text: str) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        own = [line for line in _EXAMPLES.splitlines() if line.startswith(f"  ztpdist {name} ")]
        epilog = "\n".join(["examples:", *own]) if own else None
        sub = commands.add_parser(
            name, help=text, description=text, epilog=epilog, formatter_class=plain
        )
        sub.set_defaults(action=action)
        return sub

    run = command(_run, "run or resume a study")
    status = command(_status, "count a study's done, failed and pending cells")
    report = command(_report, "gather and report what a study has finished so far")
    for sub in (run, status, report):
        sub.add_argument("study", metavar="STUDY.yaml")
    run.add_argument("-c", "--cores", type=int, help="local workers (default: all cores)")
    run.add_argument("-n", "--dry-run", action="store_true", help="only estimate the cost")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.action(args)
    except (ValueError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
