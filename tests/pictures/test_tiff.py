import gzip
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import clusterkit as ck
from clusterkit.pictures.picture_files import read_picture
from clusterkit.support import limits

HALVES = np.arange(8)[None].repeat(6, 0) // 4
KINDS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
GEO = [
    (33550, "d", 3, (30.0, 30.0, 0.0)),
    (33922, "d", 6, (0.0, 0.0, 0.0, 5e5, 4e6, 0.0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
    (34736, "d", 1, (6378137.0,)),
    (34737, "s", 0, "Réseau|".encode()),
]


def halves(left, right, kind="u1"):
    return np.array([left, right], kind)[HALVES]


def save(values, name="a.tif", no_data=None, tags=(), **settings):
    """Bands come last, and are no colours unless `settings` say so."""
    tags = [*tags, *[(42113, "s", 0, no_data)] * (no_data is not None)]
    usual = {"photometric": "minisblack", "metadata": None}
    usual |= {"planarconfig": "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(name, values, extratags=tags, **usual | settings)


def tag(name, code):
    with tifffile.TiffFile(name) as tiff:
        return tiff.pages.first.tags.valueof(code)


def centres(cli, *flags):
    done = cli("kmeans", "a.tif", "-k", 2, "--emit", "C", "-q", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    return sorted([float(cell) for cell in line.split(",")] for line in done.stdout.split()[1:])


@given(
    kind=st.sampled_from(KINDS),
    shape=st.tuples(st.integers(1, 20), st.integers(2, 20), st.integers(1, 9)),
    is_planar=st.booleans(),
    tile=st.sampled_from([None, (16, 16)]),
    compression=st.sampled_from([None, "lzw", "zstd", "packbits"]),
    byteorder=st.sampled_from("<>"),
)
def test_two_kinds_of_pixel_come_out_as_they_went_in(
    cli, kind, shape, is_planar, tile, compression, byteorder
):
    settings = {"tile": tile, "compression": compression, "byteorder": byteorder}
    low, high = (-6e4, 0.5) if "f" in kind else (np.iinfo(kind).min, np.iinfo(kind).max)
    high -= high % 2**12 if high > 2**53 else 0  # a double must hold it
    values = np.full(shape, low, kind)
    values[:, 0, -1] = high
    if shape[2] == 1:
        save(values[..., 0], **settings)
    elif is_planar:
        save(np.moveaxis(values, 2, 0), planarconfig="separate", **settings)
    else:
        save(values, **settings)
    assert cli("kmeans", "a.tif", "-k", 2, "-o", "b.tif").returncode == 0
    for name in "a.tif", "b.tif":
        np.testing.assert_array_equal(read_picture(name).values, values, strict=True)


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize("axes", ["CYX", "ZCYX", "TZCYX"])
def test_channels_are_bands_and_other_axes_are_pages(cli, kind, axes):
    shape = (2, 3, 4, 6, 8)[-len(axes) :]
    stored = np.arange(np.prod(shape), dtype="u2").reshape(shape)
    tifffile.imwrite("a.tif", stored, kind=kind, photometric="minisblack", metadata={"axes": axes})
    expected = stored.reshape(-1, 4, 6, 8).transpose(2, 3, 0, 1).squeeze()
    np.testing.assert_array_equal(read_picture("a.tif").values, expected)
    cli("kmeans", "a.tif", "-k", 2, "-o", "b.tif")
    assert read_picture("b.tif").values.shape == expected.shape


def test_of_several_pictures_the_first_is_read_with_a_warning(cli):
    with tifffile.TiffWriter("a.tif", kind="ome") as tiff:
        tiff.write(halves(1, 9))
        tiff.write(halves(3, 5)[:5])
    done = cli("kmeans", "a.tif", "-k", 2, "--emit", "C")
    assert "holds 2 pictures" in done.stderr
    assert sorted(done.stdout.split()) == ["1", "9", "grey"]


def test_a_complex_sample_is_two_bands(cli):
    save(halves(1 + 2j, 3 - 4j, "c8"))
    assert centres(cli) == [[1, 2], [3, -4]]


def test_overviews_are_passed_over_and_masks_hide(cli):
    values = halves(10, 200)
    values[0] = 99
    with tifffile.TiffWriter("a.tif") as tiff:
        for step, reduced in (1, 0), (3, 1):
            small = values[::step, ::step]
            tiff.write(small, subfiletype=reduced, metadata=None)
            tiff.write(small != 99, subfiletype=4 + reduced, photometric="mask", metadata=None)
    assert centres(cli) == [[10], [200]]


def test_a_smaller_page_is_no_overview_unless_it_says_so(cli):
    save(halves(10, 200))
    save(halves(10, 200)[::2, ::2], append=True)
    assert "differ in size" in cli("kmeans", "a.tif", "-k", 2).stderr


@pytest.mark.parametrize("mode", ["1", "LA", "P", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_colours_and_turns_are_as_pillow_shows_them(cli, mode, turn):
    noise = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
    image = Image.fromarray(noise if mode in ("LA", "RGBA") else noise[..., :3]).convert(mode)
    image.save("a.tif", tiffinfo={274: turn}, compression="tiff_lzw")
    picture, shown = read_picture("a.tif"), {"1": "L", "LA": "LA", "RGBA": "RGBA"}.get(mode, "RGB")
    with Image.open("a.tif") as stored:
        expected = np.atleast_3d(ImageOps.exif_transpose(stored).convert(shown))
    read = picture.values if picture.alpha is None else np.dstack([picture.values, picture.alpha])
    np.testing.assert_array_equal(read, expected)


def test_alpha_is_no_band_and_is_divided_out(cli):
    values = halves([10, 20, 30, 51, 7], [200, 0, 9, 255, 8])
    save(values, photometric="rgb", extrasamples=["assocalpha", "unspecified"])
    assert centres(cli) == [[50, 100, 150, 7], [200, 0, 9, 8]]
    cli("kmeans", "a.tif", "-k", 2, "-o", "b.tif")
    assert (read_picture("b.tif").alpha == values[..., 3]).all()


@pytest.mark.parametrize("kind", ["u1", "u2"])
@pytest.mark.parametrize("output", ["b.tif", "b.png"])
def test_white_is_zero_looks_the_same_afterwards(cli, kind, output):
    top = np.iinfo(kind).max
    save(halves(10, 200, kind), photometric="miniswhite")
    cli("kmeans", "a.tif", "-k", 2, "-o", output)
    written = imagecodecs.imread(output) if output == "b.png" else tifffile.imread(output)
    brightness = top - written if output == "b.tif" and tag(output, 262) == 0 else written
    assert (brightness == top - halves(10, 200, kind)).all()


@pytest.mark.parametrize("by_tag", [True, False])
@pytest.mark.parametrize(
    ("kind", "mark", "text"),
    [
        ("f4", -9999, "-9999"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.7976931348623157e+308"),
        ("f2", np.nan, "nan"),
        ("i2", -9999, "-9999.0"),
        ("u8", 2**64 - 1, "18446744073709551615"),
        ("u1", 0, "0"),
    ],
)
def test_no_data_is_left_out_and_stays_so(cli, kind, mark, text, by_tag):
    values = halves([10, 11], [20, 21], kind)
    values[0] = mark
    save(values, no_data=text if by_tag else None)
    flags = () if by_tag else ("--na", text)
    assert centres(cli, *flags) == [[10, 11], [20, 21]]
    done = cli("fcm", "a.tif", "-c", 2, "--smooth", 3, "--plot", "p.svg", "-o", "b.tif", *flags)
    assert "Left out: 8 pixels with no data" in done.stderr
    assert "Warning" not in done.stderr
    assert read_picture("b.tif").shown.tolist() == [[False] * 8] + [[True] * 8] * 5
    assert not ck.segment("a.tif", 2, na=None if by_tag else text)[0][0].any()


def test_a_mark_in_some_bands_is_a_value(cli):
    save(halves([0, 5], [7, 9], "i2"), no_data="0")
    assert centres(cli) == [[0, 5], [7, 9]]
    save(halves([-9999, 5], [7, 9], "i2"), no_data="-9999")
    assert "only some bands of 24 pixels" in cli("kmeans", "a.tif", "-k", 2).stderr


def test_a_tile_that_was_never_written_has_no_data(cli):
    tiles = [np.full((16, 16), 5, "i2"), None, np.full((16, 16), 9, "i2")]
    tags = [(42113, "s", 0, "32767")]
    tifffile.imwrite(
        "a.tif", iter(tiles), shape=(16, 48), dtype="i2", tile=(16, 16), extratags=tags
    )
    assert centres(cli) == [[5], [9]]


def test_lerc_keeps_its_gaps(cli):
    values, is_valid = halves(5, 9, "f4"), np.arange(48).reshape(6, 8) % 5 > 0
    strips = (imagecodecs.lerc_encode(values[at], masks=is_valid[at]) for at in np.s_[:3, 3:])
    layout = {"shape": (6, 8), "dtype": "f4", "rowsperstrip": 3, "compression": "lerc"}
    tifffile.imwrite("a.tif", strips, metadata=None, **layout)
    assert (read_picture("a.tif").shown == is_valid).all()


def test_no_centre_is_written_as_the_mark(cli):
    values = halves(-1, 1, "i2")
    values[0] = 0
    save(values, no_data="0")
    cli("kmeans", "a.tif", "-k", 1, "-o", "b.tif")
    assert tag("b.tif", 42113) == "-32768"
    assert tifffile.imread("b.tif")[:2, 0].tolist() == [-32768, 0]


def test_where_the_centres_have_every_value_gaps_are_clear(cli):
    values = halves(np.arange(128), np.arange(128, 256))
    values[0] = 7
    save(values, no_data="7")
    cli("kmeans", "a.tif", "-k", 2, "-o", "b.tif")
    written = read_picture("b.tif")
    assert (written.alpha[:2, 0].tolist(), written.bands) == ([0, 255], 128)


@pytest.mark.parametrize(("emit", "no_data"), [("idx", "0"), ("rows", "-9999")])
def test_a_map_keeps_its_place(cli, emit, no_data):
    items = '<Item name="SCALE" sample="0">0.1</Item><Item name="STATISTICS_MEAN">3</Item>'
    others = [(274, "H", 1, 6), (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    save(halves(5, 9, "i2"), no_data="-9999", tags=GEO + others, byteorder=">")
    done = cli("kmeans", "a.tif", "-k", 2, "--emit", emit, "-o", "b.tif", "-q")
    assert [tag("b.tif", code) for code, *_ in GEO] == [tag("a.tif", code) for code, *_ in GEO]
    assert (tag("b.tif", 42113), tifffile.imread("b.tif").shape) == (no_data, (6, 8))
    metadata = tag("b.tif", 42112) or ""
    assert ("SCALE" in metadata, "STATISTICS" in metadata) == (emit == "rows", False)
    assert done.stderr == ""
    assert "no geo tags" in cli("kmeans", "a.tif", "-k", 2, "--emit", "idx", "-o", "b.png").stderr


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_many_bands_are_modelled_plotted_and_predicted(cli, method):
    values = halves(np.arange(40) + 1000, np.arange(40) + 5000, "u2")
    save(values)
    save(np.moveaxis(values[:, ::-1], 2, 0), "b.tif", planarconfig="separate")
    flags = "--save-model", "m.json", "--plot", "p.svg", "--emit", "idx", "-o", "fit.png"
    done = cli(method, "a.tif", "-k", 2, *flags)
    assert "40 bands of 16-bit" in done.stderr
    assert "of 40 bands)" in done.stderr
    assert "bands 34, 21, 7 as RGB" in Path("p.svg").read_text()
    labels = imagecodecs.imread("fit.png")
    assert labels[0, 0] != labels[0, -1]
    for command in ("predict", "m.json"), (method, "--start", "m.json"):
        cli(*command, "b.tif", "--emit", "idx", "-o", f"{command[0]}.tif")
        assert (tifffile.imread(f"{command[0]}.tif")[:, ::-1] == labels).all()
    save(values[..., :39], "c.tif")
    assert "but the model takes" in cli("predict", "m.json", "c.tif").stderr


@pytest.mark.parametrize(
    ("fitted", "new", "photometric", "doubt"),
    [
        (([9, 9, 9], [99, 99, 99]), halves([3000] * 3, [25000] * 3, "u2"), "rgb", "upper 8 bits"),
        (([9, 9, 9], [99, 99, 99]), halves([9, 9, 9, 7, 7], [99] * 5), "rgb", "first 3 of the 5"),
        ((9, 99), halves([9, 99], [99, 9]), "minisblack", "first 1 of the 2"),
        ((9, 99), halves(246, 156), "miniswhite", None),
    ],
)
def test_a_model_of_bytes_sees_what_it_knows(cli, fitted, new, photometric, doubt):
    Image.fromarray(halves(*fitted)).save("a.png")
    cli("kmeans", "a.png", "-k", 2, "--save-model", "m.json")
    extras = ["unspecified"] * 2 if new.shape[-1] == 5 else None
    save(new, photometric=photometric, extrasamples=extras)
    done = cli("predict", "m.json", "a.tif", "-q", "-o", "b.tif")
    assert (tifffile.imread("b.tif") == halves(*fitted)).all()
    assert doubt in " ".join(done.stderr.split()) if doubt else not done.stderr


def test_signed_bytes_are_not_taken_for_unsigned(cli):
    save(halves(100, 156))
    cli("kmeans", "a.tif", "-k", 2, "--save-model", "m.json")
    assert json.loads(Path("m.json").read_text())["units"] == ["8-bit"]
    save(halves(100, -100, "i1"))
    assert "signed 8-bit" in cli("predict", "m.json", "a.tif").stderr


def test_deep_colour_goes_whole_into_a_png(cli):
    values = halves([1000, 2000, 3000], [40000, 50000, 60001], "u2")
    save(values, photometric="rgb")
    cli("kmeans", "a.tif", "-k", 2, "-o", "b.png")
    assert (imagecodecs.imread("b.png") == values).all()


def test_a_gzipped_picture_is_a_picture(cli):
    save(halves(5, 9))
    Path("a.tif").write_bytes(gzip.compress(Path("a.tif").read_bytes()))
    assert centres(cli) == [[5], [9]]


@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "deflate"])
@pytest.mark.parametrize("share", [0.003, 0.4, 0.9])
def test_a_file_cut_short_is_never_filled_in(cli, compression, share):
    noise = np.random.default_rng(0).integers(0, 256, (3, 40, 40), np.uint8)
    save(noise, planarconfig=None, compression=compression, rowsperstrip=8)
    whole = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(whole[: int(share * len(whole))])
    done = cli("kmeans", "a.tif", "-k", 2)
    assert done.stderr.startswith("Error: a.tif cannot be read as TIFF")
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({256: 60_000, 257: 60_000}, "3,600,000,000 pixels"),
        ({256: 10_000, 257: 10_000, 277: 200}, "20,000,000,000 samples"),
        ({322: 60_000, 323: 60_000}, "3,600,000,000 pixels"),
    ],
)
def test_the_header_alone_tells_that_it_is_too_large(cli, claims, cause):
    save(halves([1, 2], [3, 4]), tile=(16, 16), compression="deflate")
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        for code, value in claims.items():
            tiff.pages.first.tags[code].overwrite(value)
    assert cause in cli("kmeans", "a.tif", "-k", 2).stderr


def test_channels_do_not_count_as_pixels(cli, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", HALVES.size)
    stored = np.moveaxis(halves([1, 2], [3, 4]), 2, 0)
    tifffile.imwrite("a.tif", stored, kind="imagej", metadata={"axes": "CYX"})
    assert centres(cli) == [[1, 2], [3, 4]]
