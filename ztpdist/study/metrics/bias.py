import numpy as np

from ztpdist.study.metrics import Metric


@Metric.built_in()
def bias(rates: np.ndarray, true_rates: np.ndarray) -> float:
    """Sum of the fitted rates over that of the true ones, less 1."""
    return rates.sum() / true_rates.sum() - 1
