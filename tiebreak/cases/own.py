"""The user's own arrays, which a case id names by a hash of their contents.

As a recipe, `own.HASH` gives the array's slices along its last axis. `own.HASH.axes0_2` takes them
along other axes, and `.row3.from128` starts at a later slice and a later element, which lets a
shrunk case be a part of the array.
"""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tiebreak import dtypes
from tiebreak.dtypes import Array
from tiebreak.errors import NotRun

OWN = "own"  # The name of both the recipe and the suite.
FOLDER = "inputs"  # In a report's folder.
TRIAL = "a trial"  # The label of an array that is made up while a failure is explained.

DIGEST_IN_ID = re.compile(rf"\bvalues={OWN}\.([0-9a-f]{{16}})")
_NAME = re.compile(
    rf"{OWN}\.([0-9a-f]{{16}})(?:\.axes(\d\d?(?:_\d\d?)*))?(?:\.row(\d{{1,12}}))?"
    r"(?:\.from(\d{1,12}))?"
)


@dataclass(frozen=True, eq=False)
class OwnArray:
    """`label` names it for people, and `file` is where a rerun or a script can read it.

    `keywords` are the arguments that the user fixed for it.
    """

    values: Array
    label: str
    keywords: Mapping[str, Any] = field(default_factory=dict)
    file: str | None = None

    @property
    def dtype(self) -> str:
        return dtypes.name_of(self.values)

    @cached_property
    def digest(self) -> str:
        hashed = hashlib.sha256(f"{self.dtype} {self.values.shape}".encode())
        hashed.update(dtypes.bits(self.values.ravel()).data)
        return hashed.hexdigest()[:16]


# An array is forgotten when the last run or report that holds it is.
_known: WeakValueDictionary[tuple[str, int], OwnArray] = WeakValueDictionary()


def remember(array: OwnArray) -> OwnArray:
    _known[array.digest, id(array)] = array
    return array


def find(digest: str) -> OwnArray | None:
    """The array with this hash that was remembered last."""
    alike = [array for (known, _), array in _known.items() if known == digest]
    return alike[-1] if alike else None


def is_a_trial(recipe: str) -> bool:
    """Whether a case's values are an array with the label TRIAL."""
    part = Part.parse(recipe)
    array = find(part.digest) if part else None
    return array is not None and array.label == TRIAL


def saved_path(report_folder: str | Path, digest: str) -> Path:
    return Path(report_folder, FOLDER, f"{digest}.npy")


def as_loaded(values: Array) -> Array:
    """An array from a `.npy` file, in which bfloat16 is saved as two raw bytes."""
    return values.view(dtypes.BY_NAME["bfloat16"]) if values.dtype == np.dtype("V2") else values


@dataclass(frozen=True)
class Part:
    """Where in an array a case's values lie. Without `axes`, the slices run along the last one."""

    digest: str
    axes: tuple[int, ...] = ()
    row: int = 0
    start: int = 0

    @staticmethod
    def parse(name: str) -> "Part | None":
        """None if the name is that of another recipe."""
        match = _NAME.fullmatch(name)
        if match is None:
            return None
        digest, axes, row, start = match.groups("")
        return Part(
            digest, tuple(map(int, re.findall(r"\d+", axes))), int(row or 0), int(start or 0)
        )

    @property
    def name(self) -> str:
        places = {"axes": "_".join(map(str, self.axes)), "row": self.row, "from": self.start}
        return ".".join([OWN, self.digest, *(f"{word}{at}" for word, at in places.items() if at)])

    def slices(self) -> Array:
        """The whole array, a slice to a row. Raises NotRun if it was not given."""
        array = find(self.digest)
        if array is None:
            raise NotRun(
                f"its data, {OWN}.{self.digest}, was not given; name the file with --input"
            )
        values = np.atleast_1d(array.values)
        axes = self.axes or (values.ndim - 1,)
        if max(axes) >= values.ndim or len(set(axes)) < len(axes) or not values.size:
            raise NotRun(f"{array.label}, of shape {array.values.shape}, has no such slices")
        moved = np.moveaxis(values, axes, range(-len(axes), 0))
        return moved.reshape(-1, math.prod(values.shape[axis] for axis in axes))

    def fill(self, dtype: str, rows: int, length: int) -> Array:
        """A fresh (rows, length) array. Past the end of the data, it starts over."""
        slices = self.slices()
        for axis, (first, count) in enumerate([(self.row, rows), (self.start, length)]):
            if (first, count) != (0, slices.shape[axis]):
                slices = slices.take((first + np.arange(count)) % slices.shape[axis], axis)
        return np.ascontiguousarray(dtypes.array(slices, dtype))
