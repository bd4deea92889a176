"""A fitted model as one zip file that holds no pickle.

`model.json` has the `format`, a table of `objects` and the `root` value. An object is a stored dataclass,
`{kind, state}`, or names the member that holds an array or bytes. Values point at earlier objects by number, so a
shared one is written once.
Whatever is not plain data, such as a scikit-learn estimator, goes through skops into one more member.
"""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from mlrun.core.errors import StoredRunError
from mlrun.core.registry import import_modules
from mlrun.core.stored import STORED_KINDS
from mlrun.store.estimators import dump_estimators, load_estimators
from mlrun.store.migrations import RUN_FORMAT, migrated_state

_MANIFEST = "model.json"
_ESTIMATORS = "estimators.skops"
# Searched in this order for the class of a kind that nothing has imported yet.
_PACKAGES = ("mlrun.predictor", "mlrun.pipeline", "mlrun.models", "mlrun.data")
_SPARSE_PARTS = ("data", "indices", "indptr")
_SPARSE_TYPES = ("csr_matrix", "csr_array", "csc_matrix", "csc_array")
# What zipfile, json, numpy, skops and the stored classes raise on content that they did not write.
_DAMAGE = (BadZipFile, EOFError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, OSError)


def save_object(obj: Any, path: Path) -> None:
    # Uncompressed: deflating a large forest takes longer than growing it.
    with ZipFile(path, "w") as archive:
        writer = _Writer(archive)
        root = writer.value(obj)
        if writer.estimators:
            writer.write(_ESTIMATORS, dump_estimators(writer.estimators))
        manifest = {"format": RUN_FORMAT, "objects": writer.objects, "root": root}
        writer.write(_MANIFEST, json.dumps(manifest, allow_nan=False).encode())


def load_object(path: Path, trust: bool = False) -> Any:
    """`trust` allows types outside the allow-list, whose code then runs."""
    try:
        with ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            has_estimators = _ESTIMATORS in archive.namelist()
            estimators = load_estimators(archive.read(_ESTIMATORS), trust) if has_estimators else []
            # Format 1 did not name itself.
            reader = _Reader(archive, estimators, manifest.get("format", 1))
            for entry in manifest["objects"]:
                reader.objects.append(reader.object(entry))
            return reader.value(manifest["root"])
    except StoredRunError as error:
        error.where = str(path)
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise StoredRunError(f"Cannot read the model file: {error.strerror}.", where=str(path)) from error
    except _DAMAGE as error:
        raise StoredRunError(
            f"The model file is damaged ({error}).", hint="Copy the run again, or fit it again.", where=str(path)
        ) from error


def kinds_in(path: Path) -> set[str]:
    """The stored kinds in a model file that is known to load, with "estimator" for what goes through skops."""
    with ZipFile(path) as archive:
        objects = json.loads(archive.read(_MANIFEST))["objects"]
    return {entry.get("kind", "estimator") for entry in objects if entry.keys() & {"kind", "estimator"}}


class _Writer:
    def __init__(self, archive: ZipFile) -> None:
        self.objects: list[dict[str, Any]] = []
        self.estimators: list[Any] = []
        self._archive = archive
        self._kinds = {cls: kind for kind, cls in STORED_KINDS.items()}
        # Each object is kept beside its number, so that no other can come to have its id.
        self._numbers: dict[int, tuple[int, Any]] = {}

    def write(self, name: str, content: bytes | np.ndarray) -> str:
        with self._archive.open(name, "w", force_zip64=True) as member:
            if isinstance(content, np.ndarray):
                np.lib.format.write_array(member, content, allow_pickle=False)
            else:
                member.write(content)
        return name

    def value(self, value: Any) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.floating):
            return {"number": self.value(value.item()), "dtype": value.dtype.name}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.value(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.value(key), self.value(item)] for key, item in value.items()]}
        if id(value) not in self._numbers:
            self.objects.append(self._object(value))
            self._numbers[id(value)] = (len(self.objects) - 1, value)
        return {"object": self._numbers[id(value)][0]}

    def _object(self, obj: Any) -> dict[str, Any]:
        if type(obj) in self._kinds:
            names = [field.name for field in dataclasses.fields(obj) if field.init]
            return {"kind": self._kinds[type(obj)], "state": {name: self.value(getattr(obj, name)) for name in names}}
        if isinstance(obj, bytes | bytearray):
            return {"bytes": self.write(f"{len(self.objects)}.bin", bytes(obj))}
        if isinstance(obj, np.ndarray) and obj.dtype == object:
            return {"items": self.value(obj.ravel().tolist()), "shape": obj.shape}
        if isinstance(obj, np.ndarray):
            return {"array": self.write(f"{len(self.objects)}.npy", obj)}
        if type(obj).__name__ in _SPARSE_TYPES:
            parts = [self.value(getattr(obj, part)) for part in _SPARSE_PARTS]
            return {"sparse": type(obj).__name__, "parts": parts, "shape": [int(size) for size in obj.shape]}
        self.estimators.append(obj)
        return {"estimator": len(self.estimators) - 1}


class _Reader:
    def __init__(self, archive: ZipFile, estimators: list[Any], written_format: int) -> None:
        self.objects: list[Any] = []
        self._archive = archive
        self._estimators = estimators
        self._format = written_format

    def value(self, written: Any) -> Any:
        match written:
            case list():
                return [self.value(item) for item in written]
            case {"object": number}:
                return self.objects[number]
            case {"tuple": items}:
                return tuple(self.value(item) for item in items)
            case {"dict": pairs}:
                return {self.value(key): self.value(item) for key, item in pairs}
            case {"float": text}:
                return float(text)
            case {"number": number, "dtype": dtype}:
                return np.dtype(dtype).type(self.value(number))
            case dict():
                raise ValueError("a value of unknown form")
        return written

    def object(self, entry: Any) -> Any:
        match entry:
            case {"kind": kind, "state": state}:
                fields = {name: self.value(value) for name, value in state.items()}
                return _stored_class(kind)(**migrated_state(kind, fields, self._format))
            case {"bytes": name}:
                return self._archive.read(name)
            case {"array": name}:
                return self._array(name)
            case {"items": items, "shape": shape}:
                return np.fromiter(self.value(items), dtype=object).reshape(shape)
            case {"sparse": name, "parts": parts, "shape": shape} if name in _SPARSE_TYPES:
                from scipy import sparse

                return getattr(sparse, name)(tuple(self.value(parts)), shape=tuple(shape))
            case {"estimator": number}:
                return self._estimators[number]
        raise ValueError("an object of unknown form")

    def _array(self, name: str) -> np.ndarray:
        with self._archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            # The checksum is only compared at the member's end.
            if member.read(1):
                raise ValueError(f"{name} is longer than its array")
        return array


def _stored_class(kind: str) -> type:
    for package in _PACKAGES:
        if kind not in STORED_KINDS:
            import_modules(package)
    if kind not in STORED_KINDS:
        raise StoredRunError(
            f"The model holds a part of the unknown kind '{kind}'.",
            hint="It was probably saved by a newer version of mlrun.",
        )
    return STORED_KINDS[kind]
