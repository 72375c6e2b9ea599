import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

import clusterkit as ck
from clusterkit.data import preparation
from clusterkit.support import limits

COLOURS = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200]])
BANDS = np.arange(36)[None].repeat(24, 0) // 12


def noisy(levels, seed=0, spread=3):
    values = np.asarray(levels)[BANDS]
    return values + np.random.default_rng(seed).integers(-spread, spread + 1, values.shape)


PHOTO = noisy(COLOURS).astype(np.uint8)
GREY = noisy([40, 120, 210]).astype(np.uint8)


def read(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB") if image.mode == "P" else image)


def agreement(labels, truth=BANDS):
    """The share of pixels in their band's commonest cluster, if those differ."""
    usual = [np.bincount(labels[truth == band]).argmax() for band in range(3)]
    return (len(set(usual)) == 3) * np.mean(labels == np.array(usual)[truth])


@pytest.mark.parametrize("start", ["plus", "uniform"])
@given(seed=st.integers(0, 999), channels=st.integers(1, 3))
def test_kmeans_gives_the_labels_of_the_reshaped_pixels(start, seed, channels):
    draws = np.random.default_rng(seed)
    image = draws.random((40, channels))[draws.integers(0, 40, (13, 17))]
    L, centers = ck.segment(image, 3, start=start, seed=seed)
    IDX, C, *_ = ck.kmeans(image.reshape(-1, channels, order="F"), 3, start=start, seed=seed)
    assert L.ravel(order="F").tolist() == IDX.tolist()
    np.testing.assert_allclose(centers, C)
    assert L.shape == (13, 17)


@pytest.mark.parametrize("image", [PHOTO, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize("keywords", [{}, {"start": "plus"}, {"exponent": 1.5, "max_iter": 4}])
@pytest.mark.filterwarnings("ignore:.*(converge|poor minimum)")
def test_fcm_gives_the_labels_of_the_reshaped_pixels(image, keywords):
    L, centers = ck.segment(image, 4, "fcm", **keywords)
    result = ck.fcm(image.reshape(BANDS.size, -1, order="F").astype(float), 4, **keywords)
    assert L.ravel(order="F").tolist() == result.IDX.tolist()
    np.testing.assert_allclose(centers, result.center, rtol=1e-6)


def test_a_sampled_start_is_drawn_among_all_the_pixels():
    L, _ = ck.segment(PHOTO, 5, start="sample")
    IDX = ck.kmeans(PHOTO.reshape(-1, 3, order="F"), 5, start="sample").IDX
    assert L.ravel(order="F").tolist() == IDX.tolist()


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_smoothing_sees_through_salt_and_pepper(method):
    truth, draws = BANDS.repeat(4, 0).repeat(4, 1), np.random.default_rng(1)
    image = np.array([60, 130, 190], np.uint8)[truth]
    is_hit = draws.random(truth.shape) < 0.25
    image[is_hit] = draws.choice([0, 255], is_hit.sum())
    assert agreement(ck.segment(image, 3, method)[0], truth) < 0.85
    assert agreement(ck.segment(image, 3, method, smooth=3)[0], truth) > 0.95


def test_lab_has_the_published_values_of_white_and_red():
    lab = preparation.to_lab(np.array([[1.0, 1, 1], [1, 0, 0]]))
    np.testing.assert_allclose(lab, [[100, 0, 0], [53.24, 80.09, 67.20]], atol=0.01)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.png", Image.fromarray(PHOTO)),
        ("a.tif", Image.fromarray(PHOTO)),
        ("a.png", Image.fromarray(PHOTO).quantize(30)),
        ("a.png", Image.fromarray(GREY)),
        ("a.png", Image.fromarray(GREY.astype(np.uint16) * 250)),
        ("a.tif", Image.fromarray(GREY.astype(np.float32) / 7)),
    ],
)
def test_each_pixel_takes_its_clusters_mean(cli, name, image):
    image.save(name)
    done = cli("kmeans", name, "-k", 3, "-o", f"out{name}")
    before, after = read(name), read(f"out{name}")
    assert (done.stdout, done.stderr.count("33.3%"), after.dtype) == ("", 3, before.dtype)
    for band in range(3):
        assert np.abs(after[band == BANDS] - before[band == BANDS].mean(axis=0)).max() < 0.501


def test_clear_pixels_are_left_out_and_stay_clear(cli):
    Image.fromarray(np.dstack([PHOTO, np.uint8([0, 255, 99])[BANDS]])).save("a.png")
    cli("kmeans", "a.png", "-k", 2, "-o", "b.png")
    cli("fcm", "a.png", "-c", 2, "--smooth", 3, "--emit", "idx", "-o", "c.png")
    assert (read("b.png")[..., 3] == read("a.png")[..., 3]).all()
    assert np.abs(read("b.png")[0, [12, 24], :3] - COLOURS[1:]).max() <= 1
    assert agreement(read("c.png")) == 1
    assert not read("c.png")[BANDS == 0].any()


def test_a_photograph_is_turned_as_its_exif_says(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PHOTO).save("a.jpg", exif=exif, quality=100, subsampling=0)
    cli("kmeans", "a.jpg", "-k", 3, "--emit", "idx", "-o", "b.png")
    assert agreement(read("b.png"), np.rot90(BANDS, -1)) == 1


def test_a_scan_keeps_its_resolution(cli):
    Image.fromarray(GREY).save("a.tif", dpi=(300, 300))
    cli("kmeans", "a.tif", "-k", 3, "-o", "b.png")
    with Image.open("b.png") as written:
        assert written.info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_pages_make_a_volume(cli):
    volume = np.dstack([GREY, GREY[:, ::-1], GREY // 2])
    first, *rest = (Image.fromarray(volume[..., page]) for page in range(3))
    first.save("a.tif", save_all=True, append_images=rest)
    cli("kmeans", "a.tif", "-k", 3, "--emit", "idx", "-o", "b.tif")
    with Image.open("b.tif") as written:
        pages = np.dstack([np.asarray(page) for page in ImageSequence.Iterator(written)])
    assert (pages == ck.segment(volume, 3, channels=False)[0]).all()
    assert "cannot hold a volume" in cli("kmeans", "a.tif", "-k", 3, "-o", "b.png").stderr


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_a_model_labels_another_picture(cli, method):
    Image.fromarray(PHOTO).save("a.png")
    Image.fromarray(noisy(COLOURS, 5).astype(np.uint8)[:, ::-1]).save("b.png")
    flags = "--color-space", "lab", "--smooth", 3, "--save-model", "m.json", "--plot", "p.png"
    cli(method, "a.png", "-k", 3, *flags, "--emit", "idx", "-o", "fit.png")
    cli("predict", "m.json", "b.png", "--emit", "idx", "-o", "new.png")
    assert (read("new.png")[:, ::-1] == read("fit.png")).all()
    saved = json.loads(Path("m.json").read_text())
    assert (saved["version"], saved["smooth"], saved["lab_white"]) == (2, 3, 255)
    np.testing.assert_allclose(sorted(saved["centres"], key=np.argmax), COLOURS, atol=1)
    assert read("p.png").std() > 0


def test_with_no_output_it_says_how_to_get_one(shell, tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    done = shell("cat a.png | clusterkit kmeans -k 3")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "#c81e1e" in done.stderr
    assert "-o FILE.png" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("kmeans cut.png -k 3 -o b.png", "cut.png"),
        ("kmeans a.png -k 3 -o a.png", "overwrite"),
        ("kmeans a.png -k 3 -o b.csv", "give -o a .png"),
        ("kmeans a.png -k 3 --emit idx -o b.jpg", "exact cluster numbers"),
        ("kmeans a.png -k 3 --smooth 2", "odd"),
        ("kmeans a.png -k 3 --columns 1", "for tables"),
        ("kmeans a.heic -k 3", "save it as JPEG"),
        ("evalclusters a.png -k 2:3", "a picture"),
    ],
)
def test_what_cannot_be_done_gets_one_line(cli, arguments, cause):
    Image.fromarray(PHOTO).save("a.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:400])
    Path("a.heic").write_bytes(b"\0\0\0\x18ftypheic")
    done = cli(*arguments.split())
    assert done.returncode
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert (read("a.png") == PHOTO).all()


def test_too_few_colours_are_called_so():
    with pytest.raises(ck.DataError, match="3 clusters from 2 colours"):
        ck.segment([[0, 9], [9, 9]], 3)


def test_too_many_pixels_are_refused(cli, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 100)
    Image.fromarray(PHOTO).save("a.png")
    assert "100" in cli("kmeans", "a.png", "-k", 3).stderr.splitlines()[0]


@pytest.mark.parametrize("suffix", ["webp", "bmp", "gif"])
def test_other_formats_are_read(cli, suffix):
    flat = COLOURS.astype(np.uint8)[BANDS]
    Image.fromarray(flat).save(f"a.{suffix}", lossless=True)
    assert cli("kmeans", f"a.{suffix}", "-k", 3, "-o", "b.png", "-q").stderr == ""
    assert (read("b.png") == flat).all()


def test_an_animation_gives_its_first_frame_and_a_warning(cli):
    Image.fromarray(GREY).save("a.gif", save_all=True, append_images=[Image.fromarray(~GREY)])
    assert "animation" in cli("kmeans", "a.gif", "-k", 3, "-o", "b.png").stderr
    assert np.abs(np.atleast_3d(read("b.png"))[0, 0].astype(int) - 40).max() <= 1


def test_a_table_that_opens_with_bm_is_no_bitmap(cli):
    Path("a.csv").write_text("BMI,weight,height\n20,60,170\n30,90,171\n31,95,175\n")
    assert cli("kmeans", "a.csv", "-k", 2).stdout.startswith("BMI,weight,height,cluster")


@pytest.mark.parametrize("flags", ["--distance cosine", "--standardize-rows"])
def test_centres_that_are_no_colours_are_painted_as_means(cli, flags):
    Image.fromarray(PHOTO).save("a.png")
    cli("kmeans", "a.png", "-k", 3, *flags.split(), "-o", "b.png")
    assert np.abs(read("b.png") - COLOURS[BANDS]).max() <= 1


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_pixels_with_no_data_are_clear_in_a_png(cli, kind):
    Image.fromarray(np.array([0, 100, 200], kind)[BANDS]).save("a.png")
    cli("kmeans", "a.png", "-k", 2, "--na", 100, "-o", "b.png")
    assert ((ck.segment("b.png", 2)[0] == 0) == (BANDS == 1)).all()
