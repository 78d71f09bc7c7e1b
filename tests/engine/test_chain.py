"""The hidden chain's passes, against dense matrices of its transitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztpdist.engine.kernel import chain


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 6))
def test_the_chain_agrees_with_dense_forward_and_backward_passes(seed, regimes, size):
    rng, steps = np.random.default_rng(seed), 7
    likelihood, opportunity = rng.random((2, regimes, 1, steps, size), np.float32)
    leaving = rng.random((regimes, 1, steps), np.float32)
    leaving[0] = 1
    entry, (move, jump) = rng.uniform(0, 0.2, (1, regimes)), rng.uniform(0, 0.3, 2)
    landing, values = rng.dirichlet(np.ones(size)), rng.normal(size=size)
    found = (
        np.empty((regimes, 1, steps), np.float32),
        np.empty((1, steps)),
        np.zeros((2, 1, regimes)),
    )
    walk, levels = np.array([[move, jump]]), np.array([[landing, values]])
    chain.smooth(likelihood, opportunity, leaving, entry, walk, levels, *found)

    same = np.eye(size)
    beside = sum(same[(np.arange(size) + step).clip(0, size - 1)] for step in (-1, 1)) / 2
    walked, jumped = (1 - move) * same + move * beside, (1 - jump) * same + jump * landing
    entering = entry[0, :, None, None] * opportunity[:, 0]
    entering[0] = 1 - entering[1:].sum(axis=0)

    def transitions(t):
        left = leaving[:, 0, t - 1].astype(float)
        stays = np.kron(np.diag(1 - left), walked)
        enters = np.einsum("k,gh,lh->kglh", left, walked @ jumped, entering[:, t])
        return stays + enters.reshape(stays.shape)

    seen = likelihood[:, 0].swapaxes(0, 1).reshape(steps, -1)
    forward, backward = [(landing * entering[:, 0]).ravel() * seen[0]], [np.ones(regimes * size)]
    for t in range(1, steps):
        forward.append(forward[-1] @ transitions(t) * seen[t])
        backward.insert(0, transitions(steps - t) @ (seen[-t] * backward[0]))
    both = np.multiply(forward, backward).reshape(steps, regimes, size)
    both /= both.sum(axis=(1, 2), keepdims=True)
    assert pytest.approx(both.sum(axis=2), abs=1e-5) == found[0][:, 0].T
    assert found[1][0] == pytest.approx(both.sum(axis=1) @ values, abs=1e-5)
