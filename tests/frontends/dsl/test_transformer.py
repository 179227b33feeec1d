"""A transformer's kernels on (batch, head, sequence, dim) halves, as a NumPy user writes them."""

import math

import numpy as np
import pytest

import gpukern as gk

SHAPE = (2, 3, 21, 16)
SLOW = [pytest.param(each, marks=pytest.mark.slow) for each in ("cypress", "tahiti", "gfx942")]
on_each_chip = pytest.mark.parametrize("chip", ["gfx1100", *SLOW])


def softmax(x, out):
    i, h, b = gk.global_id(0), gk.global_id(1), gk.global_id(2)
    row = x[b, h, i]
    e = np.exp(row - row.max())
    out[b, h, i] = e / e.sum()


def layer_norm(x, gamma, beta, out):
    i, h, b = gk.global_id(0), gk.global_id(1), gk.global_id(2)
    row = x[b, h, i].astype(np.float32)
    out[b, h, i] = (row - row.mean()) / np.sqrt(row.var() + 1e-5) * gamma + beta


def causal_attention(q, k, v, out):
    i, h, b = gk.global_id(0), gk.global_id(1), gk.global_id(2)
    dim = q.shape[3]
    top, total, acc = -math.inf, 0.0, np.zeros(dim, np.float32)
    for j in range(i + 1):
        score = float(q[b, h, i] @ k[b, h, j]) / math.sqrt(dim)
        new_top = max(top, score)
        shrink, p = math.exp(top - new_top), math.exp(score - new_top)
        total = total * shrink + p
        acc = acc * shrink + p * v[b, h, j]
        top = new_top
    out[b, h, i] = acc / total


def halves(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float16)


def softmax_in_doubles(x):
    e = np.exp(x.astype(float))
    return e / e.sum(axis=-1, keepdims=True)


def launch(function, chip, *arrays):
    out = np.zeros(SHAPE, np.float16)
    kernel = gk.kernel(function, target=chip)
    kernel(*arrays, out, global_size=SHAPE[2::-1])
    return out, kernel


@on_each_chip
def test_softmax_is_right_and_needs_no_memory(chip):
    x = halves(*SHAPE)
    out, kernel = launch(softmax, chip, x)
    np.testing.assert_allclose(out, softmax_in_doubles(x), rtol=5e-3)
    assert kernel.specialize(x[..., :5].copy(), out[..., :5].copy()).code is kernel.code


@on_each_chip
def test_layer_norm(chip):
    x, (gamma, beta) = halves(*SHAPE), halves(2, SHAPE[3])
    wide = x.astype(float)
    normal = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    out, _ = launch(layer_norm, chip, x, gamma, beta)
    np.testing.assert_allclose(out, normal * gamma + beta, rtol=1e-3, atol=1e-5)


@on_each_chip
def test_causal_attention(chip):
    q, k, v = halves(3, *SHAPE)
    scores = q.astype(float) @ k.astype(float).swapaxes(2, 3) / 4
    weights = softmax_in_doubles(np.where(np.tri(SHAPE[2]), scores, -np.inf))
    out, _ = launch(causal_attention, chip, q, k, v)
    np.testing.assert_allclose(out, weights @ v, atol=4e-3)
