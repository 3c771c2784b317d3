"""Users' files and bundled data sets, as streams."""

from olo_jax.readers.streams import Dataset, Gradients, Portfolio, Table

__all__ = ["Dataset", "Gradients", "Portfolio", "Table"]
