"""Marked strings are planted in a table, and every summary is searched for them."""

import ast
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import DATA

import clusterkit as ck
from clusterkit.io.guess.roles import why_private

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")
N = 120


def clinic():
    """Text that must not be passed on has QZ in it. Every column goes with the clusters."""
    row = np.arange(N)
    return pd.DataFrame(
        {
            "patient_id": 77_000_100 + row * 7,
            "weight": 60 + 20 * (row % 3) + row / 100,
            "pulse": 70 + 9 * (row % 3 == 1) + row % 7 / 10,
            "full_name": [f"Ann QZ{r % 12}" for r in row],
            "reach": [f"QZ{r % 3}@example.org" for r in row],
            "call": [f"+1 555 010 99{r % 3}9" for r in row],
            "mobile": 4_477_009_000 + row % 12,
            "remark": [f"QZ said {r}" for r in row],
            "ward": [f"QZ ward {r % 24}" for r in row],
            "diagnosis": ["QZ rare", "QZ rarer", "QZ rare", *(f"common {r % 3}" for r in row[3:])],
            "secret": [f"QZ secret {r % 3}" for r in row],
            "wage": 987_654,
        }
    )


def leaks(text):
    text = re.sub(r"base64,[^\"]*", "", text)  # pixels spell anything, by chance
    return re.findall(r"QZ\w*|555 010|77,?000,?\d{3}|4,?477,?00|987,?654", text)


def summaries(cli, *flags, command="kmeans"):
    """The text of each, and what the command said."""
    common = command, "in.csv", "-k", 3, "--hide", "secret,wage", *flags
    done = cli(*common, "--report", "r.html", "-o", "r.xlsx", "--plot", "r.svg")
    assert done.returncode == 0, done.stderr
    texts = {name: Path(name).read_text() for name in ("r.html", "r.svg")}
    sheets = pd.read_excel("r.xlsx", sheet_name=None, header=None, engine="openpyxl")
    texts |= {name: sheet.to_csv() for name, sheet in sheets.items() if name != "rows"}
    texts["--emit profile"] = cli(
        *common, "--emit", "profile", "--plot", "p.svg", "--plot-kind", "profiles"
    ).stdout
    return texts | {"p.svg": Path("p.svg").read_text()}, done.stderr


@pytest.mark.parametrize("command", ["kmeans", "fcm"])
@pytest.mark.parametrize(
    "flags",
    [
        "--exclude mobile",
        "--columns weight,pulse",
        "--exclude patient_id,full_name,reach,call,mobile,remark,ward,diagnosis",
        "--columns weight,pulse,diagnosis,reach,remark --categorical diagnosis,reach,remark",
        "--columns weight,diagnosis --categorical diagnosis --weights pulse",
        "--exclude mobile --truth diagnosis",
        "--exclude mobile --truth full_name",
        "--exclude mobile --truth secret",
    ],
)
def test_no_summary_holds_planted_text(cli, command, flags):
    clinic().to_csv("in.csv", index=False)
    texts, said = summaries(cli, *flags.split(), command=command)
    assert {name: leaks(text) for name, text in texts.items() if leaks(text)} == {}
    assert "diagnosis=common 1" in texts["--emit profile"]
    assert "diagnosis=(other)" in texts["--emit profile"]
    assert "Typical rows" not in texts["r.html"]
    assert "QZ secret" not in said


def test_warnings_on_the_page_lose_the_cells_that_they_quote(cli):
    table = clinic()[["weight", "diagnosis"]]
    table.to_csv("jan.csv", index=False)
    table.replace("QZ rare", 'QZ "weight" QZ').to_csv("in.csv", index=False)
    cli("kmeans", "jan.csv", "-k", 3, "--categorical", "diagnosis", "--save-model", "m.json")
    done = cli("kmeans", "in.csv", "--start", "m.json", "--report", "r.html")
    assert leaks(done.stderr)
    assert "which the model has not seen" in Path("r.html").read_text()
    assert not leaks(Path("r.html").read_text())


def test_auto_passes_over_people_and_thin_levels(cli):
    clinic().assign(town=[f"QZ town {r % 30}" for r in range(N)]).to_csv("in.csv", index=False)
    flags = (
        "--categorical auto --hide secret,wage --exclude mobile,ward,diagnosis --save-model m.json"
    )
    said = " ".join(cli("kmeans", "in.csv", "-k", 3, *flags.split()).stderr.split())
    assert not leaks(Path("m.json").read_text())
    assert re.search(r"passed over full_name, reach, call \(personal\).*town \(too few rows", said)


def test_a_clustered_category_keeps_its_levels_where_predict_needs_them(cli):
    clinic().to_csv("in.csv", index=False)
    flags = "--columns weight,diagnosis --categorical diagnosis --emit C --save-model m.json"
    assert "diagnosis=QZ rarer" in cli("kmeans", "in.csv", "-k", 3, *flags.split()).stdout
    assert "QZ rarer" in Path("m.json").read_text()


