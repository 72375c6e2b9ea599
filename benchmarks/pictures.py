"""Pictures against fuzzy-c-means, a scikit-learn script and libimagequant; and their growth."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import fcmeans
import imagequant
import numpy as np
import tifffile
from PIL import Image
from sklearn.datasets import load_sample_image

import clusterkit as ck
from benchmarks import fcm, peers
from benchmarks.timing import CLUSTERKIT, heading, row, timed, times, watched

SCRIPT = """
import sys
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

image = np.asarray(Image.open(sys.argv[1]))
model = KMeans(16, n_init=1, random_state=0).fit(image.reshape(-1, 3))
poster = model.cluster_centers_.round().astype(np.uint8)[model.labels_]
Image.fromarray(poster.reshape(image.shape)).save(sys.argv[2])
"""
PHOTOS = "china.jpg", "flower.jpg"


def enlarged(name: str) -> Image.Image:
    """12 megapixels, with grain, since enlarging alone would leave too few colours."""
    large = Image.fromarray(load_sample_image(name)).resize((4243, 2829), Image.Resampling.LANCZOS)
    grain = np.random.default_rng(0).integers(-4, 5, (2829, 4243, 3), np.int16)
    return Image.fromarray((np.asarray(large) + grain).clip(0, 255).astype(np.uint8))


def squared_error(image, copy) -> float:
    return float(np.mean((np.asarray(image, np.float32) - np.asarray(copy)) ** 2, dtype=float))


def grey_fcm() -> None:
    heading("FCM on 8-bit grey, 640 x 427, c = 4", "Picture", "Call", "Ours (s)", "fuzzy-c-means")
    for name in PHOTOS:
        grey = np.asarray(Image.fromarray(load_sample_image(name)).convert("L"))
        X, same = grey.reshape(-1, 1, order="F").astype(float), {"min_improvement": 0}
        ours = timed(partial(ck.segment, grey, 4, "fcm", start="random", max_iter=50, **same))[0]
        peer = peers.fuzzy_c_means("FCM", X, fcm.matlab_start(4, len(X)), 2, 50)[0]
        row(name, "same start, 50 iterations", ours, times(peer / ours))
        ours = timed(partial(ck.segment, grey, 4, "fcm"))[0]
        peer = timed(partial(fcmeans.FCM(n_clusters=4, random_state=0).fit, X))[0]
        row(name, "default", ours, times(peer / ours))


def poster(folder: Path) -> None:
    columns = "Ours (s)", "The script", "Our MB", "Its MB", "Our error over its"
    heading("12 megapixels to 16 colours, whole process", "Picture", *columns)
    source, ours, theirs = (folder / name for name in ("in.jpg", "ours.png", "theirs.png"))
    for name in PHOTOS:
        enlarged(name).save(source, quality=92)
        command = CLUSTERKIT, "kmeans", source, "-k", 16, "-o", ours
        seconds, peak = min(watched(*command), watched(*command))
        its_seconds, its_peak = watched(sys.executable, "-c", SCRIPT, source, theirs)
        own, its = (
            squared_error(Image.open(source), Image.open(path).convert("RGB"))
            for path in (ours, theirs)
        )
        row(name, seconds, times(its_seconds / seconds), round(peak), round(its_peak), own / its)


def palette() -> None:
    heading("256 colours", "Picture", "Ours (s)", "libimagequant", "Our error over its")
    pictures = {name: Image.fromarray(load_sample_image(name)) for name in PHOTOS}
    for name, image in (pictures | {"china.jpg, 12 megapixels": enlarged(PHOTOS[0])}).items():
        ours, (labels, centres) = timed(partial(ck.segment, np.asarray(image), 256), budget=3)
        peer, theirs = timed(partial(imagequant.quantize_pil_image, image, dithering_level=0))
        own = squared_error(image, centres.round().astype(np.uint8)[labels - 1])
        row(name, ours, times(peer / ours), own / squared_error(image, theirs.convert("RGB")))


def raster(path: Path, pixels: int, bands: int) -> None:
    """Five kinds of ground under noise, in 16 bits, with a margin that has no data."""
    draws = np.random.default_rng(0)
    kinds = draws.integers(1000, 9000, (5, bands), np.uint16)
    values = kinds[draws.integers(0, 5, (pixels // 500, 500))]
    values += draws.integers(0, 200, values.shape, np.uint16)
    values[:, :25] = 0
    layout = {"photometric": "minisblack", "planarconfig": "contig", "compression": "deflate"}
    tifffile.imwrite(path, values, extratags=[(42113, "s", 0, "0")], **layout)


def growth(folder: Path) -> None:
    heading("A TIFF in and out, k = 5, whole process", "Pixels", "Bands", "Seconds", "MB")
    source, output = folder / "in.tif", folder / "out.tif"
    for pixels, bands in (500_000, 10), (5_000_000, 10), (500_000, 100):
        raster(source, pixels, bands)
        command = CLUSTERKIT, "kmeans", source, "-k", 5, "-o", output
        seconds, peak = min(watched(*command), watched(*command))
        row(f"{pixels:,}", bands, seconds, round(peak))


def run() -> None:
    grey_fcm()
    with tempfile.TemporaryDirectory() as name:
        poster(Path(name))
        growth(Path(name))
    palette()
