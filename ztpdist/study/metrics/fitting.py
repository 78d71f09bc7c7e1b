"""What a fit says of itself."""

from ztpdist.estimators.own import OwnFit
from ztpdist.results.estimate import Estimate
from ztpdist.study.metrics import Metric


@Metric.built_in(standard=True)
def objective(fit: Estimate) -> float | None:
    """Negative log-likelihood of the entries used, or nuclear norm, at the estimate."""
    return getattr(fit, "objective", None)


@Metric.built_in(standard=True)
def true_objective(fit: Estimate) -> float | None:
    """Negative log-likelihood of the entries used, at the true M."""
    return getattr(fit, "reference_objective", None)


@Metric.built_in(standard=True)
def least_rate(rate_range: tuple[float, float]) -> float:
    """Least fitted rate."""
    return rate_range[0]


@Metric.built_in(standard=True)
def greatest_rate(rate_range: tuple[float, float]) -> float:
    """Greatest fitted rate."""
    return rate_range[1]


@Metric.built_in(standard=True)
def iterations(fit: Estimate) -> int | None:
    """Solver iterations."""
    return (fit.iterations or None) if isinstance(fit, OwnFit) else fit.iterations


@Metric.built_in(standard=True)
def cells_used(fit: Estimate) -> int:
    """Entries that the method used."""
    return fit.cells_used


@Metric.built_in(standard=True)
def empty_slices(fit: Estimate) -> int | None:
    """Slices with no usable entry, which were given the mean of the others."""
    slices = getattr(fit, "empty_slices", None)
    return sum(map(len, slices)) if isinstance(slices, tuple) else None


@Metric.built_in(standard=True)
def fitted_rank(fit: Estimate) -> int | None:
    """Rank of the estimate."""
    return (fit.rank or None) if isinstance(fit, OwnFit) else fit.rank


@Metric.built_in(standard=True)
def false_share(fit: Estimate, told_mask: bool) -> float | None:
    """Estimated share of entries that were lost; 0 where a fit found none."""
    try:
        return None if told_mask else getattr(fit, "false_share", None)
    except ValueError:  # It would take the counts, and they were too many to keep.
        return None
