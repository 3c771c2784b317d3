"""Wide rows that are mostly zeros. They are stored as they are, and made dense only when played."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from olo_jax.core import Component, Quadratic, fields, limits
from olo_jax.core.frozen import freeze
from olo_jax.costs import LinearModel

_WIDE = 1024  # Narrower rows are quicker dense.


class Entries(Component):
    """A row, or a batch of rows, as values and their columns. The padding has the value 0."""

    values: Any
    columns: Any
    width: int = fields.static()

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[:-1], self.width)

    def __abs__(self) -> Self:
        return self.evolve(values=jnp.abs(self.values))

    def __matmul__(self, weights: Array) -> Array:
        return jnp.einsum(
            "...k,...k->..." if weights.ndim == 1 else "...k,...kc->...c",
            self.values,
            weights[self.columns],
        )

    def dense(self) -> Array:
        def row(values: Array, columns: Array) -> Array:
            return jnp.zeros(self.width, values.dtype).at[columns].add(values)

        return jnp.vectorize(row, signature="(k),(k)->(d)")(self.values, self.columns)


class SparseRows(Component):
    """A table in compressed rows: row i has the entries from `starts[i]` to `starts[i + 1]`."""

    entries: Entries
    starts: Array
    longest: int = fields.static()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.entries.width

    def take(self, index: Array) -> Entries:
        first, stop = (jnp.take(self.starts, index + i, mode="clip")[..., None] for i in (0, 1))
        places = first + jnp.arange(self.longest, dtype=jnp.int32)
        return jax.tree.map(
            lambda x: jnp.take(x, jnp.where(places < stop, places, -1)), self.entries
        )


class SparseLinearModel(LinearModel):
    """A linear model whose features are `Entries`, so that comparators are solved sparsely."""

    def dense(self) -> LinearModel:
        return LinearModel(as_dense(self.features), self.loss, self.shares, self.l2)

    def quadratic(self) -> Quadratic | None:
        return self.dense().quadratic()

    def _pull_back(self, slopes: Array) -> Array:
        return self.dense()._pull_back(slopes)


def is_sparse(values: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices."""
    return hasattr(values, "tocsr")


def as_dense(rows: Any) -> Array:
    return rows.dense() if isinstance(rows, Entries) else rows


def sparse_if_wide(matrix: Any) -> Any:
    """A SciPy matrix as it is if that saves much, and otherwise as an array."""
    rows, width = matrix.shape
    wide = width > _WIDE and 3 * matrix.nnz < rows * width
    return matrix if wide or rows * width > limits.CELLS.most else matrix.toarray()


def as_leaves(table: Any) -> Any:
    """A frozen table, with each SciPy matrix in it as `SparseRows`."""

    def convert(matrix: Any) -> SparseRows:
        # A last entry of 0 pads every row.
        values, columns = np.append(matrix.data, 0.0), np.append(matrix.indices, 0)
        entries = Entries(values, columns.astype(np.int32), int(matrix.shape[1]))
        longest = max(int(np.diff(matrix.indptr).max()), 1)
        return SparseRows(entries, matrix.indptr.astype(np.int32), longest)

    return freeze(jax.tree.map(lambda x: convert(x.tocsr()) if is_sparse(x) else x, table))