def test_pooled_levels_are_the_line_of_one_level():
    table = clinic()[["weight", "diagnosis"]]
    joined = table.replace(["QZ rare", "QZ rarer"], "(other)")
    for categorical in (None, "diagnosis"):
        fits = (ck.kmeans(X, 3, categorical=categorical) for X in (table, joined))
        ours, plain = (
            fit.profile(show=s).set_index("column")
            for fit, s in zip(fits, (None, "diagnosis"), strict=True)
        )
        pd.testing.assert_frame_equal(ours.sort_index(), plain.sort_index())


def test_shown_columns_are_whole_and_the_command_says_so(cli):
    clinic().to_csv("in.csv", index=False)
    texts, said = summaries(cli, "--columns", "weight,pulse", "--show", "diagnosis,remark")
    assert "diagnosis=QZ rarer" in texts["profile"]
    assert len(re.findall(r"QZ said \d+", texts["r.html"])) == 9
    assert "Ann QZ" not in texts["r.html"]
    said = " ".join(said.split())
    assert "The page holds values of these text columns: diagnosis, remark. --show" in said
    assert '"rows" holds every cell not hidden; --emit profile' in said


def test_a_hidden_column_is_in_no_sheet_but_stays_in_other_rows(cli):
    clinic().to_csv("in.csv", index=False)
    command = "kmeans", "in.csv", "-k", 3, "--hide", "secret,wage", "--exclude", "mobile"
    done = cli(*command, "--save-model", "m.json")
    assert "QZ secret" in done.stdout
    assert "wage" not in Path("m.json").read_text()
    cli(*command, "-o", "fit.xlsx")
    cli("predict", "m.json", "in.csv", "--hide", "secret,wage", "-o", "new.xlsx")
    for name in ("fit.xlsx", "new.xlsx"):
        with zipfile.ZipFile(name) as book:
            content = "".join(book.read(part).decode() for part in book.namelist())
        assert "Ann QZ1" in content
        assert not re.search("QZ secret|987654", content)


def test_the_library_shows_and_hides(tmp_path):
    table = clinic().set_index("remark")
    result, page = ck.kmeans(table, 3, columns="weight,pulse", hide="wage"), tmp_path / "r.html"
    result.report(page, hide="secret")
    assert not leaks(page.read_text() + result.profile(hide="secret").to_csv())
    assert "secret=QZ secret 1" in result.profile()["column"].tolist()
    result.report(page, show="remark", hide="secret")
    assert set(leaks(page.read_text())) == {"QZ"}
    with pytest.raises(ck.OptionError, match=r'"pulse" was clustered.*hide='):
        result.profile(hide="pulse")
    with pytest.raises(ck.OptionError, match='both name "wage"'):
        result.profile(show="wage")
    with pytest.raises(ck.OptionError, match='no column "nmae"'):
        ck.kmeans(table, 3, show="nmae")


def test_embeddings_are_quoted_on_the_terminal_alone(cli):
    vectors = list(np.random.default_rng(0).normal(size=(N, 16)))
    clinic()[["remark"]].assign(v=vectors).to_parquet("in.parquet")
    command = "kmeans", "in.parquet", "-k", 3, "--report", "r.html", "-o", "out.parquet"
    assert leaks(cli(*command).stderr)
    assert not leaks(Path("r.html").read_text())
    assert not leaks(cli(*command, "--hide", "remark").stderr)


SEVERAL = list("abcdef")


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        *((name, SEVERAL) for name in ("name", "FirstName", "customer_name", "Surname", "E-Mail")),
        *((name, SEVERAL) for name in ("Phone Number", "address_line_1", "Patient", "sales rep")),
        *((name, SEVERAL) for name in ("Name (Last, First)", "sold_by", "order_id")),
        ("x", ["a@b.org", "none"]),
        ("x", ["Tel: 415-555-0100", "none", "no reply"]),
        ("x", ["01 23 45 67 89"]),
        ("x", ["(555) 010-9999", "555-010-9998"]),
        ("x", ["+44 20 7946 0000", ""]),
        ("x", ["555-0199", "555-0142"]),
    ],
)
def test_personal_columns(name, levels):
    assert why_private(name, levels)


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        *((name, SEVERAL) for name in ("product_name", "PhoneService", "customer_type", "country")),
        ("Contact", ["cellular", "telephone", "unknown"]),
        ("x", ["2019-2020", "2020-2021"]),
        ("x", ["10000-19999", "20000-29999", "500-1000"]),
        ("x", ["2024-01-31", "2024-02-29"]),
        ("x", ["18-29", "30-44"]),
        ("x", ["10 000 - 19 999", "$100,000-$149,999", "1 000 000", "2024-01-31 10:00"]),
    ],
)
def test_other_columns(name, levels):
    assert not why_private(name, levels)


def test_only_the_gate_goes_back_to_the_table_for_a_report():
    """Whatever else is given a `Disclosure` could not: its result has no way back."""
    package = DATA.parent / "clusterkit"
    for path in (*package.glob("report/*.py"), *package.glob("saving/*.py")):
        used = {
            n.attr for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Attribute)
        }
        assert "reopen" not in used, path
