"""The words that options take, as types for editors. `options.py` checks values against them."""

from typing import Literal, get_args

DistanceName = Literal["sqeuclidean", "cityblock", "cosine", "correlation", "hamming"]
KMeansStart = Literal["plus", "sample", "uniform", "cluster"]
EmptyAction = Literal["singleton", "error", "drop"]
NormName = Literal["euclidean", "mahalanobis", "fmle"]
FcmStart = Literal["random", "plus"]
Missing = Literal["skip", "error", "mean", "median", "partial"]
DisplayLevel = Literal["final", "off", "iter", "steps"]
MethodName = Literal["kmeans", "fcm"]
KMeansCriterion = Literal["calinski-harabasz", "davies-bouldin", "silhouette", "gap"]
FcmCriterion = Literal["xie-beni", "partition-coefficient", "partition-entropy"]
Criterion = Literal[KMeansCriterion, FcmCriterion, "all"]
PlotKind = Literal["clusters", "silhouette", "profiles", "path"]
type Exponent = float | Literal["auto"] | None
# Those of each flag, by which a message's value is told from the words that follow it.
WORDS: dict[str, tuple[str, ...]] = {
    "distance": get_args(Literal[DistanceName, NormName]),
    "start": get_args(Literal[KMeansStart, FcmStart]),
    "empty-action": get_args(EmptyAction),
    "missing": get_args(Missing),
    "method": get_args(MethodName),
    "plot-kind": get_args(PlotKind),
    "color-space": ("rgb", "lab"),
    "delimiter": ("tab", "space"),
}
