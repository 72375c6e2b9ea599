"""The words that options take, as types for editors. `options.py` checks values against them."""

from typing import Literal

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
