"""`kmeans` and `fcm` as callers see them: check the options, prepare the rows, fit, wrap."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Never, Unpack, overload

import numpy as np

from clusterkit import options as checks
from clusterkit.api.keywords import Call, FcmKeywords, FitKeywords, KMeansKeywords, check_norm
from clusterkit.api.refitting import starting_model, warn_of_swaps
from clusterkit.data.distances import DISTANCES, SQEUCLIDEAN
from clusterkit.data.input import is_on_dask
from clusterkit.errors import DataWarning, OptionError, warn, warnings_kept
from clusterkit.methods.kmeans.fit import fit as fit_kmeans
from clusterkit.methods.kmeans.fit import warn_of_remedy
from clusterkit.methods.kmeans.result import KMeansResult
from clusterkit.methods.run_plan import RunPlan
from clusterkit.option_sets import FcmOptions, KMeansOptions, check_judging, whole_work
from clusterkit.options import Selection
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.threads import one_blas_thread

if TYPE_CHECKING:
    from clusterkit.methods.fcm.info import FcmInfo
    from clusterkit.methods.fcm.result import FcmResult


@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: None = None, **keywords: Unpack[KMeansKeywords]
) -> KMeansResult: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[1], **keywords: Unpack[KMeansKeywords]
) -> Ints: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[2], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats]: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[3], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats, Floats]: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[4], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats, Floats, Floats]: ...
def kmeans(
    X: Any,
    k: Any = None,
    *unnamed: Never,
    distance: str | None = None,
    start: Any = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    online_phase: bool = False,
    empty_action: str = KMeansOptions.empty_action,
    refine: bool = False,
    silhouette: bool = False,
    names: str | Sequence[str] | None = None,
    sizes: str | Sequence[int] | None = None,
    stability: bool = False,
    show: Selection | None = None,
    nargout: int | None = None,
    **shared: Unpack[FitKeywords],
) -> Any:
    """Partition the rows of X into k clusters, as MATLAB's `kmeans` does.

    >>> IDX, C, sumd, D = kmeans([0, 1, 10, 11], start=[0, 10])
    >>> IDX.tolist(), C.tolist()
    ([1, 1, 2, 2], [[0.5], [10.5]])

    X is an array-like, DataFrame, sparse matrix, memory map or Dask collection; it is not changed.
    It may be a path too, which is read as the command reads it, with the reading flags as keywords.
    `k` is a count, or "auto" or a range, among which three criteria vote.
    `start` may be a model or its file, whose numbers, names, columns and preparation are kept.
    Else it is "plus", "sample", "uniform", "cluster", a k-by-p array, or one such per replicate;
    with centres, k may be left out. With no `start` it is "plus", and a poor minimum is then
    mended, with a `RemedyWarning`. The other keywords are the command's flags: `weights`,
    `columns`, `exclude`, `standardize`, `standardize_rows`, `missing`, `categorical`, `log`,
    `show`, `hide`, `threads`, `max_memory`,
    `display` ("final", "iter" or "steps") and `seed` (N, a stream, or a NumPy generator).
    `nargout=2` gives just `(IDX, C)`, and `nargout=1` IDX itself.
    """
    _refuse_unnamed(unnamed, 'kmeans(X, k, replicates=5, distance="cosine")')
    k = None if isinstance(k, list) and not k else k  # MATLAB leaves k out by []
    model = starting_model(start, "kmeans", locals() | shared)
    options = KMeansOptions(
        model.distance if model else distance or KMeansOptions.distance,
        max_iter,
        online_phase,
        empty_action,
        refine,
        silhouette,
        sizes,
    )
    call, nargout = Call(shared, model=model), checks.output_count(nargout)
    origin = call.origin(kmeans, k, locals())
    call.preparing.refuse_gaps(options.by_single_rows())
    call.preparing.check_distance(options.distance)
    counts, is_auto = checks.counts_to_try(k, "-k"), checks.is_auto(k)
    k, replicates = checks.check_counts(
        next(iter(counts), None), "-k", replicates, start, checks.KMEANS_STARTS
    )
    stability = checks.switch(stability, "stability")
    check_judging(is_on_dask(X), stability, counts, options)
    with warnings_kept() as given:
        source = call.input(X, show=show)
        if source.rows.is_sparse:
            checks.refuse_on_sparse(whole_work(stability, counts, options))
        start = call.start(start, checks.KMEANS_STARTS, source)
        if len(counts) > 1:
            _refuse_centres(start, "-k")
            replicates = replicates or checks.JUDGING_REPLICATES
        (k, plan), votes = _planned(k, "-k", replicates, start, call), None
        names = checks.cluster_names(
            model.names if model and names is None else names, counts or [k]
        )
        with one_blas_thread(), source.naming_lines():
            measure = DISTANCES[options.distance]
            data = call.dataset(source, measure)
            if len(counts) > 1:
                from clusterkit.evaluate.choosing_k import possible_counts, sensible_counts, vote

                counts = (sensible_counts if is_auto else possible_counts)(data, counts)
                votes = vote(data, counts, options, plan)
                k = votes.optimal_k or counts[0]
            is_prepared = data.preparation.is_ours or bool(source.schema.levels)
            fit = fit_kmeans(data, k, options, plan, is_prepared and not source.is_trial)
        if fit.remedy:
            warn_of_remedy(fit.remedy)
        if model:
            warn_of_swaps(model, fit.centres)
        result = KMeansResult(source, data, fit, options, call.stream.seed)
        result.votes, result.origin = votes, origin.started_at(start)
        if votes and result.has_groups is False:
            message = f"the data show no groups, so k = {k} is only one way to slice them"
            warn(DataWarning(message))
        if stability:
            result.find_stability(data, call.listen)
        if options.silhouette:
            from clusterkit.evaluate.silhouettes import of_labels

            result.silhouettes = of_labels(data, result.IDX, options.distance)
        result.finish(names)
        _warn_if_unprintable(result.total)
    result.warnings = given
    return result.first(nargout)


@overload
def fcm(
    X: Any, c: Any = None, *, nargout: None = None, **keywords: Unpack[FcmKeywords]
) -> FcmResult: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[1], **keywords: Unpack[FcmKeywords]
) -> Floats: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[2], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats]: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[3], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats, Floats]: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[4], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats, Floats, FcmInfo]: ...
def fcm(
    X: Any,
    c: Any = None,
    *unnamed: Never,
    exponent: float | str | None = None,
    distance: str | None = None,
    start: Any = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    min_improvement: float | None = None,
    cluster_volume: float = FcmOptions.cluster_volume,
    min_membership: float = FcmOptions.min_membership,
    stability: bool = False,
    show: Selection | None = None,
    nargout: int | None = None,
    names: str | Sequence[str] | None = None,
    **shared: Unpack[FitKeywords],
) -> Any:
    """Fuzzy c-means, as MATLAB's `fcm` does it.

    >>> center, U, obj_fcn = fcm([0, 1, 10, 11], start=[0, 10])
    >>> U[0].round(3).tolist()
    [0.998, 0.997, 0.003, 0.002]

    `c` is a count, or "auto" (the default) or a range to choose one by the Xie-Beni index.
    `nargout=4` adds MATLAB's `info`, with the fit of each count. With no `start`, a
    fit from MATLAB's random start that ends badly is redone from a better one; "random" keeps it.
    With no `exponent`, 2 is used, or a lower one if the centres coincide at 2. Both remedies give
    a `RemedyWarning`. The other arguments are as for `kmeans`.
    """
    from clusterkit.methods.fcm.fit import fit as fit_fcm
    from clusterkit.methods.fcm.result import FcmResult

    _refuse_unnamed(unnamed, "fcm(X, c, exponent=2, max_iter=100, min_improvement=1e-5)")
    model = starting_model(start, "fcm", locals() | shared)
    kept = {"distance": model.distance, **model.fields()} if model else {}
    options = FcmOptions(
        kept.get("distance", distance or FcmOptions.distance),
        kept.get("exponent", exponent),
        max_iter,
        min_improvement,
        cluster_volume,
        min_membership or kept.get("min_membership", 0),
    )
    call, nargout = Call(shared, model=model), checks.output_count(nargout)
    origin = call.origin(fcm, c, locals())
    call.preparing.check_distance(options.distance)
    c = "auto" if c is None and checks.needs_count(start, checks.FCM_STARTS) else c
    counts, is_auto = checks.counts_to_try(c, "-c"), checks.is_auto(c)
    c, replicates = checks.check_counts(
        next(iter(counts), None), "-c", replicates, start, checks.FCM_STARTS
    )
    stability = checks.switch(stability, "stability")
    check_judging(is_on_dask(X), stability)
    with warnings_kept() as given:
        source = call.input(X, show=show)
        check_norm(options.distance, source)
        start = call.start(start, checks.FCM_STARTS, source)
        if len(counts) > 1:
            _refuse_centres(start, "-c")
        (c, plan), validity = _planned(c, "-c", replicates, start, call), None
        names = checks.cluster_names(
            model.names if model and names is None else names, counts or [c]
        )
        plan = replace(plan, shapes=(kept.get("transforms"), kept.get("log_offsets")))
        with one_blas_thread():
            checks.refuse_on_sparse(
                "anything but kmeans" if source.rows.is_sparse else None, "use that"
            )
            data = call.dataset(source, SQEUCLIDEAN)
            if len(counts) > 1:
                from clusterkit.evaluate.choosing_k import judge_fcm, sensible_counts

                counts = sensible_counts(data, counts) if is_auto else counts
                evaluation, fit, fits = judge_fcm(data, counts, ("xie-beni",), options, plan)
                validity = dict(zip(counts, evaluation.values.tolist(), strict=True))
            else:
                fits = [fit := fit_fcm(data, c, options, plan)]
        fit.warn()
        if (
            model and model.distance == FcmOptions.distance
        ):  # other norms' clusters may share a centre
            warn_of_swaps(model, fit.run.prototypes.centres)
        result = FcmResult(source, data, fit, options, call.stream.seed)
        result.validity, result.origin = validity, origin.started_at(start)
        if stability:
            result.find_stability(data, call.listen)
        if options.min_membership and not is_on_dask(X) and not result.sizes.any():
            least = f"--min-membership {options.min_membership:g}"
            warn(
                DataWarning(
                    f"no row reaches {least}, so none has a cluster; lower it, or --exponent"
                )
            )
        result.finish(names)
        _warn_if_unprintable(result.objective)
    result.warnings = given
    if nargout != 4:
        return result.first(nargout)
    from clusterkit.methods.fcm.info import FcmInfo

    tried = [
        result if each is fit else FcmResult(source, data, each, options, result.seed)
        for each in fits
    ]
    return (*result, FcmInfo(result, tried, data, fit))


def _refuse_unnamed(arguments: tuple[Any, ...], example: str) -> None:
    if arguments:
        raise TypeError(f"MATLAB's options are keywords here, as in {example}")


def _refuse_centres(start: str | Floats | None, flag: str) -> None:
    if isinstance(start, np.ndarray):
        raise OptionError(f"--start with centres fixes the number of clusters; leave out {flag}")


def _planned(
    count: Any, flag: str, replicates: int | None, start: str | Floats | None, call: Call
) -> tuple[int, RunPlan]:
    """The number of clusters, and the runs. Centres given as a start fix both."""
    if not isinstance(start, np.ndarray):
        return count, RunPlan(start, replicates or 1, call.stream, call.listen)
    pages, centres = start.shape[:2]
    if count not in (None, centres):
        raise OptionError(
            f"--start has {centres} centre(s) but {flag} is {count}; a semicolon ends each centre"
        )
    if replicates not in (None, pages):
        raise OptionError(f"--start has {pages} set(s) of centres but --replicates is {replicates}")
    return checks.cluster_count(centres, flag), RunPlan(start, pages, call.stream, call.listen)


def _warn_if_unprintable(total: float) -> None:
    if math.isinf(total):
        message = (
            "the total is too large for a double; the clusters are right, but rescale to see it"
        )
        warn(DataWarning(message))
