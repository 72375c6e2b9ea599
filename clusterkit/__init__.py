"""MATLAB's kmeans and fcm for Python.

Names load on first use, so that the command's `--help` imports none of the heavy libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

from clusterkit.errors import (
    ClusterkitError,
    ClusterkitWarning,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FitError,
    LimitError,
    OptionError,
    OutputError,
    RemedyWarning,
)

if TYPE_CHECKING:
    from clusterkit.api import fcm, kmeans
    from clusterkit.evaluate.comparison import compare
    from clusterkit.evaluate.counts import Evaluation, evalclusters
    from clusterkit.evaluate.silhouettes import silhouette
    from clusterkit.model import Model
    from clusterkit.model_file import load_model
    from clusterkit.results import FcmResult, KMeansResult
    from clusterkit.stream import rng

_HOMES = {
    "Evaluation": "evaluate.counts",
    "FcmResult": "results",
    "KMeansResult": "results",
    "Model": "model",
    "compare": "evaluate.comparison",
    "evalclusters": "evaluate.counts",
    "fcm": "api",
    "kmeans": "api",
    "load_model": "model_file",
    "rng": "stream",
    "silhouette": "evaluate.silhouettes",
}

__all__ = [
    "ClusterkitError",
    "ClusterkitWarning",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "Evaluation",
    "FcmResult",
    "FitError",
    "KMeansResult",
    "LimitError",
    "Model",
    "OptionError",
    "OutputError",
    "RemedyWarning",
    "compare",
    "evalclusters",
    "fcm",
    "kmeans",
    "load_model",
    "rng",
    "silhouette",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
