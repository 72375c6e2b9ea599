"""The fourth output of MATLAB's `fcm`."""

from functools import cached_property

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.methods.fcm.choosing_c import indices
from clusterkit.methods.fcm.fit import FcmFit
from clusterkit.methods.fcm.result import FcmResult
from clusterkit.support.arrays import Floats


class FcmInfo:
    """MATLAB's fields in snake case. Each list has an entry for each of `num_clusters`."""

    def __init__(
        self, chosen: FcmResult, results: list[FcmResult], data: Dataset, fit: FcmFit
    ) -> None:
        self._chosen, self._results, self._data, self._run = chosen, results, data, fit.run
        self.num_clusters = [len(result.center) for result in results]
        self.optimal_num_clusters = len(chosen.center)
        self.cluster_centers = [result.center for result in results]
        self.objective_fcn_value = [result.obj_fcn for result in results]
        self.covariance_matrix = [result.covariances for result in results]

    @property
    def fuzzy_partition_matrix(self) -> list[Floats]:
        """Each count's U, worked out on first use."""
        return [result.U for result in self._results]

    @cached_property
    def validity_index(self) -> Floats:
        """Each count's Xie-Beni index; lower is better."""
        if self._chosen.validity:
            return np.array(list(self._chosen.validity.values()))
        _ = self._chosen.rows  # refuses rows that have changed since the fit
        return np.array([indices(self._data, self._run)["xie-beni"]])

    def __repr__(self) -> str:
        return (
            f"FcmInfo(num_clusters={self.num_clusters}, "
            f"optimal_num_clusters={self.optimal_num_clusters})"
        )
