"""Times mlrun beside its peers and prints Markdown tables. Run nothing else on the machine meanwhile.

python -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/peers/requirements.txt
python benchmarks/against_peers.py SUITE --peers .venv-peers/bin/python [PART ...] [--only NAME ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from accuracy import compare_accuracy
from grids import compare_grids, compare_tutorials
from harness import prepare
from library_cv import compare_library_cv
from load import compare_under_load
from racing import simulate_racing
from reuse import compare_reuse
from searches import check_limits, compare_auto, compare_surrogates, compare_tuning
from serving import compare_serving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path, help="a folder of data sets with an index.yaml")
    parser.add_argument("parts", nargs="*", help="the parts that docs/benchmarks.md names; all by default")
    parser.add_argument("--peers", type=Path, default=Path(sys.executable), help="the Python that has the peers")
    parser.add_argument("--only", nargs="+", default=[], help="models or data sets")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        data_set = cache(lambda name, split=0: prepare(options.suite, name, Path(scratch), split))
        peers, only = options.peers.absolute(), options.only
        parts: dict[str, Callable[[], None]] = {
            "grids": partial(compare_grids, data_set, peers, only),
            "tutorials": partial(compare_tutorials, data_set, peers, only),
            "library": partial(compare_library_cv, data_set, only),
            "tuning": partial(compare_tuning, data_set, peers, only),
            "auto30": partial(compare_auto, data_set, peers, only, 30),
            "auto120": partial(compare_auto, data_set, peers, only, 120),
            "accuracy": partial(compare_accuracy, data_set, peers, only),
            "serving": partial(compare_serving, data_set, only),
            "surrogates": partial(compare_surrogates, data_set, only),
            "limits": partial(check_limits, data_set, only),
            "racing": simulate_racing,
            "reuse": partial(compare_reuse, data_set, only),
            "load": partial(compare_under_load, data_set, only),
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"There is no part {min(unknown)}. The parts are {', '.join(parts)}.")
        for part in options.parts or parts:
            parts[part]()


if __name__ == "__main__":
    main()
