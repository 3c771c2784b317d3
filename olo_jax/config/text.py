"""A config file's text, as tables."""

import tomllib
from pathlib import Path
from typing import Any

from olo_jax.errors import InputError


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"is not valid TOML: {error}.") from None
