"""`segment`: k-means or FCM on the pixels of a picture."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from clusterkit import options, places
from clusterkit.api.call import fit, starting_model
from clusterkit.api.results import Model, Result
from clusterkit.data.input import is_from
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.method import METHODS, Method
from clusterkit.options import ReadOptions
from clusterkit.pictures.picture import Picture
from clusterkit.pictures.segmentation import matched, pixel_labels, smoothed
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Workspace


def segment(
    image: Any,
    k: Any = None,
    method: Literal["kmeans", "fcm"] = "kmeans",
    *,
    smooth: int | None = None,
    color_space: Literal["rgb", "lab"] | None = None,
    channels: bool = True,
    na: str | float | Sequence[str | float] | None = None,
    **keywords: Any,
) -> tuple[Ints, Floats]:
    """Each pixel's cluster, from 1 and in the picture's shape, and the clusters' colours.

    >>> L, centers = segment([[0, 0, 9], [0, 9, 9]], start=[0, 9])
    >>> L.tolist(), centers.tolist()
    ([[1, 1, 2], [1, 2, 2]], [[0.0], [9.0]])

    `image` is (rows, columns), (rows, columns, channels), a volume with `channels=False`, a
    Pillow image or a path. A pixel gets 0 if it is clear, masked or NaN, or has a value of `na`
    in every band. `smooth=3` takes medians over 3 by 3 pixels before the fit, and smooths the
    clusters after it. Other keywords are the method's.
    """
    name = options.choice(method, tuple(METHODS), "method")
    places.refuse(places.PICTURE, *places.asked(keywords))
    if keywords.pop("nargout", None) is not None:
        places.refuse_as(places.PICTURE, "--nargout")
    if keywords.get("names") is not None:
        raise OptionError("segment gives the clusters' numbers alone, so leave out names")
    keywords |= {"color_space": color_space}
    model = starting_model(keywords.get("start"), name, keywords | {"smooth": smooth})
    picture = _as_picture(image, options.switch(channels, "channels"), keywords.get("threads"))
    picture = settled(picture, ReadOptions(na=() if na is None else na).na, model)  # type: ignore[arg-type]
    labels, result = fit_picture(picture, METHODS[name], k, model, smooth, keywords)
    return labels.astype(np.int64, order="C"), result.model.centres


def _as_picture(image: Any, channels: bool, threads: int | None) -> Picture:
    is_path = isinstance(image, str | os.PathLike)
    if not (is_path or is_from(image, "PIL")):
        return Picture.of_array(image, channels)
    if not channels:
        raise OptionError("channels=False is for arrays; a picture says itself what bands it has")
    if is_path:
        from clusterkit.pictures.picture_files import read_picture

        return read_picture(os.fspath(image), options.thread_count(threads))
    from clusterkit.pictures.pillow_formats import of_image

    return of_image(image)


def settled(picture: Picture, na: Sequence[str], model: Model | None) -> Picture:
    """As it is to be clustered: without the pixels that `na` marks, and as any model takes it."""
    picture = picture.without(na)
    picture = matched(picture, model) if model else picture
    for message in dict.fromkeys(picture.warnings):
        warn(DataWarning(message))
    return picture


def fit_picture(
    picture: Picture,
    method: Method,
    count: Any,
    model: Model | None,
    smooth: Any,
    keywords: dict[str, Any],
) -> tuple[Ints, Result]:
    """The labels, and the result for the distinct pixels. `model` is one to refit."""
    size = model.smooth if model else options.smoothing(smooth)
    picture = smoothed(picture, size)
    workspace = Workspace(options.byte_size(keywords.get("max_memory")))
    source = picture.as_input(keywords.get("threads"), workspace)
    if model:
        source.schema = replace(source.schema, names=model.columns)
    with picture.naming_pixels(source):
        result = fit(method, source, count, keywords)
    result.model.smooth = size
    return pixel_labels(picture, source, result.IDX, result.model), result


def label_picture(picture: Picture, model: Model, threads: int, workspace: Workspace) -> Ints:
    picture = smoothed(picture, model.smooth)
    source = picture.as_input(threads, workspace)
    with picture.naming_pixels(source):
        numbers = model.labels(source.rows, model.examine(source.rows).extent)
    return pixel_labels(picture, source, numbers, model)
