"""TIFF, through tifffile: which pages are the picture, what their samples mean, and writing."""

import io
import logging
import math
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from clusterkit.errors import DataError
from clusterkit.pictures.picture import (
    Canvas,
    Painting,
    Picture,
    as_sample,
    check_size,
    full_scale,
    stacked,
)

# Pixel scale, Intergraph's matrix, tie points, transformation, the three of keys, and RPCs.
_GEO_TAGS = 33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844
_ORIENTATION, _X_RESOLUTION, _INK_SET, _GDAL_METADATA, _NO_DATA = 274, 282, 332, 42112, 42113
_BAND_AXES = "CES"  # channels, wavelengths and samples
_PLAIN_SERIES = "generic", "uniform", "geotiff"  # of files that do not say what their pages are
_ALPHAS = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_JPEGS = COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY
_UNITS_AN_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_CLASSIC_BYTES = 2**32 - 2**25  # past this, the offsets need BigTIFF
_ONE_READER = threading.Lock()  # the process has one log, which does not say whose file it means


def decode(content: io.BytesIO, form: str, name: str, threads: int) -> Picture:
    # Some files name others that hold more of their planes. Only the one given is opened.
    with _refusing_losses() as check, TiffFile(content, _multifile=False) as tiff:
        check()
        first = tiff.pages.first
        if _needs_pillow(first):
            from clusterkit.pictures import pillow_formats

            picture = pillow_formats.decode(io.BytesIO(content.getvalue()), form, name, threads)
            return replace(picture, georeference=_georeference(first))
        series = [each for each in tiff.series if _is_whole(each.keyframe)] or tiff.series[:1]
        check()
        kind = series[0].kind
        if kind in _PLAIN_SERIES or (kind == "shaped" and len(tiff.series) > 1):
            return _of_pages(tiff, series[0].keyframe, name, threads)
        picture = _of_series(series[0], name, threads)
        message = f"{name} holds {len(series):,} pictures, and only the first is read"
        return replace(picture, warnings=picture.warnings + (message,) * (len(series) > 1))


@contextmanager
def _refusing_losses() -> Iterator[Callable[[], None]]:
    """tifffile fills what it cannot read with zeros, and says so only in its log.

    This raises that as an error at the end, or sooner if the function that it gives is called."""
    losses: list[str] = []

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            losses.append(record.getMessage())

    def check() -> None:
        for loss in losses:
            if not re.search("TiffTag|circular reference", loss):  # which cost no pixel
                raise ValueError(re.sub(r"<[^>]*> ?|\.? Missing data are filled| padded", "", loss))

    listener = Listener(logging.ERROR)
    with _ONE_READER:
        tifffile.logger().addHandler(listener)
        try:
            yield check
            check()
        finally:
            tifffile.logger().removeHandler(listener)


