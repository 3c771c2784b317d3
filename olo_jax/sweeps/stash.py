"""The finished chunks of a sweep, or of one shard of it, until they are joined."""

import contextlib
import functools
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock
import numpy as np
import xarray as xr

from olo_jax.core.text import Text
from olo_jax.errors import InputError
from olo_jax.sweeps import store
from olo_jax.sweeps.chunks import Shape
from olo_jax.sweeps.resources import Shard
from olo_jax.sweeps.work import Work
from olo_jax.sweeps.worker import Outcome
from olo_jax.version import __version__

_OUTLINE, _MANIFEST = "outline.nc", "manifest.json"
_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)


class Manifest(NamedTuple):
    format_version: int
    olo_jax: str
    fingerprint: str
    chunks: int
    shapes: list[Shape]  # Of each group's chunks.
    dims: dict[str, list[str]]  # The further dimensions of recorded variables.


class Header(NamedTuple):
    """What a chunk holds, which can be read without its arrays."""

    learner: str
    first: int  # The place of its first run.
    runs: int
    paths: list[str]
    checkpoints: int
    extras: dict[str, list[int]]  # Each variable's shape beyond (run, checkpoint).
    labels: dict[str, list[str]]


class Stash:
    """A folder with a manifest, the results' outline, and a checksummed file for each chunk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def within(cls, out: Path, shard: Shard | None) -> Self:
        return cls(out / ("chunks" if shard is None else "shard-{}-of-{}".format(*shard)))

    @classmethod
    def all_in(cls, out: Path) -> list[Self]:
        """Those within `out`, or `out` itself if it is one."""
        folders = [out, out / "chunks", *sorted(out.glob("shard-*-of-*"))]
        return [cls(folder) for folder in folders if (folder / _OUTLINE).is_file()]

    @property
    def shard(self) -> Shard:
        numbers = [int(word) for word in self.folder.name.split("-") if word.isdecimal()]
        return Shard(*numbers) if len(numbers) == 2 else Shard(1, 1)

    @property
    def size(self) -> int:
        size = 0
        with contextlib.suppress(FileNotFoundError):  # Another command may be removing them.
            size = sum(file.stat().st_size for file in self.folder.glob("*.npz"))
        return size

    @functools.cached_property
    def manifest(self) -> Manifest:
        file = self.folder / _MANIFEST
        try:
            entries = json.loads(file.read_bytes())
            store.check_version(entries["format_version"], file)
            return Manifest(**entries)
        except InputError:
            raise
        except (*_DAMAGE, TypeError):
            raise InputError(
                f"{file} is damaged, so its chunks cannot be used. Start again with --force."
            ) from None

    def outline(self) -> xr.DataTree:
        with store.read(self.folder / _OUTLINE) as outline:
            return outline.load()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other commands out. The system drops the lock if this process dies."""
        try:
            with filelock.FileLock(self.folder.with_name(f".{self.folder.name}.lock"), timeout=0):
                yield
        except filelock.Timeout:
            raise InputError(
                f"another command is writing to {self.folder.parent}. Wait until it ends, or "
                "choose another folder."
            ) from None

    def can_resume(self, fingerprint: str, *, force: bool) -> bool:
        """Whether chunks of this experiment are here. Without `force`, others are an error."""
        if not (self.folder / _OUTLINE).is_file():
            return False
        try:
            if self.manifest.fingerprint != fingerprint:
                raise store.other_results(self.folder.parent)
            if self.manifest.olo_jax != __version__:
                raise InputError(
                    f"olo_jax {self.manifest.olo_jax} began the sweep in {self.folder.parent}, and "
                    f"this is {__version__}. Finish with that version, or start again with --force."
                )
            self.outline()
        except InputError:
            if force:
                return False
            raise
        return True

    def begin(self, outline: xr.DataTree, work: Work) -> None:
        self.remove()
        self.folder.mkdir(exist_ok=True)
        dims = {
            name: list(d) for plan in work.plans.values() for name, d in plan.extra_dims.items()
        }
        self.manifest = Manifest(
            store.FORMAT_VERSION,
            __version__,
            outline.attrs["fingerprint"],
            work.count,
            work.shapes,
            dims,
        )
        with store.replacing(self.folder / _MANIFEST) as partial:
            partial.write_text(json.dumps(self.manifest._asdict()))
        store.write(outline, self.folder / _OUTLINE)  # Last, since it marks the stash as begun.

    def remove(self) -> None:
        """Removes our files alone: a user may have had a folder of this name."""
        for pattern in (_OUTLINE, _MANIFEST, "[0-9]" * 6 + ".npz", ".*.partial"):
            for file in self.folder.glob(pattern):
                file.unlink()
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def write(self, index: int, learner: str, outcomes: list[Outcome]) -> None:
        arrays: dict[str, Any] = {}
        for number, outcome in enumerate(outcomes):
            own = {"rows": outcome.row_places, "columns": outcome.column_places}
            own |= {f"variables/{k}": getattr(v, "codes", v) for k, v in outcome.variables.items()}
            arrays |= {f"{number}/{name}": array for name, array in own.items()}
        variables = outcomes[0].variables
        header = Header(
            learner,
            int(outcomes[0].places.min()),
            sum(outcome.places.size for outcome in outcomes),
            [outcome.path for outcome in outcomes],
            outcomes[0].checkpoints,
            {name: list(arrays[f"0/variables/{name}"].shape[3:]) for name in variables},
            {name: list(v.labels) for name, v in variables.items() if isinstance(v, Text)},
        )
        arrays["header"] = json.dumps({"of": self._identity(index), **header._asdict()})
        # No need to wait for the disk: a file that a power cut spoils fails its checksum.
        with store.replacing(self._file(index), durable=False) as partial, partial.open("wb") as f:
            np.savez(f, **arrays)

    def header(self, index: int) -> Header:
        with self._opened(index) as arrays:
            entries = json.loads(arrays["header"].item())
        if entries.pop("of") != self._identity(index):
            raise ValueError(f"{self._file(index)} belongs to another sweep")
        return Header(**entries)

    def read(self, index: int, header: Header) -> Iterator[Outcome]:
        with self._opened(index) as arrays:
            for number, path in enumerate(header.paths):
                variables = {name: arrays[f"{number}/variables/{name}"] for name in header.extras}
                variables |= {k: Text(variables[k], tuple(v)) for k, v in header.labels.items()}
                places = arrays[f"{number}/rows"], arrays[f"{number}/columns"]
                yield Outcome(*places, header.checkpoints, variables, path)

    def finished(self) -> list[int]:
        """The chunks that are here and whole."""

        def is_whole(index: int) -> bool:
            with contextlib.suppress(*_DAMAGE):
                self.header(index)
                with zipfile.ZipFile(self._file(index)) as archive:
                    return archive.testzip() is None
            return False

        return list(filter(is_whole, range(self.manifest.chunks)))

    @contextlib.contextmanager
    def _opened(self, index: int) -> Iterator[Any]:
        with self._file(index).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            yield arrays

    def _identity(self, index: int) -> str:
        return (
            f"{self.manifest.fingerprint} {self.shard} {json.dumps(self.manifest.shapes)} {index}"
        )

    def _file(self, index: int) -> Path:
        return self.folder / f"{index:06}.npz"
