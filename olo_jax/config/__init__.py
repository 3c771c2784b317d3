"""Experiments written in TOML."""

from olo_jax.config.run import run

__all__ = ["run"]
