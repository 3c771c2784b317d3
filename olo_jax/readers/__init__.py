"""Users' files and bundled data sets, as streams."""

from olo_jax.readers.ratings import Ratings
from olo_jax.readers.streams import Dataset, Gradients, Portfolio, Table

__all__ = ["Dataset", "Gradients", "Portfolio", "Ratings", "Table"]
