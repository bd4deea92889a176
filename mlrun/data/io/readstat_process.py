"""Runs pyreadstat in a process of its own, since some damaged files crash its C library."""

import io
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any


def read_in_process(kind: str, contents: bytes, encoding: str | None, catalog: Path | None) -> dict[str, Any]:
    """pyreadstat's metadata, with the values of each variable under `values`. Raises `OSError` if it fails.

    `catalog` is a SAS catalog, whose labels for each format come under `value_labels`.
    """
    request = pickle.dumps((kind, contents, encoding, catalog))
    # -P keeps this folder's modules from hiding the standard library's.
    process = subprocess.run([sys.executable, "-P", __file__], input=request, capture_output=True, check=False)
    if process.returncode == 0:
        return pickle.loads(process.stdout)
    last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise OSError(last_line.split(": ", 1)[-1] or "it is damaged")


def _answer_request() -> None:
    import pyreadstat

    kind, contents, encoding, catalog = pickle.load(sys.stdin.buffer)
    read = getattr(pyreadstat, f"read_{kind}")
    options: dict[str, Any] = {"encoding": encoding, "output_format": "dict"}
    values, metadata = read(io.BytesIO(contents), disable_datetime_conversion=True, **options)
    if catalog:
        metadata.value_labels = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
    pickle.dump({**vars(metadata), "values": values}, sys.stdout.buffer)


if __name__ == "__main__":
    _answer_request()
