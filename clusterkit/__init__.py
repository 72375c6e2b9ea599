"""MATLAB's kmeans and fcm for Python.

Names load on first use, so that the command's `--help` imports none of the heavy libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

from clusterkit import errors
from clusterkit.errors import *  # noqa: F403

_NAMES = {
    "api.comparing": "compare",
    "api.default_stream": "rand randi randn randperm rng",
    "api.estimators.clusterers": "FuzzyCMeans KMeans",
    "api.fitting": "fcm kmeans",
    "api.judging": "evalclusters silhouette",
    "api.segmenting": "segment",
    "evaluate.choosing_k": "Evaluation",
    "methods.base_model": "Model",
    "methods.fcm.info": "FcmInfo",
    "methods.fcm.result": "FcmResult",
    "methods.kmeans.result": "KMeansResult",
    "saving.model_file": "load_model",
}

if TYPE_CHECKING:
    from clusterkit.api.comparing import compare as compare
    from clusterkit.api.default_stream import rand as rand
    from clusterkit.api.default_stream import randi as randi
    from clusterkit.api.default_stream import randn as randn
    from clusterkit.api.default_stream import randperm as randperm
    from clusterkit.api.default_stream import rng as rng
    from clusterkit.api.estimators.clusterers import FuzzyCMeans as FuzzyCMeans
    from clusterkit.api.estimators.clusterers import KMeans as KMeans
    from clusterkit.api.fitting import fcm as fcm
    from clusterkit.api.fitting import kmeans as kmeans
    from clusterkit.api.judging import evalclusters as evalclusters
    from clusterkit.api.judging import silhouette as silhouette
    from clusterkit.api.segmenting import segment as segment
    from clusterkit.evaluate.choosing_k import Evaluation as Evaluation
    from clusterkit.methods.base_model import Model as Model
    from clusterkit.methods.fcm.info import FcmInfo as FcmInfo
    from clusterkit.methods.fcm.result import FcmResult as FcmResult
    from clusterkit.methods.kmeans.result import KMeansResult as KMeansResult
    from clusterkit.saving.model_file import load_model as load_model
else:
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
    __all__ = sorted([*_HOMES, *errors.__all__])

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
