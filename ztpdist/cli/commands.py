"""The command line: arguments only. Each command imports what it needs, so --help is instant."""

from __future__ import annotations

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ztpdist import __version__
from ztpdist.cli import study_commands
from ztpdist.data.files.options import OPTIONS

_EXAMPLES = (
    """examples:
  ztpdist inspect surveys.csv --modes plot,species,year
  ztpdist fit surveys.csv --modes plot,species,year --out out      # a row for each event
  ztpdist fit cases.csv --modes disease,state,date:month --count cases --out out
  ztpdist fit counters.csv --modes date --wide counter --out out   # a column for each counter
  ztpdist fit tensor.tns --rank 5 --method ztp --out out
  ztpdist predict out --cell 2,DM,1990
  ztpdist predict out --cells wanted.csv
"""
    + study_commands.EXAMPLES
)


def _read(args: argparse.Namespace) -> Any:
    from ztpdist.data.files.reading import read_counts

    given = {name: getattr(args, name) for name in OPTIONS}
    for name, values in given.items():
        if values and name != "where":  # A list may come in parts; otherwise the last one counts.
            given[name] = ",".join(values) if OPTIONS[name].default == () else values[-1]
    return read_counts(args.file, **given)


def _inspect(args: argparse.Namespace) -> None:
    from ztpdist.data.files.reading import describe

    print(describe(_read(args)))


def _fit(args: argparse.Namespace) -> None:
    from ztpdist.checks import check_whole
    from ztpdist.data.files.reading import describe
    from ztpdist.estimators.shortcuts import fit
    from ztpdist.report.fit_folder import check_folder, save_fit
    from ztpdist.report.verdict import judge

    check_folder(args.out, args.overwrite)
    top, counts = check_whole("--top", args.top, 1), _read(args)
    print(describe(counts), end="\n\n", flush=True)
    options = {"seed": args.seed, "threads": args.cores, "false_share": args.false_share}
    options["infer_structural"] = not args.no_structural
    result = fit(counts, args.rank, args.method.lower(), progress=True, **options)
    save_fit(result, args.out, args.overwrite, top, title=Path(args.file).name)
    verdict = judge(result)
    print(verdict.headline, *verdict.details, sep="\n")
    print(*(f"Doubt: {text}" for passed, text in verdict.checks if not passed), sep="\n")
    print(f"The report is {args.out / 'report.html'}")


def _predict(args: argparse.Namespace) -> None:
    from ztpdist.data.files.reading import read_cells
    from ztpdist.data.files.writing import spreadsheet_text
    from ztpdist.estimators.results.store import load_fit

    result = load_fit(args.folder)
    cells = read_cells(result, args.cells, args.cell, args.date_order)
    sys.stdout.write(spreadsheet_text(result.describe_cells(cells, level=args.level)))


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

    fit = command(_fit, "fit a file's counts, and report which zeros look false")
    inspect = command(_inspect, "show how a file is read")
    for sub in (fit, inspect):
        sub.add_argument("file", metavar="FILE")
        for name, option in OPTIONS.items():
            about = option.metadata["about"].replace("%", "%%")
            sub.add_argument(f"--{name.replace('_', '-')}", action="append", help=about)
    fit.add_argument(
        "--out",
        metavar="DIR",
        type=lambda text: Path(text).expanduser(),
        required=True,
        help="the folder for the results",
    )
    fit.add_argument("--overwrite", action="store_true", help="replace an earlier fit there")
    fit.add_argument("--rank", type=int, help="the number of components (default: chosen)")
    fit.add_argument(
        "--method", default="auto", help="auto (default), poisson, ztp, zip, zinb, ..."
    )
    fit.add_argument("--false-share", type=float, help="the share of cells lost, if it is known")
    fit.add_argument("--top", type=int, default=1000, help="suspect zeros to list (default: 1000)")
    fit.add_argument(
        "--no-structural", action="store_true", help="treat long runs of zeros as outages"
    )
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--cores", type=int, help="default: all")

    predict = command(_predict, "print a saved fit's expected counts at chosen cells, as CSV")
    predict.add_argument("folder", metavar="DIR")
    which = predict.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "--cell", action="append", metavar="A,B,C", help="a label for each mode; repeatable"
    )
    which.add_argument("--cells", metavar="FILE", help="a table with a column for each mode")
    predict.add_argument("--level", type=float, default=0.9, help="of the intervals (default: 0.9)")
    predict.add_argument("--date-order", help=OPTIONS["date_order"].metadata["about"])

    study_commands.add(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # Any label prints, in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args.action(args)
    except (ValueError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
