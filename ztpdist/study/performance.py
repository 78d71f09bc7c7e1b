"""The performance of an estimate over a study's fits, with Monte Carlo errors.

For n estimates with errors e = estimate - true, Morris, White and Crowther (2019) define

    bias          mean(e)                        MCSE  sd(e) / sqrt(n)
    empirical_se  sd(e)                                sd(e) / sqrt(2 (n - 1))
    mse           mean(e^2)                            sd(e^2) / sqrt(n)
    coverage      c = mean(low <= true <= high)        sqrt(c (1 - c) / n)

The RMSE is the root of the MSE, and by the delta method its error is the MSE's over twice the RMSE.
These take the fits as independent, but the replicates of one draw share their counts. So each error
is multiplied by the root of its design effect: the variance of the mean as the draws' sums give it,
over that for independent fits. With one replicate or one draw that is 1.
"""

import warnings

import numpy as np
import xarray as xr

from ztpdist.checks import check_choice

type Values = str | float | xr.DataArray

_DESCRIPTIONS = {
    "bias": "Mean of the estimate less the true value",
    "empirical_se": "Standard deviation of the estimate about the true value",
    "rmse": "Root of the mean squared error",
    "coverage": "Share of the intervals that hold the true value",
}


def summarise(
    results: xr.Dataset,
    estimate: Values,
    true: Values,
    low: Values | None = None,
    high: Values | None = None,
) -> xr.Dataset:
    """Bias, empirical standard error, RMSE and coverage over a study's draws and replicates.

    Args:
        results: An experiment's dataset, or any other with a dimension `draw` or `replicate`.
        estimate: The name of one of its variables. This and the rest may also be a number, or a
            DataArray that broadcasts against the results.
        true: The true value. It may differ between settings, and between draws.
        low: The lower end of the estimate's interval, if it has one.
        high: The upper end.

    Returns:
        A dataset over the settings with `bias`, `empirical_se`, `rmse` and `coverage`, each with
        its Monte Carlo standard error beside it, such as `bias_mcse`. Fits with no value are left
        out, and `fits` counts the others. Without intervals, `coverage` is NaN.

    Example:
        >>> results = xr.Dataset({"share": ("draw", [0.1, 0.2, 0.3, 0.6])})
        >>> round(summarise(results, "share", true=0.25).bias.item(), 2)
        0.05
    """
    if (low is None) != (high is None):
        raise ValueError("Give both low and high, or neither.")
    over = [name for name in ("draw", "replicate") if name in results.dims]
    if not over:
        raise ValueError("The results have no dimension draw or replicate to summarise over.")

    def values(given: Values | None) -> xr.DataArray:
        if isinstance(given, str):
            return results[check_choice("variable", given, [*map(str, results.variables)])]
        return given if isinstance(given, xr.DataArray) else xr.DataArray(np.array(given, float))

    arrays = [values(given).compute() for given in (estimate, true, low, high)]
    repeats = xr.DataArray(np.zeros([results.sizes[name] for name in over]), dims=over)
    with xr.set_options(arithmetic_join="exact"):
        estimates, truth, lows, highs = arrays
        errors = (estimates - truth + repeats).transpose(..., *over)
        inside = ((lows <= truth) & (truth <= highs)).where((lows + highs + errors).notnull())
    errors, inside = (array.transpose(..., *over) for array in xr.broadcast(errors, inside))
    settings = errors.isel(dict.fromkeys(over, 0), drop=True)
    units = draws if (draws := results.sizes.get("draw", 1)) > 1 else repeats.size
    shape = (*settings.shape, units, -1)
    found = _measures(errors.to_numpy().reshape(shape), inside.to_numpy().reshape(shape))
    descriptions = _DESCRIPTIONS | {"fits": "Fits that have an estimate"}
    descriptions |= {
        f"{name}_mcse": f"Monte Carlo standard error of {name}" for name in _DESCRIPTIONS
    }
    variables = {n: (settings.dims, v, {"description": descriptions[n]}) for n, v in found.items()}
    return xr.Dataset(variables, settings.coords)


def _measures(errors: np.ndarray, inside: np.ndarray) -> dict[str, np.ndarray]:
    """The last two axes are the independent units, and the fits within each."""
    fits = (-2, -1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Too few give NaN.
        count, intervals = (np.sum(~np.isnan(values), fits) for values in (errors, inside))
        bias, spread = np.nanmean(errors, fits), np.nanstd(errors, fits, ddof=1)
        rmse, coverage = np.sqrt(np.nanmean(errors**2, fits)), np.nanmean(inside, fits)
        deviations = (errors - bias[..., None, None]) ** 2
        mse_error = np.nanstd(errors**2, fits, ddof=1) / np.sqrt(count) * _inflation(errors**2)
        return {
            "bias": bias,
            "bias_mcse": spread / np.sqrt(count) * _inflation(errors),
            "empirical_se": spread,
            "empirical_se_mcse": spread / np.sqrt(2 * (count - 1)) * _inflation(deviations),
            "rmse": rmse,
            "rmse_mcse": np.where(rmse > 0, mse_error / (2 * rmse), mse_error),
            "coverage": coverage,
            "coverage_mcse": np.sqrt(coverage * (1 - coverage) / intervals) * _inflation(inside),
            "fits": count,
        }


def _inflation(values: np.ndarray) -> np.ndarray:
    """The root of the design effect of their mean."""
    present = ~np.isnan(values)
    count, units = present.sum((-2, -1)), present.any(-1).sum(-1)
    centred = values - np.nanmean(values, (-2, -1), keepdims=True)
    clustered = np.sum(np.nansum(centred, -1) ** 2, -1) * units / (units - 1)
    independent = np.nansum(centred**2, (-2, -1)) * count / (count - 1)
    return np.sqrt(np.where(independent > 0, clustered / independent, 1))
