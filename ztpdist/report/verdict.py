"""A fit in plain words: how many zeros look false, and how far to trust that."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.data.labels import Labels
from ztpdist.results.fit import Fit

_TELLING_ZERO_CHANCE = 0.25
_TELLING_CELLS = 30
_STABLE, _UNSTABLE = 0.85, 0.6


class Verdict(NamedTuple):
    headline: str
    details: list[str]
    checks: list[tuple[bool, str]]

    @property
    def trust(self) -> str:
        doubts = sum(not passed for passed, _ in self.checks)
        if not doubts:
            return "The model passed every check."
        return f"Read it with care: {doubts} of the {len(self.checks)} checks raised a doubt."


def judge(fit: Fit) -> Verdict:
    counts = fit.counts
    checks = [
        (
            fit.converged,
            "The solver converged."
            if fit.converged
            else f"The solver stopped early: {fit.status}.",
        )
    ]
    if counts is None:
        return Verdict("The counts were not kept, so their zeros cannot be judged.", [], checks)

    impossible = 0
    if fit.structural is not None:
        found = counts.locate(fit.structural.coords)
        impossible = int(np.where(found < 0, counts.rest_is_zero, counts.values[found] == 0).sum())
    share, possible = fit.false_share, counts.size - counts.unknown - impossible
    false = min(_round(share * possible), counts.zeros - impossible)
    details = []
    if not counts.zeros:
        headline = "There are no zeros in these counts, so none is false."
    elif share > 1e-4:
        headline = f"About {false:,} of the {counts.zeros:,} zeros look false."
        details.append(f"That is a loss of {share:.1%} of the cells. {_losses(fit)}")
    elif fit.share_estimated:
        headline = f"There is no clear sign that any of the {counts.zeros:,} zeros is false."
    else:
        headline = f"This fit was told to take all {counts.zeros:,} zeros as true."
    if fit.time:
        headline, details = _along_time(fit, headline)
    checks += _checks(fit) + (_checks_of_time(fit) if fit.time else [])
    if impossible and fit.time:
        checks.append(
            (
                True,
                f"{impossible:,} zeros are taken as true: they are closures, or their series "
                "never has a count.",
            )
        )
    elif impossible:
        checks.append(
            (
                False,
                f"{impossible:,} zeros fill whole runs, along one "
                "mode, that chance does not explain. "
                "They are taken as impossible, with a rate of 0, but an outage looks the same. "
                "If they are outages, give --no-structural.",
            )
        )
    return Verdict(headline, details, checks)


def describe_outage(outages: pd.DataFrame, row: int) -> str:
    """Where and when, and how much."""
    *where, start, end = (
        (name, None if column.isna().iloc[row] else Labels.text(column.to_numpy())[row])
        for name, column in outages.iloc[: row + 1, :-6].items()
    )
    place = ", ".join(
        text if re.search(r"[^\W\d]", text) else f"{name} {text}" for name, text in where if text
    )
    when = f"at {start[1]}" if start[1] == end[1] else f"from {start[1]} to {end[1]}"
    return f"{place or 'All series'}, {when}: about {_round(outages.lost.iloc[row], 3):,} lost."


def _along_time(fit: Fit, otherwise: str) -> tuple[str, list[str]]:
    imputation, outages, overall = fit.imputation, fit.outages(), fit.totals().iloc[0]
    unknown = np.isnan(imputation.counts)
    lost, filled = imputation.added[~unknown].sum(), imputation.added[unknown].sum()
    headline, details = otherwise, []
    if fit.losses:
        headline = f"About {_round(lost, 3):,} counts, {lost / overall.total:.1%} of the total, "
        headline += "were lost and recorded as zeros."
        details.append(f"They were lost in {' and in '.join(fit.losses)}.")
    if len(outages):
        which = f"The largest of {len(outages):,} outages" if len(outages) > 1 else "The outage"
        details[0] += f" {which}: {describe_outage(outages, 0)}"
    if filled >= 1:
        details.append(
            f"{unknown.sum():,} cells are not in the data, and about "
            f"{_round(filled, 3):,} counts are filled in for them."
        )
    details.append(
        f"The corrected total is {overall.total:,.0f} (90% interval {overall.low:,.0f} to "
        f"{overall.high:,.0f}), where {overall.observed:,} were counted."
        + f" It {overall.note.replace(';', ', and')}."
        * bool(overall.note)
    )
    return headline, details


def _checks_of_time(fit: Fit) -> list[tuple[bool, str]]:
    doubts = []
    if opened := int(fit.outages().open.sum()):
        doubts.append(
            f"{opened:,} of the outages touch an end of the record. They are filled, though the "
            "series may not yet have begun, or may have ended."
        )
    return [(False, text) for text in doubts]


def _losses(fit: Fit) -> str:
    suspects = fit.cells_to_inspect(100_000)
    suspects = suspects.take(suspects.suspect)
    expected = fit.expected(suspects)
    lost = fit.chance_lost(suspects)
    hiding = lost @ (1 - fit.chance_of_zero(expected))
    return (
        f"{'About' if fit.exact else 'At least'} {_round(hiding):,} of them hide a positive count, "
        f"and together they hide {'about' if fit.exact else 'at least'} "
        f"{_round(lost @ expected):,}."
    )


def _checks(fit: Fit) -> list[tuple[bool, str]]:
    counts = fit.counts
    assert counts is not None
    positive = counts.take(counts.values > 0)
    chance = fit.chance_of_zero(fit.expected(positive))
    telling = int((chance < _TELLING_ZERO_CHANCE).sum())
    text = f"{telling:,} counted cells have rates at which a true zero would be unusual"
    if telling >= _TELLING_CELLS:
        checks = [(True, f"{text}, which is what tells false zeros from true ones.")]
    else:
        checks = [
            (
                False,
                f"No more than {text}. False zeros cannot be told from true ones here, "
                "so any share of them rests on the model's form.",
            )
        ]
    if not fit.threshold:
        hidden = (
            np.nansum(fit.imputation.lost * fit.imputation.expected)
            if fit.time
            else fit.total * fit.false_share
        )
        ratio = (fit.total - hidden) / counts.total
        checks.append(
            (
                0.9 < ratio < 1.1,
                f"After its losses, the model expects {ratio:.0%} of the total that was counted.",
            )
        )
    else:
        checks.append(
            (
                False,
                f"The method {fit.method} never looks at the zeros, so its "
                "rates there are unchecked. The default method does.",
            )
        )
    if fit.stability is not None and fit.rank > 1:
        advice = (
            "the same components."
            if fit.stability >= _STABLE
            else "partly different components, so trust the rates more than any one component."
        )
        if fit.stability < _UNSTABLE:
            advice = "different components, so do not read meaning into any one of them."
        checks.append(
            (
                fit.stability >= _STABLE,
                f"Fresh starts match this fit at {fit.stability:.2f} out of 1: they found {advice}",
            )
        )
    if unfounded := fit.unfounded():
        checks.append((False, unfounded))
    if not fit.exact:
        checks.append(
            (
                False,
                "The zeros were too many to visit one by one, so the "
                "share of false ones may be understated.",
            )
        )
    return checks


def _round(number: float, digits: int = 2) -> int:
    return round(float(f"{number:.{digits}g}"))
