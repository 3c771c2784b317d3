"""A random permutation that is evaluated one position at a time, so it is never stored."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

_ROUNDS = 6
_LEAST_SIDE = 8  # A Feistel network on a smaller grid is visibly far from uniform.


def permuted(key: Array, position: Array, size: int) -> Array:
    """Where `position` goes under the permutation of `range(size)` that `key` selects.

    A Feistel network permutes a grid just large enough to hold `size` cells, and is applied
    again while the result lies beyond them.
    """
    width = max(math.isqrt(size - 1) + 1, _LEAST_SIDE)
    height = max(-(-size // width), _LEAST_SIDE)
    salts = jax.random.bits(key, (_ROUNDS,), jnp.uint32)

    def scramble(cell: Array) -> Array:
        row, column = cell // width, cell % width
        for i in range(0, _ROUNDS, 2):
            row = _shift(row, column ^ salts[i], height)
            column = _shift(column, row ^ salts[i + 1], width)
        return row * width + column

    cell = lax.while_loop(lambda c: c >= size, scramble, scramble(position.astype(jnp.uint32)))
    return cell.astype(jnp.int32)


def _shift(index: Array, bits: Array, side: int) -> Array:
    """`index` plus a hash of `bits`, modulo `side`."""
    bits *= jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 15)) * jnp.uint32(0xC2B2AE35)
    moved = index + (((bits >> 16) * side) >> 16)
    return jnp.where(moved >= side, moved - side, moved)