def _needs_pillow(page: TiffPage) -> bool:
    """For colours that tifffile does not turn into RGB, and for old schemes that it lacks."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel == 3:
        return page.compression not in _JPEGS or page.planarconfig != 1
    is_lab = page.photometric == PHOTOMETRIC.CIELAB and page.samplesperpixel == 3
    old = COMPRESSION.OJPEG, COMPRESSION.THUNDERSCAN
    return (is_lab and page.bitspersample == 8) or page.compression in old


def _is_whole(page: TiffPage) -> bool:
    """Whether it is neither an overview nor a mask."""
    return not (page.is_reduced or page.is_mask)


def _of_pages(tiff: TiffFile, main: TiffPage, name: str, threads: int) -> Picture:
    every = [page.aspage() for page in tiff.pages]
    pages = [page for page in every if _is_whole(page) and page.size] or [main]
    masks = [page for page in every if page.is_mask and not page.is_reduced]
    if len({tuple(sorted(page.shaped[2:4])) for page in pages + masks}) > 1:
        raise DataError(f"the pages of {name} differ in size, so they make no volume")
    pixels = sum(math.prod(page.shaped[1:4]) for page in pages)
    _check_header(pixels, max(page.samplesperpixel for page in pages), pages + masks)
    pictures = []
    for number, page in enumerate(pages):
        picture = _read(page, page, name, threads)
        if masks:  # one for each page, or one for all
            mask = masks[min(number, len(masks) - 1)]
            is_void = ~_arranged(mask.asarray(maxworkers=threads), mask.axes).any(axis=-1)
            is_void = is_void if picture.is_void is None else is_void | picture.is_void
            picture = replace(picture, is_void=is_void)
        pictures.append(_upright(picture, page))
    return stacked(pictures, name)


def _of_series(series: tifffile.TiffPageSeries, name: str, threads: int) -> Picture:
    """A series of ImageJ, OME or a microscope, which says which of its pages are channels."""
    sizes = zip(series.axes, series.shape, strict=True)
    bands = math.prod(size for axis, size in sizes if axis in _BAND_AXES)
    _check_header(math.prod(series.shape) // bands, bands, [series.keyframe])
    return _upright(_read(series, series.keyframe, name, threads), series.keyframe)


def _check_header(pixels: int, bands: int, pages: list[TiffPage]) -> None:
    check_size(pixels, bands)
    for page in pages:  # a tile is decoded whole, however little of it the picture covers
        check_size(page.tilewidth * page.tilelength * page.tiledepth, page.shaped[-1])


def _read(holder: Any, page: TiffPage, name: str, threads: int) -> Picture:
    """`holder` is a page or a series, and `page` has its tags."""
    text, kind = page.tags.valueof(_NO_DATA), page.dtype
    kind = np.dtype(np.uint8) if kind is None or kind.kind == "b" else kind.type().real.dtype
    mark = None if text is None else as_sample(str(text).replace(",", "."), kind)
    # A tile that was never written has no data.
    stored = holder.asarray(maxworkers=threads, fillvalue=0 if mark is None else mark)
    if holder is page and page.compression == COMPRESSION.LERC and kind.kind == "f":
        _restore_lerc_gaps(stored.reshape(page.shaped, copy=False), page)
    values = _arranged(stored, holder.axes)
    if values.dtype.kind in "bc":  # a complex sample is two bands, its real and imaginary parts
        values = values.astype(kind) if values.dtype == bool else values.view(kind)
    picture = Picture(values, name=name, **_tags(page))
    marks = [] if mark is None else [mark]
    if picture.bands != page.samplesperpixel:  # a page's tags speak of its own samples alone
        return picture.marked(marks)
    return _as_seen(_with_alpha(picture, page).marked(marks), page)


def _restore_lerc_gaps(stored: NDArray[Any], page: TiffPage) -> None:
    """LERC keeps NaN in a mask beside each tile, which tifffile drops, leaving zeros."""
    from imagecodecs import lerc_decode

    segments: Any = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts)
    for data, number in segments:
        if data and (is_valid := lerc_decode(data, masks=True)[1]) is not None:
            plane, depth, top, left, _ = page.decode(None, number)[1]
            rows, columns = is_valid.shape[-2:]
            tile = stored[plane, depth, top : top + rows, left : left + columns]
            is_gap = ~np.moveaxis(is_valid.reshape(-1, rows, columns), 0, -1)
            np.copyto(tile, np.nan, where=is_gap[: tile.shape[0], : tile.shape[1]])


def _arranged(stored: NDArray[Any], axes: str) -> NDArray[Any]:
    """As (rows, columns, bands), or with every other axis as pages before the bands."""
    bands = [at for at, axis in enumerate(axes) if axis in _BAND_AXES]
    others = [at for at in range(len(axes)) if at not in bands]
    plane = [axes.index(axis) for axis in "YX"] if {*"YX"} <= {*axes} else others[-2:]
    pages = [at for at in others if at not in plane]
    rows, columns = (1, 1, *(stored.shape[at] for at in plane))[-2:]
    depth = math.prod(stored.shape[at] for at in pages)
    shape = rows, columns, *[depth] * (depth > 1), -1
    return np.ascontiguousarray(stored.transpose(plane + pages + bands)).reshape(shape)


def _tags(page: TiffPage) -> dict[str, Any]:
    per_inch = _UNITS_AN_INCH.get(page.resolutionunit, 0) * (_X_RESOLUTION in page.tags)
    dpi = tuple(per_inch * dots for dots in page.resolution)
    metadata = str(page.tags.valueof(_GDAL_METADATA, ""))
    # The bands' names, scales and units hold for the centres too, but their statistics do not.
    metadata = re.sub(r'\s*<Item name="STATISTICS_.*?</Item>', "", metadata)
    return {
        "dpi": dpi if all(dots > 0 for dots in dpi) else None,
        "icc_profile": page.iccprofile if isinstance(page.iccprofile, bytes) else None,
        "georeference": _georeference(page),
        "band_metadata": metadata.encode() or None,
    }


def _georeference(page: TiffPage) -> tuple[Any, ...]:
    """As tifffile's writer takes tags. Text is kept as bytes, since the keys point into it."""
    tags = (tag for code in _GEO_TAGS if (tag := page.tags.get(code)) is not None)
    return tuple(
        (*tag.astuple()[:4], True)
        if tag.dtype == tifffile.DATATYPE.ASCII
        else (tag.code, tag.dtype, tag.count, np.ravel(tag.value).tolist(), True)
        for tag in tags
    )


