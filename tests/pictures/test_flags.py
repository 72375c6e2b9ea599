"""On a picture each flag acts or is refused, and each piece of advice works."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import clusterkit as ck
from clusterkit.api.call import FcmKeywords, KMeansKeywords
from clusterkit.cli.commands import commands
from clusterkit.pictures.picture import Picture
from clusterkit.support.memory import Workspace

NOISE = np.random.default_rng(0).integers(1, 256, (12, 16, 3), np.uint8)
NOISE[0, :4] = 7, 7, 7

REFUSED = {
    "columns": "--columns 1",
    "exclude": "--exclude 1",
    "show": "--show 1",
    "hide": "--hide 1",
    "weights": "--weights red",
    "categorical": "--categorical auto",
    "truth": "--truth red",
    "sizes": "--sizes equal",
    "silhouette": "--silhouette",
    "stability": "--stability",
    "missing": "--missing mean",
    "save": "--save all.mat",
    "report": "--report page.html",
    "plot_kind": "--plot-kind clusters --plot p.png",
    "plot_columns": "--plot-columns 1,2 --plot p.png",
    "scheduler": "--scheduler local",
    "header": "--no-header",
    "delimiter": "--delimiter tab",
    "decimal": "--decimal ,",
    "encoding": "--encoding utf-8",
    "skip_rows": "--skip-rows 0",
    "sheet": "--sheet 1",
    "variable": "--variable X",
    "output_format": "--output-format tsv -o b.png",
    "no_output_header": "--no-output-header",
}
# Each changes what the command writes, beside `--emit idx`.
ACTING = {
    "k": "-k 4",
    "c": "-c 4",
    "distance": {"kmeans": "--distance cityblock", "fcm": "--distance mahalanobis"},
    "cluster_volume": ("--distance mahalanobis", "--cluster-volume 2"),
    "start": "--start 1,1,1;9,9,9;99,99,99",
    "replicates": "--replicates 2",
    "max_iter": "--max-iter 1",
    "online_phase": ("--start sample --seed 1", "--online-phase"),
    "empty_action": ("--start 1,1,1;99,99,99;999,999,999", "--empty-action drop"),
    "refine": ("--start sample", "--refine"),
    "exponent": "--exponent 1.5",
    "min_improvement": "--min-improvement 1000",
    "min_membership": "--min-membership 0.6",
    "na": "--na 7",
    "standardize": "--standardize",
    "standardize_rows": "--standardize-rows",
    "log": "--log red",
    "color_space": "--color-space lab",
    "smooth": "--smooth 3",
    "seed": "--seed 5",
    "names": "--names a,b,c",
    "emit": "--emit rows",
    "output": "-o b.tif",
    "output_format": "--output-format jsonl",
    "no_output_header": "--no-output-header",
    "save_model": "--save-model new.json",
    "plot": "--plot p.svg",
    "display": "--display off",
    "quiet": "-q",
}
MEANS = {"threads", "max_memory"}  # which never change a result
STARTS = {"kmeans": "kmeans a.png -k 3", "fcm": "fcm a.png -c 3", "predict": "predict m.json a.png"}


def flags_of(command):
    return {flag.name for flag in commands.get_command(None, command).params} - {"source", "model"}


def cases(table):
    return [(command, name) for command in STARTS for name in table if name in flags_of(command)]


@pytest.fixture
def run(cli):
    Image.fromarray(NOISE).save("a.png")
    cli("fcm", "a.png", "-c", 3, "--save-model", "m.json")
    return lambda line: cli(*line.split())


@pytest.mark.parametrize("command", STARTS)
def test_every_flag_is_accounted_for(command):
    assert flags_of(command) <= {*REFUSED, *ACTING, *MEANS}


@pytest.mark.parametrize(("command", "name"), cases(REFUSED))
def test_a_flag_for_tables_is_refused(run, command, name):
    done = run(f"{STARTS[command]} {REFUSED[name]}")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert REFUSED[name].split()[0] in done.stderr


@pytest.mark.parametrize(("command", "name"), cases(ACTING))
def test_any_other_flag_acts(run, command, name):
    flags = ACTING[name][command] if isinstance(ACTING[name], dict) else ACTING[name]
    context, flag = ("", flags) if isinstance(flags, str) else flags

    def outcome(more):
        done = run(f"{STARTS[command]} --emit idx {context} {more}")
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr, sorted(Path().iterdir())

    assert outcome("") != outcome(flag)


@pytest.mark.parametrize("command", STARTS)
def test_threads_and_memory_reach_the_pixels(run, monkeypatch, command):
    seen, as_input = [], Picture.as_input

    def spy(picture, threads, workspace):
        seen.append((int(threads), workspace.max_memory))
        return as_input(picture, threads, workspace)

    monkeypatch.setattr(Picture, "as_input", spy)
    run(f"{STARTS[command]} --threads 1 --max-memory 1000000000")
    assert seen == [(1, 10**9)]


def test_pixels_past_the_memory_limit_go_to_a_scratch_file():
    noise = np.random.default_rng(0).integers(0, 256, (150, 150, 100), np.uint8)
    workspace = Workspace(1)
    rows = Picture(noise).as_input(1, workspace).rows
    assert isinstance(rows.whole().read(slice(None)).base.base, np.memmap)


def test_every_keyword_of_segment_acts_or_is_refused():
    own = set(inspect.signature(ck.segment).parameters)
    keywords = {*KMeansKeywords.__annotations__, *FcmKeywords.__annotations__, "nargout"} - own
    for name in (keywords - {*ACTING, *MEANS}) | {"names"}:
        with pytest.raises(ck.OptionError, match=r"for tables|leave out"):
            ck.segment(NOISE, 2, **{name: {"header": False, "missing": "mean"}.get(name, "1")})
    with pytest.raises(ck.OptionError, match="for arrays"):
        ck.segment(Image.fromarray(NOISE), 2, channels=False)


@pytest.mark.parametrize("hide", [{"na": 7}, {"na": [1, 7.0]}, {}])
def test_segment_leaves_out_what_is_marked_or_masked(hide):
    is_hidden = (NOISE == 7).all(axis=2)
    image = NOISE if hide else np.ma.array(NOISE, mask=np.dstack([is_hidden] * 3))
    assert ((ck.segment(image, 2, **hide)[0] == 0) == is_hidden).all()


@pytest.mark.parametrize("mark", ["-9999", "0.5", "none"])
def test_a_mark_that_no_pixel_could_have_is_refused(run, mark):
    assert "no value that 8-bit pixels" in run(f"kmeans a.png -k 2 --na {mark}").stderr


PICTURES = {
    "photo": (NOISE, {"photometric": "rgb"}),
    "clear": (np.dstack([NOISE, NOISE[..., 0] // 128 * 255]), {"photometric": "rgb"}),
    "deep": (NOISE[..., 0].astype("u2"), {}),
    "signed": (NOISE[..., 0].astype("i2"), {}),
    "float": (NOISE.astype("f4"), {"photometric": "rgb"}),
    "bands": (NOISE[..., :2], {"photometric": "minisblack", "planarconfig": "contig"}),
    "volume": (NOISE.T, {"photometric": "minisblack"}),
    "long": (np.resize(NOISE, (1, 66_000)), {}),
    "map": (NOISE[..., 0], {"extratags": [(33550, "d", 3, (1.0, 1.0, 0.0))]}),
}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-o b.jpg",
        "-o b.png",
        "-o b.webp",
        "-o b.csv",
        "--emit idx -o b.jpg",
        "--emit idx -o b.gif",
        "--emit C -o b.png",
        "--emit D -o b.jpg",
        "-o b.json",
    ],
)
def test_the_output_that_is_advised_works(cli, picture, flags):
    values, settings = PICTURES[picture]
    tifffile.imwrite("a.tif", values, **settings)
    command = "kmeans", "a.tif", "-k", 2, "--start", "plus", *flags.split()
    done = cli(*command)
    said = " ".join(done.stderr.split())
    if done.returncode:
        assert len(done.stderr.splitlines()) == 1  # so before the fit
        assert [path.name for path in Path().iterdir()] == ["a.tif"]
    if advice := re.search(r"(?:try (--emit idx) )?-o (?:a |FILE|labels)(\.\w+)", said):
        output = f"advised{advice[2]}"
        again = cli(*command, *(advice[1] or "").split(), "-o", output, "-q")
        assert (again.returncode, again.stderr, Path(output).exists()) == (0, "", True)
    else:
        assert (done.returncode, Path(flags.split()[-1]).exists()) == (0, True)


@pytest.mark.parametrize(
    ("faulty", "advice", "mended"),
    [
        ("-o a.png", "another name", "-o b.png"),
        ("-o b.png --no-output-header", "leave it out", "-o b.png"),
        ("--distance hamming", "try cityblock", "--distance cityblock"),
        ("--distance cosine", "row 3, column 6: cosine.*--na 0", "--distance cosine --na 0"),
    ],
)
def test_other_advice_works(run, faulty, advice, mended):
    values = NOISE.copy()
    values[2, 5] = 0
    Image.fromarray(values).save("a.png")
    assert re.search(advice, run(f"kmeans a.png -k 2 {faulty}").stderr)
    assert run(f"kmeans a.png -k 2 {mended}").returncode == 0


def test_too_many_clusters_or_lines_are_refused_before_the_fit(run):
    Image.new("L", (1100, 1000)).save("a.png")
    assert "70,000 cluster numbers" in run("kmeans a.png -k 70000 --emit idx -o b.png").stderr
    assert "1,048,576" in run("kmeans a.png -k 2 --emit idx -o b.xlsx").stderr
