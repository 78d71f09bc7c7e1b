import numpy as np

from ztpdist.study.metrics import Metric


@Metric.built_in()
def hellinger(rates: np.ndarray, true_rates: np.ndarray) -> float:
    """Squared Hellinger distance between the fitted and the true Poisson law, as a mean over
    entries. Unlike the relative error, it weighs small rates as much as the data can."""
    return -np.expm1(-np.square(np.sqrt(rates.clip(min=0)) - np.sqrt(true_rates)) / 2).mean()