def _with_alpha(picture: Picture, page: TiffPage) -> Picture:
    """Alpha is no band. A fourth sample of RGB is alpha unless the file says what else it is."""
    extras: tuple[int, ...] = page.extrasamples
    if not extras and page.photometric == PHOTOMETRIC.RGB and picture.bands == 4:
        extras = (EXTRASAMPLE.UNASSALPHA,)
    at = next((at for at, extra in enumerate(extras, -len(extras)) if extra in _ALPHAS), None)
    if at is None or picture.bands <= len(extras):
        return picture
    values, alpha = np.delete(picture.values, at, axis=-1), picture.values[..., at].copy()
    if extras[at] == EXTRASAMPLE.ASSOCALPHA:  # the colours are stored multiplied by it
        top, colours = full_scale(values.dtype), values[..., : picture.bands - len(extras)]
        is_faint = (alpha > 0) & (alpha < top)
        plain = colours[is_faint] * np.float64(top) / alpha[is_faint, None]
        colours[is_faint] = plain if values.dtype.kind == "f" else np.minimum(plain, top)
    return replace(picture, values=values, alpha=alpha)


def _as_seen(picture: Picture, page: TiffPage) -> Picture:
    """Palettes and inks as RGB, and samples of under a byte on the scale of one."""
    values, alpha, meaning = picture.values, picture.alpha, page.photometric
    kind, bits = values.dtype, page.bitspersample
    seen = replace(picture, marks=(), band_metadata=None)  # those are of the stored samples
    if meaning == PHOTOMETRIC.PALETTE and page.colormap is not None:
        shift = 8 if page.colormap.max() > 255 else 0  # some writers store bytes there
        colours = (page.colormap.T >> shift).astype(np.uint8)
        if alpha is not None:
            alpha = (alpha * (255 / (2**bits - 1))).round().astype(np.uint8)
        return replace(seen, values=colours[values[..., 0]], alpha=alpha, is_rgb=True)
    if kind == np.uint8 and isinstance(bits, int) and bits < 8:
        levels = np.linspace(0, 255, 2**bits).round().astype(kind)
        values, alpha = levels[values], None if alpha is None else levels[alpha]
        picture = seen = replace(seen, values=values, alpha=alpha)
    if meaning == PHOTOMETRIC.MINISWHITE:
        # A byte of grey is a brightness. Deeper samples are measurements, and keep their values.
        if kind == np.uint8 and picture.bands == 1:
            return replace(seen, values=255 - values)
        return replace(picture, is_negative=True)
    is_cmyk = meaning == PHOTOMETRIC.SEPARATED and page.tags.valueof(_INK_SET, 1) == 1
    if is_cmyk and picture.bands >= 4 and kind in (np.uint8, np.uint16):
        top = int(full_scale(kind))
        light = (top - values[..., :3]).astype(np.uint32) * (top - values[..., 3:4])
        values = np.concatenate([((light + top // 2) // top).astype(kind), values[..., 4:]], -1)
        return replace(seen, values=values, is_rgb=True, icc_profile=None)
    is_rgb = meaning in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and picture.bands >= 3
    return replace(picture, is_rgb=is_rgb)


def _upright(picture: Picture, page: TiffPage) -> Picture:
    """Turned as its tag says, unless geo tags tie the pixels down as they are stored."""
    turn = page.tags.valueof(_ORIENTATION, 1)
    if turn not in range(2, 9) or picture.georeference:
        return picture

    def turned(plane: Any) -> Any:
        if plane is None:
            return None
        plane = plane.swapaxes(0, 1) if turn > 4 else plane
        return plane[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]

    planes = {name: turned(getattr(picture, name)) for name in ("values", "alpha", "is_void")}
    dpi = picture.dpi[::-1] if picture.dpi and turn > 4 else picture.dpi
    return replace(picture, dpi=dpi, **planes)


def lacks(canvas: Canvas, form: str) -> str | None:
    return None


def encode(painting: Painting, form: str, file: io.BytesIO) -> None:
    like, bands = painting.like, painting.palette.shape[1]
    is_marked = painting.as_numbers or (like.alpha is None and (painting.has_gaps or like.marks))
    mark = painting.free_value() if is_marked else None
    has_alpha = like.alpha is not None or (painting.has_gaps and mark is None)
    samples = painting.with_alpha() if has_alpha else painting.samples(mark or 0)
    tags = list(like.georeference)
    tags += [] if mark is None else [(_NO_DATA, "s", 0, str(mark.item()), False)]
    tags += [(_GDAL_METADATA, "s", 0, like.band_metadata, True)] if like.band_metadata else []
    extras = ["unspecified"] * (bands - (3 if like.is_rgb else 1)) + ["unassalpha"] * has_alpha
    is_single = samples.shape[-1] == 1
    tifffile.imwrite(
        file,
        samples[..., 0] if is_single else samples,
        bigtiff=samples.nbytes > _CLASSIC_BYTES,
        photometric="rgb" if like.is_rgb else "miniswhite" if like.is_negative else "minisblack",
        planarconfig=None if is_single else "contig",
        extrasamples=extras or None,
        compression="adobe_deflate",
        resolution=like.dpi and (float(like.dpi[0]), float(like.dpi[1])),
        iccprofile=like.icc_profile,
        extratags=tags,
        metadata=None,
        software=False,
    )
