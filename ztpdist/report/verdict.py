"""A fit in plain words: what was corrected, what is undecided, and how far to trust that."""

from typing import NamedTuple

import numpy as np

from ztpdist.results.fit import Fit
from ztpdist.results.plain_imputation import barely_identified, highest_share
from ztpdist.results.timed import TimedFit
from ztpdist.results.timed_imputation import TimedImputation

_TELLING_ZERO_CHANCE = 0.25
_TELLING_CELLS = 30
_STABLE, _UNSTABLE = 0.85, 0.6
_MATERIAL = 0.005  # Of a series' total. Less than this is lost in rounding to a whole percent.
_LUMPY = (
    "rests on zeros that could also be real, as lumpy orders look the same. "
    "If they are real, give --false-share 0."
)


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


def judge(fit: Fit, extrapolate: bool = False) -> Verdict:
    """With `extrapolate`, the total covers the time out of service."""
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
    checks += _checks(fit)
    if isinstance(fit, TimedFit):
        filled = fit.imputation.extrapolated() if extrapolate else fit.imputation
        headline, *details = _account(filled)
        if fit.losses:
            details.append(f"Counts were lost in {' and in '.join(fit.losses)}.")
        checks += [_undecided(filled), *((False, text) for text in _resting_on_zeros(filled))]
    elif fit.share_estimated and share > 0.5:
        checks.append((False, f"Most of the total {_LUMPY}"))
    if impossible and fit.time:
        text = "zeros are taken as true: they are closures, or their series never has a count."
        checks.append((True, f"{impossible:,} {text}"))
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


def _account(filled: TimedImputation) -> list[str]:
    """What was recorded, filled, removed and left undecided."""
    whole = np.zeros(filled.counts.shape, np.int8)
    recorded, total, low, high = filled.sums(whole, 1)[:, 0]
    moves = filled.moves[filled.order[filled.found.events.undecided[filled.order]]]
    undecided = "No event is undecided."
    if len(moves):
        undecided = (
            f"{len(moves):,} {'events are' if len(moves) > 1 else 'event is'} undecided, with "
            f"{np.abs(moves).sum():,.0f} counts at stake. The interval holds both readings."
        )
    return [
        f"The total is {total:,.0f} (90% interval {low:,.0f} to {high:,.0f}).",
        f"{recorded:,.0f} were recorded, {filled.added.sum():,.0f} filled in, and "
        f"{recorded - filled.kept.sum():,.0f} removed as faulty.",
        undecided,
    ]


def _undecided(filled: TimedImputation) -> tuple[bool, str]:
    events, time = filled.found.events, filled.timeline.modes
    totals = (filled.kept + filled.added).sum(time)
    other = filled.reading(filled.chosen ^ events.undecided)
    moved = np.abs(other.kept + other.added - filled.kept - filled.added).sum(time)
    if series := np.count_nonzero(moved > np.maximum(_MATERIAL * totals, 1)):
        return False, (
            f"In {series:,} of the series, undecided events could move the total by over "
            f"{_MATERIAL:.1%}. Decide them in the report."
        )
    return True, f"No undecided event could move a series' total by over {_MATERIAL:.1%}."


def _resting_on_zeros(filled: TimedImputation) -> list[str]:
    """The zeros that a person has said are false are no longer in question."""
    time, stated = filled.timeline.modes, np.append(filled.found.events.stated, False)
    totals = (filled.kept + filled.added).sum(time)
    guessed = (filled.added * ((filled.counts == 0) & ~stated[filled.owners])).sum(time)
    if guessed.sum() > totals.sum() / 2:
        return [f"Most of the total {_LUMPY}"]
    series = np.count_nonzero(guessed > totals / 2)
    return [f"In {series:,} of the series, most of the total {_LUMPY}"] * bool(series)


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
        ratio = fit.total * (1 - fit.false_share) / counts.total
        if isinstance(fit, TimedFit):
            filled = fit.imputation
            sound = ~np.isnan(filled.counts) & (filled.owners < 0)
            expected = ((1 - filled.lost) * filled.expected)[sound].sum()
            ratio = expected / max(filled.kept[sound].sum(), 1)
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
    if not fit.time and barely_identified(fit.false_share, fit.share_bound):
        most = highest_share(fit.false_share, fit.share_bound)
        text = (
            f"As many as {most:.0%} of the cells may have been lost: the counts cannot rule it out."
        )
        checks.append((False, f"{text} The totals' intervals allow for that."))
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


def _round(number: float) -> int:
    return round(float(f"{number:.2g}"))
