"""`cuda.random`: Blackman and Vigna's xoroshiro128+ of 2016, with the same streams as Numba's."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.core.diagnostics import Error
from gpukern.cuda.device_arrays import DeviceNDArray, device_array
from gpukern.frontends.dsl import language as gk
from gpukern.frontends.dsl.built_ins import built_in
from gpukern.runtime.settings import whole_number

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
_STREAM_BITS = 64
"""Neighbouring streams start 2**64 steps apart."""


def _stepped(s0: Any, s1: Any) -> Any:
    """The next state, in a kernel and for NumPy's arrays."""
    s1 = s1 ^ s0
    return (s0 << 55 | s0 >> 9) ^ s1 ^ s1 << 14, s1 << 36 | s1 >> 28


_step = built_in(_stepped)


@built_in
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """The next 64 bits of the stream `states[index]`."""
    state = states[gk.i64(index)]
    s0, s1 = state["s0"], state["s1"]
    state["s0"], state["s1"] = _step(s0, s1)
    return s0 + s1


@built_in
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """A float from 0 up to 1."""
    return (xoroshiro128p_next(states, index) >> 11) * 2.0**-53


@built_in
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """A float from 0 up to 1."""
    return gk.f32(xoroshiro128p_uniform_float64(states, index))


@built_in
def _box_muller(type: Any, states: Any, index: Any) -> Any:
    first = type(xoroshiro128p_uniform_float64(states, index))
    second = type(xoroshiro128p_uniform_float64(states, index))
    return math.sqrt(type(-2) * math.log(first)) * math.cos(type(math.tau) * second)


@built_in
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """A float of mean 0 and deviation 1. It takes two steps."""
    return _box_muller(gk.f64, states, index)


@built_in
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A float of mean 0 and deviation 1. It takes two steps."""
    return _box_muller(gk.f32, states, index)


# A step is linear in the state's 128 bits, so any number of steps is a matrix over GF(2). Here a
# matrix is the array of the states that it makes of each single bit.
States = NDArray[np.uint64]


def _applied(matrix: States, states: States) -> States:
    result = np.zeros_like(states)
    for bit, image in enumerate(matrix):
        result ^= (states[:, [bit // 64]] >> np.uint64(bit % 64) & np.uint64(1)) * image
    return result


@cache
def _leap(power: int) -> States:
    """The matrix of 2**power steps."""
    if power:
        return _applied(_leap(power - 1), _leap(power - 1))
    bits = np.array([divmod(1 << bit, 1 << 64)[::-1] for bit in range(128)], np.uint64)
    return np.stack(_stepped(*bits.T), axis=1)


def _split_mix(seed: int) -> int:
    """SplitMix64's first number, so that small seeds start far apart."""
    z = (seed + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ z >> shift) * factor % 2**64
    return z ^ z >> 31


def init_xoroshiro128p_states(
    states: DeviceNDArray, seed: int, subsequence_start: int = 0, stream: object = 0
) -> None:
    """Starts each state on a stream of its own, from stream number `subsequence_start` on."""
    number, start = whole_number(seed), whole_number(subsequence_start)
    if number is None or start is None or not 0 <= start < 1 << _STREAM_BITS:
        raise Error("seed and subsequence_start must be whole numbers", hint="use int(...)")
    found = np.full((1, 2), _split_mix(number), np.uint64)
    for bit in range(start.bit_length()):
        found = _applied(_leap(_STREAM_BITS + bit), found) if start >> bit & 1 else found
    while (count := len(found)) < states.size:
        later = _applied(_leap(_STREAM_BITS + count.bit_length() - 1), found[: states.size - count])
        found = np.concatenate([found, later])
    states.copy_to_device(found[: states.size].view(xoroshiro128p_dtype).reshape(states.shape))


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: object = 0
) -> DeviceNDArray:
    """A device array of `n` generators, each on a stream of its own."""
    states = device_array(n, xoroshiro128p_dtype)
    init_xoroshiro128p_states(states, seed, subsequence_start)
    return states
