"""The command line: arguments only. Each command imports what it needs, so --help is instant."""

import argparse
import io
import shlex
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ztpdist import __version__
from ztpdist.cli import study_commands
from ztpdist.io.options import OPTIONS

_EXAMPLES = (
    """examples:
  ztpdist inspect surveys.csv --modes plot,species,year
  ztpdist fit surveys.csv --modes plot,species,year --out out      # a row for each event
  ztpdist fit cases.csv --modes disease,state,date:month --count cases --out out
  ztpdist fit counters.csv --modes date --wide counter --out out   # a column for each counter
  ztpdist fit tensor.tns --rank 5 --method ztp --out out
  ztpdist fit counters.csv --modes date,hour --wide site --totals site,date:month --out out
  ztpdist fit counters.csv --modes date --wide site --change date:year --known known.csv --out out
  ztpdist check out last_month.csv --fail-on-new
  ztpdist predict out --cell 2,DM,1990
  ztpdist predict out --cells wanted.csv
"""
    + study_commands.EXAMPLES
)
_SOMETHING_NEW = 3  # An exit status. 1 is an error, and 2 a wrong command.


def _reading(args: argparse.Namespace) -> dict[str, Any]:
    """A list may come in parts. Otherwise the last one counts."""
    return {
        name: values
        if name == "where"
        else ",".join(values)
        if option.default == ()
        else values[-1]
        for name, option in OPTIONS.items()
        if (values := getattr(args, name))
    }


def _known(args: argparse.Namespace, reading: Mapping[str, Any] | None) -> Any:
    from ztpdist.io.known import KnownFile

    return args.known and KnownFile(args.known, (reading or {}).get("date_order"))


def _inspect(args: argparse.Namespace) -> None:
    from ztpdist.io.reading import describe, read_counts

    print(describe(read_counts(args.file, **_reading(args))))


def _again(argv: Sequence[str]) -> str:
    """The same command, with the decisions that the report saves."""
    earlier = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    earlier.add_argument("--known")
    earlier.add_argument("--overwrite", action="store_true")
    rest = earlier.parse_known_args(argv)[1]
    return shlex.join(["ztpdist", *rest, "--known", "known.csv", "--overwrite"])


def _fit(args: argparse.Namespace) -> None:
    from ztpdist.api import fit
    from ztpdist.checks import check_whole
    from ztpdist.data.groups import Grouping
    from ztpdist.data.labels import Labels
    from ztpdist.io.reading import describe, read_counts
    from ztpdist.report.fit_folder import check_change, check_folder, save_fit
    from ztpdist.report.verdict import judge

    check_folder(args.out, args.overwrite, (*args.file, args.known, args.covariates))
    top = check_whole("--top", args.top, 1)
    draws = None if args.bootstrap is None else check_whole("--bootstrap", args.bootstrap, 2)
    counts = read_counts(args.file, **_reading(args))
    labels = counts.labels or Labels.default(counts.shape)
    Grouping(labels, args.totals)  # These two fail before the wait.
    check_change(labels, args.change, args.base)
    print(describe(counts), end="\n\n", flush=True)
    given = {
        "false_share": args.false_share,
        "infer_structural": args.structural,
        "time": args.time,
        "holidays": args.holidays,
        "covariates": args.covariates,
    }
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"seed": args.seed, "threads": args.cores, "known": _known(args, counts.reading)}
    result = fit(counts, args.rank, args.method.lower(), progress=True, **options)
    asked = {name: getattr(args, name) for name in ("totals", "extrapolate", "change", "base")}
    asked |= {"source": args.file, "command": _again(args.argv)}
    if draws:
        asked["intervals"] = result.bootstrap(draws, seed=args.seed, threads=args.cores)
    save_fit(result, args.out, args.overwrite, top, Path(args.file[0]).name, **asked)
    verdict = judge(result, args.extrapolate)
    doubts = (f"Doubt: {text}" for passed, text in verdict.checks if not passed)
    print(verdict.headline, *verdict.details, *doubts, sep="\n")
    print(f"The report is {args.out / 'report.html'}")


