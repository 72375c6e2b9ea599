"""PNG, JPEG, WebP, BMP and GIF, through Pillow."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from clusterkit.errors import DataError, LimitError
from clusterkit.pictures.picture import Canvas, Painting, Picture, check_size, full_scale, stacked
from clusterkit.support import limits

_SETTINGS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "JPEG": {"quality": 95, "subsampling": 0},
}
_JPEG_SIDE, _MOST_DPI = 65_500, 65_535


def decode(content: io.BytesIO, form: str, name: str, threads: int) -> Picture:
    try:
        return of_image(Image.open(content, formats=[form.upper()]), name)
    except Image.DecompressionBombError:
        raise LimitError(f"{name} is past the limit of {limits.PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise DataError(f"{name} is damaged, or is a kind of {form} that is not read") from None


def of_image(image: Image.Image, name: str = "the picture") -> Picture:
    """A TIFF's pages make a volume. The later frames of other formats are not the picture."""
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    check_size(image.width * image.height * count, len(image.getbands()))
    dpi, size, pages = image.info.get("dpi"), image.size, list[Picture]()
    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    for page in ImageSequence.Iterator(image) if count > 1 else [image]:
        if sorted(page.size) != sorted(size):
            raise DataError(f"the pages of {name} differ in size, so they make no volume")
        pages.append(_of_page(page))
    # A camera's JPEG often carries a second picture, which is no animation.
    moves = image.format in ("GIF", "WEBP", "PNG") and getattr(image, "is_animated", False)
    warnings = (f"{name} is an animation, and only one frame of it is read",) * moves
    return replace(stacked(pages, name), dpi=dpi, icc_profile=profile, warnings=warnings)


def _of_page(page: Image.Image) -> Picture:
    page = ImageOps.exif_transpose(page)
    if page.mode[0] in "IF":  # grey of 16 bits or more, which `convert` would cut to 8
        values, key = np.asarray(page), page.info.get("transparency")
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return Picture(values[..., None], is_void=None if key is None else values == key)
    mode = "L" if page.mode in ("1", "L", "LA") else "RGB"
    if page.has_transparency_data:
        values = np.asarray(page.convert(f"{mode}A"))
        return Picture(values[..., :-1], values[..., -1], is_rgb=mode == "RGB")
    values = np.atleast_3d(np.asarray(page if page.mode == mode else page.convert(mode)))
    return Picture(values, is_rgb=mode == "RGB")


def lacks(canvas: Canvas, form: str) -> str | None:
    source, is_jpeg = canvas.source, form == "JPEG"
    kinds = (np.uint8,) if is_jpeg else (np.uint8, np.uint16)
    losses = {
        "a volume": len(source.shape) > 2,
        f"{canvas.bands:,} bands": canvas.bands not in (1, 3),
        "exact cluster numbers": is_jpeg and canvas.as_numbers,
        f"{canvas.clusters:,} cluster numbers": canvas.as_numbers and canvas.kind not in kinds,
        f"{source.depth} pixels": canvas.kind not in kinds,
        "clear pixels": is_jpeg and source.shown is not None,
        f"a side of over {_JPEG_SIDE:,} pixels": is_jpeg and max(source.shape) > _JPEG_SIDE,
    }
    return next((what for what, is_lost in losses.items() if is_lost), None)


def encode(painting: Painting, form: str, file: io.BytesIO) -> None:
    like, colours, settings = painting.like, painting.palette, dict(_SETTINGS[form])
    if like.is_negative:
        colours = colours.dtype.type(full_scale(colours.dtype)) - colours
        painting = replace(painting, palette=colours, like=replace(like, marks=()))
    settings |= {"icc_profile": like.icc_profile} if like.icc_profile else {}
    settings |= {"dpi": like.dpi} if like.dpi and max(like.dpi) <= _MOST_DPI else {}
    is_deep, is_grey = colours.dtype == np.uint16, colours.shape[1] == 1
    if form == "JPEG" or not (painting.has_gaps or like.alpha is not None):
        if form == "PNG" and not (is_deep or is_grey) and len(colours) <= 257:
            # With a palette the file is a third of the size, and as much sooner written.
            page = Image.fromarray(np.ascontiguousarray(painting.labels - 1, np.uint8))
            page.putpalette(colours[1:].tobytes())
            page.save(file, form, **settings)
            return
        samples = painting.samples()
    elif is_deep and is_grey and like.alpha is None and (key := painting.free_value()) is not None:
        # Pillow has no alpha for 16-bit grey, so one value stands for clear.
        samples, settings["transparency"] = painting.samples(key), int(key)
    else:
        samples = painting.with_alpha()
    if samples.shape[-1] == 1:
        Image.fromarray(samples[..., 0]).save(file, form, **settings)
    elif is_deep:  # which Pillow has no mode for
        from imagecodecs import png_encode

        file.write(png_encode(samples, level=settings["compress_level"]))
    else:
        Image.fromarray(samples).save(file, form, **settings)
