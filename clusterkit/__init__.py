"""MATLAB's kmeans and fcm for Python.

Names load on first use, so that the command's `--help` imports none of the heavy libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

from clusterkit import errors
from clusterkit.errors import *  # noqa: F403

_NAMES = {
    "api.default_stream": "rand randi randn randperm rng",
    "api.estimators": "FuzzyCMeans KMeans",
    "api.fcm": "FcmInfo FcmResult fcm",
    "api.judging": "Evaluation compare evalclusters silhouette",
    "api.kmeans": "KMeansResult kmeans",
    "api.results": "Model load_model",
    "api.segmenting": "segment",
}

if TYPE_CHECKING:
    from clusterkit.api.default_stream import rand as rand
    from clusterkit.api.default_stream import randi as randi
    from clusterkit.api.default_stream import randn as randn
    from clusterkit.api.default_stream import randperm as randperm
    from clusterkit.api.default_stream import rng as rng
    from clusterkit.api.estimators import FuzzyCMeans as FuzzyCMeans
    from clusterkit.api.estimators import KMeans as KMeans
    from clusterkit.api.fcm import FcmInfo as FcmInfo
    from clusterkit.api.fcm import FcmResult as FcmResult
    from clusterkit.api.fcm import fcm as fcm
    from clusterkit.api.judging import Evaluation as Evaluation
    from clusterkit.api.judging import compare as compare
    from clusterkit.api.judging import evalclusters as evalclusters
    from clusterkit.api.judging import silhouette as silhouette
    from clusterkit.api.kmeans import KMeansResult as KMeansResult
    from clusterkit.api.kmeans import kmeans as kmeans
    from clusterkit.api.results import Model as Model
    from clusterkit.api.results import load_model as load_model
    from clusterkit.api.segmenting import segment as segment
else:
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
    __all__ = sorted([*_HOMES, *errors.__all__])

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
