"""Each method's record, from which the library, the commands and the model files learn of it."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from clusterkit import options
from clusterkit.errors import OptionError
from clusterkit.options import FcmOptions, KMeansOptions, MethodOptions


class Method(NamedTuple):
    name: str
    options: type[MethodOptions]
    # The class of its results, which fits and knows its models; or "module:class", to load late.
    result: Any
    outputs: tuple[str, ...]  # in the order in which a result unpacks
    centres: str  # the output that holds them
    table: str  # the one with a number for each row and cluster
    extras: tuple[str, ...] = ()  # saved beside the outputs
    counts: tuple[str, ...] = ("-k",)  # the flags for the number of clusters
    default_count: str | None = None
    starts: tuple[str, ...] = ()  # the rules that --start may name
    summary: str = ""  # in the list of commands
    usage: str = ""  # at the top of its help

    @property
    def count_name(self) -> str:
        return self.counts[0].lstrip("-")

    @property
    def result_kind(self) -> Any:
        if not isinstance(self.result, str):
            return self.result
        module, _, name = self.result.partition(":")
        return getattr(importlib.import_module(module), name)

    def counts_asked(self, count: Any, given: Mapping[str, Any]) -> list[int]:
        """Those to choose among; none if centres or a model stand in for the count."""
        if count is None and options.needs_count(given.get("start"), self.starts):
            flag = self.counts[0]
            raise OptionError(f"give the number of clusters with {flag}, or centres with --start")
        return options.counts_to_try(count, self.counts[0])


METHODS: dict[str, Method] = {}


def register(method: Method) -> Method:
    """Give it a command, and let its models be loaded."""
    METHODS[method.name] = method
    return method


KMEANS = register(
    Method(
        "kmeans",
        KMeansOptions,
        "clusterkit.api.kmeans:KMeansResult",
        outputs=("IDX", "C", "sumd", "D"),
        centres="C",
        table="D",
        extras=("total",),
        starts=options.KMEANS_STARTS,
        summary="Hard clustering, as MATLAB's kmeans.",
        usage="""\b
        clusterkit kmeans iris.csv -k 4 --replicates 5
        clusterkit kmeans jan.csv -k 5 --standardize --save-model segments.json > labelled.csv
        cat data.csv | clusterkit kmeans -k 3 --emit C

        Put each row of INPUT (or standard input) into one of K clusters.
        """,
    )
)
FCM = register(
    Method(
        "fcm",
        FcmOptions,
        "clusterkit.api.fcm:FcmResult",
        outputs=("center", "U", "obj_fcn"),
        centres="center",
        table="U",
        extras=("exponent", "covariances"),
        counts=("-c", "-k"),
        default_count="auto",
        starts=options.FCM_STARTS,
        summary="Fuzzy c-means, as MATLAB's fcm.",
        usage="""\b
        clusterkit fcm iris.csv -c 4 --exponent 2
        clusterkit fcm genes.tsv -c 2:12 --standardize-rows --exponent auto --min-membership 0.5
        cat data.csv | clusterkit fcm -c 3 --emit U

        Give each row of INPUT (or standard input) a membership in each of C clusters.
        """,
    )
)