def _check(args: argparse.Namespace) -> int:
    from ztpdist.data.cells import sums_by
    from ztpdist.io.reading import read_counts
    from ztpdist.io.writing import spreadsheet_text
    from ztpdist.report.fit_folder import ANSWERS, answers, for_people, totals_by, write_tables
    from ztpdist.results.store import load_fit, stored
    from ztpdist.results.timed_imputation import OUTAGE_COLUMNS

    for path in (args.out / name for name in ANSWERS if args.out):
        if path.exists():
            raise ValueError(f"{path} exists. Name another folder.")
    result = load_fit(args.folder)
    modes = {"modes": result.labels.modes} if result.labels else {}
    reading = (stored(args.folder).reading or modes) | _reading(args)
    counts = read_counts(args.file, **reading)
    checked = result.check(counts, known=_known(args, counts.reading), covariates=args.covariates)
    if args.out:
        by = totals_by(checked, args.totals)
        write_tables(args.out, answers(checked, by, args.file, counts.reading))
    events = checked.events()
    events["cells"] = sums_by(checked.owners, 1)[checked.order].astype(int)
    events["lost"] = (events.expected - events.recorded).where(events.probability > 0, 0)
    first = [*events.columns[: events.columns.get_loc("start")], *OUTAGE_COLUMNS]
    events = events[[*first, *events.columns.drop(first)]]
    sys.stdout.write(spreadsheet_text(for_people(events[events.new | (events.kind != "closed")])))
    return _SOMETHING_NEW if args.fail_on_new and events.new.any() else 0


def _predict(args: argparse.Namespace) -> None:
    from ztpdist.data.labels import Labels
    from ztpdist.io.reading import read_cells
    from ztpdist.io.writing import spreadsheet_text
    from ztpdist.results.store import load_fit

    result = load_fit(args.folder)
    labels = result.labels or Labels.default(result.shape)
    cells = read_cells(labels, args.cells, args.cell, args.date_order)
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

    def command(action: Callable[..., int | None], text: str) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        own = [line for line in _EXAMPLES.splitlines() if line.startswith(f"  ztpdist {name} ")]
        epilog = "\n".join(["examples:", *own]) if own else None
        sub = commands.add_parser(
            name, help=text, description=text, epilog=epilog, formatter_class=plain
        )
        sub.set_defaults(action=action)
        return sub

    def folder(text: str) -> Path:
        return Path(text).expanduser()

    fit = command(_fit, "find a file's outages and false zeros, fill them, and total the counts")
    check = command(_check, "print the events in newer counts, judged by a saved fit, as CSV")
    check.add_argument("folder", metavar="DIR")
    check.add_argument(
        "--out", type=folder, help="a folder for events, totals and completed counts"
    )
    check.add_argument(
        "--fail-on-new",
        action="store_true",
        help=f"exit with status {_SOMETHING_NEW} if an event is new since the fit",
    )
    inspect = command(_inspect, "show how a file is read")
    for sub in (fit, check, inspect):
        sub.add_argument("file", metavar="FILE", nargs="+", help="or several, or their folder")
        for name, option in OPTIONS.items():
            about = option.metadata["about"].replace("%", "%%")
            flag: dict[str, Any] = {"nargs": "?", "const": "true"} if name == "cumulative" else {}
            sub.add_argument(f"--{name.replace('_', '-')}", action="append", help=about, **flag)
    fit.add_argument(
        "--out",
        metavar="DIR",
        type=folder,
        required=True,
        help="the folder for the results",
    )
    for sub in (fit, check):
        sub.add_argument("--totals", metavar="BY", help="what to total by, such as site,date:month")
        sub.add_argument("--known", metavar="FILE", help="your decisions, as the report saves them")
        sub.add_argument("--covariates", metavar="FILE", help="what moves the counts, by time")
    fit.add_argument("--holidays", metavar="CODE", help="of a country or region, such as DE-NW")
    fit.add_argument(
        "--extrapolate", action="store_true", help="also estimate series while out of service"
    )
    fit.add_argument("--change", metavar="PERIOD", help="like-for-like change, such as date:year")
    fit.add_argument("--base", help="the period that the change is from (default: the one before)")
    fit.add_argument(
        "--time",
        type=lambda text: text.lower() not in ("none", "false") and text,
        help="the time modes from coarse to fine, or none (default: from dates and names)",
    )
    fit.add_argument("--overwrite", action="store_true", help="replace an earlier fit there")
    fit.add_argument("--rank", type=int, help="the number of components (default: chosen)")
    fit.add_argument(
        "--method", default="auto", help="auto (default), poisson, ztp, zip, zinb, ..."
    )
    fit.add_argument("--false-share", type=float, help="the share of cells lost, if it is known")
    fit.add_argument("--bootstrap", type=int, metavar="DRAWS", help="for intervals of the factors")
    fit.add_argument("--top", type=int, default=1000, help="suspect zeros to list (default: 1000)")
    fit.add_argument(
        "--no-structural",
        dest="structural",
        action="store_false",
        default=None,
        help="never take zeros as closures, or as impossible",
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
    argv = sys.argv[1:] if argv is None else argv
    args = _parser().parse_args(argv, argparse.Namespace(argv=argv))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # Any label prints, in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return args.action(args) or 0
    except (ValueError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
