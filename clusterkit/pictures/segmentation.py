"""From a model to a cluster for each pixel, with any smoothing before and after."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.input import Input
from clusterkit.data.preparation import StandardizeRows
from clusterkit.data.schema import Schema
from clusterkit.errors import DataError
from clusterkit.methods.model import Model
from clusterkit.pictures.picture import GREY, RGB, Picture, band_names, looked_up
from clusterkit.support.arrays import Floats, Ints, chunks
from clusterkit.vocabulary import listing


def smoothed(picture: Picture, size: int) -> Picture:
    """The median over `size` by `size` pixels of a page. A clear pixel counts as the nearest that
    is shown, so that its hidden colour leaks nowhere."""
    if size == 1:
        return picture
    from scipy import ndimage

    values, shown = _extended(picture.values, picture), picture.shown
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # for SciPy
    medians = ndimage.median_filter(values, size, axes=(0, 1))
    medians = medians.astype(picture.values.dtype, copy=False)
    if shown is not None:
        medians[~shown] = picture.values[~shown]
    return replace(picture, values=medians)


def _extended(values: NDArray[Any], picture: Picture) -> NDArray[Any]:
    if picture.shown is None:
        return values
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(
        ~picture.shown, return_distances=False, return_indices=True
    )
    return np.asarray(values[tuple(nearest)])


def pixel_labels(picture: Picture, source: Input, numbers: Ints, model: Model) -> Ints:
    """`numbers` are the clusters of the distinct pixels in `source`. A clear pixel gets 0."""
    assert source.repeats is not None
    labels = picture.spread(looked_up(numbers.astype(np.min_scalar_type(model.k)), source.repeats))
    if model.smooth == 1:
        return labels
    places = _extended(picture.spread(source.repeats), picture)
    best, most = labels.copy(), np.full(labels.shape, -1, np.float32)
    for cluster, votes in enumerate(model.local_votes(source.rows, numbers, places), 1):
        wins = (votes > most) | ((votes == most) & (labels == cluster))
        best[wins], most[wins] = cluster, votes[wins]
    return np.where(labels > 0, best, labels)


def pixel_counts(labels: Ints, k: int) -> Ints:
    """Of the pixels with no cluster, then of those in each."""
    flat = labels.ravel(order="K")
    counts = (np.bincount(flat[part], minlength=k + 1) for part in chunks(len(flat), 1))
    return np.asarray(sum(counts))


def cluster_colours(picture: Picture, labels: Ints, model: Model) -> Floats:
    """The centres or, where those are directions or z-scores, the mean of each cluster's pixels."""
    preparation = model.preparation
    if preparation.distance.power and not preparation.step(StandardizeRows):
        return model.centres
    sums = np.zeros((model.k + 1, picture.bands))
    for part in chunks(len(labels), picture.values[0].size):
        has_cluster = labels[part] > 0
        np.add.at(sums, labels[part][has_cluster], picture.values[part][has_cluster].astype(float))
    return sums[1:] / np.maximum(pixel_counts(labels, model.k)[1:, None], 1)


def matched(picture: Picture, model: Model) -> Picture:
    """With the bands and the depth of the picture that the model was fitted on."""
    wanted = model.columns
    if picture.is_rgb and picture.depth == "16-bit" and model.schema.units == ["8-bit"] * 3:
        picture = _in_bytes(picture)
    values, warnings = picture.values, picture.warnings
    if wanted == RGB and picture.bands == 1:
        values = values.repeat(3, axis=-1)
    elif picture.bands > len(wanted) and wanted == (RGB if picture.is_rgb else GREY):
        values = values[..., : len(wanted)]
        taken = f"only the first {len(wanted)} of the {picture.bands} bands of {picture.name}"
        warnings += (f"the model takes {listing(wanted)}, so it sees {taken}",)
    elif not _are_bands(wanted) or len(wanted) != picture.bands:
        ours, theirs = listing(picture.schema.names), listing(wanted)
        raise DataError(f"{picture.name} has {ours}, but the model takes {theirs}")
    if values is not picture.values:
        picture = replace(picture, values=values, is_rgb=wanted == RGB, warnings=warnings)
        picture = replace(picture, icc_profile=None, band_metadata=None)
    for difference in model.schema.differences(Schema(wanted, picture.schema.units)):
        raise DataError(f"{picture.name}: {difference}")
    return picture


def _in_bytes(picture: Picture) -> Picture:
    """16-bit colour as a screen shows it."""
    values, alpha = (picture.values >> 8).astype(np.uint8), picture.alpha
    alpha = None if alpha is None else (alpha >> 8).astype(np.uint8)
    message = f"the model is of 8-bit colour, so it sees only the upper 8 bits of {picture.name}"
    warnings = (*picture.warnings, message)
    return replace(
        picture, values=values, alpha=alpha, marks=(), band_metadata=None, warnings=warnings
    )


def _are_bands(columns: list[str]) -> bool:
    """Whether a model's columns are known by their places, as a table's named columns are not."""
    bands = band_names(len(columns))
    return columns in (GREY, bands, RGB + bands[3:], Schema.unnamed(len(columns)).names)
