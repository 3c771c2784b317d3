"""Streams that go through the rows of arrays, again and again if there are more rounds."""

import abc
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from olo_jax import costs
from olo_jax.core import Cost, Domain, Scalar, Stream, fields
from olo_jax.domains import Point, Simplex
from olo_jax.errors import InputError
from olo_jax.streams.labels import encode_labels
from olo_jax.streams.shuffle import permuted


class Replay(Stream):
    """Rows in their own order or, with `shuffle`, in a new order for each seed and pass."""

    stored: ClassVar[bool] = True

    _: KW_ONLY
    shuffle: bool = fields.flag(False)
    table: Any = fields.derived()  # Arrays with a row for each example.
    order: Any = fields.derived()
    notes: Any = fields.derived(static=True)

    @abc.abstractmethod
    def load(self) -> tuple[Any, tuple[str, ...]]:
        """The table, and remarks on how it was read."""

    def setup(self) -> None:
        table, notes = self.load()
        self._fill(table=table, notes=notes)

    @property
    def size(self) -> int:
        return len(jax.tree.leaves(self.table)[0])

    @property
    def random(self) -> bool:
        return self.shuffle

    @property
    def length(self) -> int:
        return self.size

    @property
    def period(self) -> int | None:
        return self.length

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.notes

    def seeded(self, key: Array) -> Self:
        return self.evolve(order=key) if self.shuffle else self

    def rows_at(self, t: Array, positions: Array | None = None) -> Any:
        """Round t's row, or the rows at `positions` of the pass that round t is in."""
        index = t % self.length if positions is None else positions
        if self.shuffle:
            key = jax.random.fold_in(self.order, t // self.length)
            index = jnp.vectorize(lambda i: permuted(key, i, self.size))(index)
        return jax.tree.map(lambda x: jnp.take(x, index, axis=0, mode="clip"), self.table)


class ReplayedGradients(Replay):
    @property
    def dim(self) -> int:
        return self.table.shape[1]

    def draw(self, key: Array, t: Array) -> tuple[None, Cost]:
        return None, costs.Quadratic(self.rows_at(t))


class ReplayedRelatives(Replay):
    @property
    def dim(self) -> int:
        return self.table.shape[1]

    def admit(self, domain: Domain) -> None:
        if not isinstance(domain, Simplex | Point):
            raise InputError(f'a portfolio needs the domain of kind "simplex", got {domain}.')

    def draw(self, key: Array, t: Array) -> tuple[None, Cost]:
        return None, costs.LogWealth(self.rows_at(t))


def _as_batch(value: Any) -> int | str:
    return "all" if isinstance(value, str) and value.lower() == "all" else fields.as_count(value)


class ReplayedExamples(Replay):
    """The table is (features, labels). The last batch of a pass may be short."""

    _: KW_ONLY
    loss: str = fields.choice(costs.Loss.kinds)
    batch: int | str = fields.Key('a whole number >= 1 or "all"', _as_batch, static=True).field(1)
    l2: Scalar | None = fields.number(None, at_least=0)

    def examples(self, features: Any, labels: Any) -> tuple[Any, tuple[str, ...]]:
        """The table for these features and labels, and remarks on the labels."""
        features = as_rows("features", features)
        labels, remarks = encode_labels(labels, self.loss)
        if len(labels) != len(features):
            raise InputError(f"there are {len(features)} rows but {len(labels)} labels.")
        return (features, labels), remarks

    @property
    def dim(self) -> int:
        features, labels = self.table
        return features.shape[1] * (labels.shape[1] if labels.ndim == 2 else 1)

    @property
    def batch_size(self) -> int:
        return self.size if isinstance(self.batch, str) else min(self.batch, self.size)

    @property
    def length(self) -> int:
        return -(-self.size // self.batch_size)

    @property
    def period(self) -> int | None:
        # The rows of a short batch weigh more, and shuffling changes which rows those are.
        return None if self.shuffle and self.size % self.batch_size else self.length

    def draw(self, key: Array, t: Array) -> tuple[Array, Cost]:
        if self.batch_size == 1:
            (features, labels), shares = self.rows_at(t), None
        else:
            positions = t % self.length * self.batch_size + jnp.arange(self.batch_size)
            features, labels = self.rows_at(t, jnp.minimum(positions, self.size - 1))
            present = (positions < self.size).astype(features.dtype)
            shares = present / present.sum()
        loss = costs.Loss.kinds[self.loss](labels)
        return features, costs.LinearModel(features, loss, shares, self.l2)


def as_rows(name: str, values: Any, *, positive: bool = False) -> np.ndarray:
    """A float64 matrix of finite numbers. A vector is one column."""
    try:
        rows = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}.") from None
    if rows.ndim not in (1, 2) or not rows.size:
        raise InputError(f"{name} must be a matrix that is not empty, got the shape {rows.shape}.")
    rows = rows.reshape(len(rows), -1)
    good = np.isfinite(rows) & (rows > 0) if positive else np.isfinite(rows)
    if not good.all():
        row, column = np.argwhere(~good)[0]
        raise InputError(
            f"{name} must be finite{' and positive' * positive}, but row {row + 1}, "
            f"column {column + 1} is {rows[row, column]}."
        )
    return rows


class LinearCosts(ReplayedGradients):
    """Each row of an array is the gradient of a linear cost, or the experts' losses."""

    rows: Any = fields.source()

    def load(self) -> tuple[Any, tuple[str, ...]]:
        return as_rows("rows", self.rows), ()


class Relatives(ReplayedRelatives):
    """Each row of an array holds price relatives r, and the cost is `-log <w, r>`."""

    rows: Any = fields.source()

    def load(self) -> tuple[Any, tuple[str, ...]]:
        return as_rows("rows", self.rows, positive=True), ()


class Examples(ReplayedExamples):
    """A linear model's loss on arrays of features and labels."""

    features: Any = fields.source()
    labels: Any = fields.source()

    def load(self) -> tuple[Any, tuple[str, ...]]:
        return self.examples(self.features, self.labels)
