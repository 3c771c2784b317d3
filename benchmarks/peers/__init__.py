"""The same runs without JAX. Each function returns total losses by (setting, shuffle)."""
