"""The optimizers of the installed optax, by name. A config can name these and nothing else."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import optax
import optax.contrib

from olo_jax.errors import InputError, unknown

_RATES = {"learning_rate", "max_learning_rate"}
_WRAPPERS = {"mechanize", "sam"}  # Optimizers with no rate of their own.
REFUSED = {
    "dpsgd": "it needs a gradient for each example, and a round gives one gradient",
    "lookahead": "it needs a fast and a slow copy of the parameters, and a learner plays one point",
}


@functools.cache
def optimizers() -> dict[str, Callable[..., Any]]:
    """The public functions of `optax` and `optax.contrib` that make a whole optimizer."""
    return {
        name: value
        for module in (optax.contrib, optax)
        for name, value in sorted(vars(module).items())
        if (inspect.isfunction(value) or isinstance(value, functools.partial))
        and not name.startswith(("_", "scale_by_"))
        and (name in {*_WRAPPERS, *REFUSED} or _RATES & set(inspect.signature(value).parameters))
    }


def optimizer_named(spelled: str) -> Callable[..., Any]:
    name = spelled.lower().removeprefix("optax.").removeprefix("contrib.")
    if name in REFUSED:
        raise InputError(f"optax's {name} cannot play online: {REFUSED[name]}.")
    if name not in optimizers():
        raise unknown("optax optimizer", spelled, sorted(optimizers().keys() - REFUSED))
    return optimizers()[name]
