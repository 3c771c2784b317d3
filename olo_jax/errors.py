"""What the package raises and warns. Free of JAX, so that the command line starts quickly."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the mend."""


class ResultWarning(UserWarning):
    """The work went through, but something about its result deserves a look."""


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, suggesting the nearest."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    if len(names) > 40:
        names = [*names[:40], "..."]
    offer = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"unknown {what} {name!r}.{hint} {offer}")


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Prefixes input errors with the place (a file, a table, a key) that they come from."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise
