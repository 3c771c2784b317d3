"""Most of a small command's time goes to imports. This trims it."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector from searching the modules, which last to the end anyway."""
    before = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before:
            gc.freeze()
        gc.enable()


def hide_dask() -> None:
    """xarray imports Dask if it can, only to check the types of arrays."""
    sys.modules.setdefault("dask", None)  # type: ignore[arg-type]


def reveal_dask() -> None:
    if "dask" in sys.modules and not sys.modules["dask"]:
        del sys.modules["dask"]
