"""A config file's text, as tables."""

import re
import tomllib
from pathlib import Path
from typing import Any

from olo_jax.core import limits
from olo_jax.errors import InputError
from olo_jax.readers.content import decoded

# tomllib takes quadratic time and memory over the parts of a dotted key.
_LONG_KEY = re.compile(
    rf"(?:\.[ \t]*+(?:[\w-]++|\"[^\"\n]*+\"|'[^'\n]*+')[ \t]*+){{{limits.CONFIG_DEPTH.most}}}"
)
_MENDS = {
    r'"[^"]*\\': "In double quotes, a backslash starts an escape. Write a path with forward "
    "slashes, or in single quotes: 'C:\\data\\file.csv'.",
    "[\u2018\u2019\u201c\u201d]": "Replace the curly quotes with straight ones.",
    r"[^\S \t]": "The line holds a special space, such as a no-break one. Type it again.",
    "^```": "Remove the code fence.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*[A-Za-z_]": "Text needs quotes around it.",
    r"[=\[,]\s*-?\.\d": "A number needs a digit before its point, as in 0.5.",
}


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.CONFIG_BYTES.most + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    limits.CONFIG_BYTES.check(len(content))
    text = decoded(content)[0]
    try:
        if _LONG_KEY.search(text):
            raise RecursionError
        config = tomllib.loads(text)
        depth = _depth(config)
    except RecursionError:
        depth = limits.CONFIG_DEPTH.most + 1
    except ValueError as error:
        raise InputError(f"is not valid TOML: {error}. {_mend(error, text)}".strip()) from None
    limits.CONFIG_DEPTH.check(depth)
    return config, text


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _mend(error: ValueError, text: str) -> str:
    """For the usual slips, judged from the line that the parser names."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1][:1000]
    return next((mend for sign, mend in _MENDS.items() if re.search(sign, line)), "")
