"""`python -m benchmarks [SUITE]... [--optima FOLDER]` prints Markdown tables."""

import argparse
import importlib
import os
import warnings
from unittest import mock

from benchmarks import superkmeans_apart
from clusterkit.api import default_stream

SUITES = (
    *("machine", "kmeans", "embeddings", "fcm", "commands", "judging"),
    *("explaining", "repair", "refine", "sizes", "stability", "categories"),
    *("porting", "ways_in", "scale", "workers", "matrix", "sparse"),
    *("lists", "fcm_default", "pictures", "additions", "prepared", "sentences"),
    *("growth_reading", "growth_writing"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--optima", help="a folder with optima.tsv (file, k, optimum) and its files"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    superkmeans_apart.python()  # says so first if there is none
    # Runs are cut off on purpose, so that both sides make the same iterations.
    warnings.simplefilter("ignore")
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        # Starting Dask's workers sets thread and malloc limits, which later commands would inherit.
        # And after `rng`, later fits would not start from seed 0.
        with mock.patch.dict(os.environ), mock.patch.object(default_stream, "_default", None):
            suite.run(*[arguments.optima] * (name == "refine"))


if __name__ == "__main__":
    main()
