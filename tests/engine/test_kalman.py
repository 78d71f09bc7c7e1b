"""The Kalman smoother, against the dense algebra of the same Gaussian process."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztpdist.engine.kernel import kalman

STEPS, SLOPES = 30, 3


def problem(seed):
    rng = np.random.default_rng(seed)
    noise = np.where(rng.random(STEPS) < 0.3, np.inf, rng.uniform(0.05, 1, STEPS))
    drift, apart = (
        rng.uniform(0.01, 1, kalman.DRIFTS),
        np.abs(np.subtract(*np.indices([STEPS] * 2))),
    )
    covariance = sum(v * np.exp(-apart / m) for v, m in zip(drift, kalman.MEMORIES, strict=True))
    return rng, noise, drift, covariance


def conditioned(covariance, noise):
    """What turns the seen values into the posterior mean, and the posterior covariance."""
    seen = np.isfinite(noise)
    gain = covariance[:, seen] @ np.linalg.inv((covariance + np.diag(noise))[seen][:, seen])
    return seen, gain, covariance - gain @ covariance[seen]


@given(st.integers(0, 999))
def test_the_smoother_gives_the_posterior_of_a_gaussian_process(seed):
    rng, noise, drift, covariance = problem(seed)
    z, prior = rng.normal(size=STEPS), rng.uniform(0.1, 2, SLOPES)
    x = rng.standard_normal((STEPS, SLOPES), np.float32)
    cells, slopes = np.empty((6, 1, STEPS)), np.empty((2, 1, SLOPES))
    given = (a[None] for a in (z, noise, x, prior, drift))
    kalman.regress()(*given, cells, np.zeros((2, 1, kalman.DRIFTS)), slopes)

    seen, gain, posterior = conditioned(covariance + x * prior @ x.T, noise)
    assert cells[kalman.FITTED, 0] == pytest.approx(gain @ z[seen], abs=1e-6)
    assert cells[kalman.VARIANCE, 0] == pytest.approx(np.diag(posterior), abs=1e-6)


def test_drawn_errors_have_the_posterior_covariance():
    rng, noise, drift, covariance = problem(0)
    normals = rng.standard_normal((kalman.DRIFTS + 1, STEPS, 40_000), np.float32)
    errors = np.empty(normals.shape[1:])
    kalman.draw_errors()(noise, drift, normals, errors)
    assert np.cov(errors) == pytest.approx(conditioned(covariance, noise)[2], abs=0.02)
