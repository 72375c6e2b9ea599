"""Which lines are rows: a word alone never removes one."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterkit.errors import DataError
from clusterkit.io import byte_source
from clusterkit.io.columns import is_result
from clusterkit.io.numerals import MISSING_MARKS, looks_numeric
from clusterkit.io.opening import open_table
from clusterkit.options import ColumnRequest, ReadOptions

NAN = np.nan
HEAD, BODY = "name,a,b\n", "N,1,2\nS,2,1\nE,8,9\nW,9,8\n"
VALUES = [[1, 2], [2, 1], [8, 9], [9, 8]]
FRACTIONS = "u,.11,.12,.17\nv,.12,.11,.14\nw,.91,.92,.95\nx,.93,.94,.91\n"


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "t.csv"

    def opened(content, **options):
        path.write_bytes(content.encode())
        return open_table(str(path), ReadOptions(**options))

    return opened


@pytest.fixture(scope="module")
def load(opened):
    def load(content, request=None, **options):
        with opened(content, **options) as table:
            return table.load(request)

    return load


@pytest.mark.parametrize(
    ("rows", "placeholders"),
    [
        (BODY + "Total,20,20\n", []),
        (BODY + '"Grand total:",20,\n', []),
        (BODY + "  TOTAL (all regions),20,5\nSource: a report,,\n", []),
        (BODY + "Total,20.1,19.9\n", []),
        (BODY + "Total,5,5\n", []),
        (BODY + "All,20,20\n", []),
        ("Total,20,20\n" + BODY, [0]),
        (BODY + "\nMean,5,5\nSD,4.08,4.08\n", []),
        (BODY + "Average,5,5\nStd. dev.,3.5,3.5\nMin,1,1\nMax,9,9\nCount,4,4\n", []),
        (BODY + "Median,5,5\n", []),
        ("N,1,2\nS,2,1\nLow Total,3,3\nE,8,9\nW,9,8\nHigh Total,17,17\nTotal,20,20\n", [2]),
        ("Subtotal,3,3\nN,1,2\nS,2,1\nSubtotal,17,17\nE,8,9\nW,9,8\n", [0, 2]),
        ("N,1,2\nS,2,1\nMean,1.5,1.5\nE,8,9\nW,9,8\nMean,8.5,8.5\n", [2]),
        ("N,1,2\nSD,2,1\nE,8,9\nW,9,8\nTotal,20,20\n", []),
    ],
)
def test_summaries_are_skipped(load, rows, placeholders):
    features = load(HEAD + rows)
    assert (features.values.tolist(), features.placeholders.tolist()) == (VALUES, placeholders)
    assert any("sums up" in warning for warning in features.warnings)
    assert not any("kept" in warning for warning in features.warnings)


@pytest.mark.parametrize(
    "label", ["Total", "Subtotal gastrectomy", "Mean Girls", "# of orders", "% returned", "#1"]
)
@pytest.mark.parametrize("at", range(4))
@pytest.mark.parametrize("head", [HEAD, ""])
def test_a_label_without_evidence_stays(load, label, at, head):
    lines = BODY.splitlines(keepends=True)
    lines[at] = label + lines[at][1:]
    features = load(head + "".join(lines))
    assert features.values.tolist() == VALUES
    assert [w.split(",")[0] for w in features.warnings] == [f"kept line {at + 1 + bool(head)}"]


def test_everyday_words_need_no_warning(load):
    features = load(HEAD + "Min,1,1\nSD,2,1\nAll,8,9\nMax,9,9\n")
    assert (len(features.values), features.warnings) == (4, [])
    assert not load(HEAD + "#f00,1,2\n#0f0,2,1\n#00f,8,9\n").warnings


def test_a_total_includes_a_firm_named_total(load):
    assert load(HEAD + BODY.replace("W", "Total") + "Sum,20,20\n").values.tolist() == VALUES


def test_one_column_near_the_sum_of_two_rows_is_chance(load):
    rows = "u,60.57,39.08,66.4\nv,42.27,50.21,47.9\nSum,64.6895,22.16,41.5\n"
    assert len(load("n,a,b,c\n" + rows + "w,36.51,58.98,41.8\nx,27.81,61.88,50.6\n").values) == 5


def test_a_category_is_not_a_summary(load):
    ratings = np.random.default_rng(0).integers(1, 4, (300, 2))
    grades = ["poor", "average", "good"] * 100
    lines = (f"{grade},{a},{b}\n" for grade, (a, b) in zip(grades, ratings, strict=True))
    assert len(load(HEAD + "".join(lines)).values) == 300


def test_rows_do_not_hang_on_the_columns_chosen(load):
    features = load(HEAD + BODY + "Total,20,77\n", ColumnRequest(columns="b"))
    assert features.values.ravel().tolist() == [2, 1, 9, 8]


def test_summaries_across_many_blocks(opened, monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 512)
    values = np.random.default_rng(1).integers(1, 999, (600, 2))
    lines = [HEAD, "Total,{},{}\n".format(*values.sum(axis=0))]
    for group in values.reshape(4, -1, 2):
        lines += [*(f"r,{a},{b}\n" for a, b in group), "Subtotal,{},{}\n".format(*group.sum(0))]
    with opened("".join(lines)) as table:
        features = table.load()
        assert features.values.tolist() == values.tolist()
        assert features.placeholders.tolist() == [0, 150, 300, 450]
        assert features.warnings == [
            "skipped line 2 (and 4 more like it), which sums up other rows"
        ]
        assert sum(make().rows for make in table.blocks()) == 600
        assert table.locate(599).endswith("line 605")


def test_one_pass_labels_a_total_and_warns(opened):
    with opened(HEAD + ",,\n" + BODY + "Total,20,20\n") as table:
        for _, values in table.stream(ColumnRequest()):
            assert (len(values), table.placeholders.tolist()) == (5, [0])
        assert table.warnings[0].startswith("kept line 7, which is labelled as a summary")


def test_a_total_in_a_column_of_numbers(load, opened):
    text = "size,a\n1.5,2\n2.5,1\n8.5,9\nTotal,12\n"
    assert load(text).values.shape == (3, 2)
    with opened(text) as table:
        assert [len(values) for _, values in table.stream(ColumnRequest())] == [3]


@pytest.mark.parametrize(
    ("content", "rows", "placeholders"),
    [
        ("a,b\n1,2\n,\n3,4\n\n5,6\n", 3, [1]),
        ("a,b\n,\n1,2\n3,4\n,\n", 2, [0, 2]),
        (",\n1,2\n3,4\n", 2, [0]),
        ("a\tb\n1\t2\n\t\n3\t4\n", 2, [1]),
        ("a\n\n1\n\n\n2\n\n", 2, [0, 1, 1]),
        ("\r\n1\r\n2\r\n\r\n3\r\n", 3, [0, 2]),
        ("1\r2\r\r3\r", 3, [2]),
        ("a\r\r\n1\r\r\n2\r\r\n", 2, []),
        ("a,b\n1,2\nNA\n3,4\n", 3, []),
        ("NA\n1 2\n3 4\n", 3, []),
    ],
)
def test_lines_that_keep_a_place(load, content, rows, placeholders):
    features = load(content)
    assert (len(features.values), features.placeholders.tolist()) == (rows, placeholders)


def test_blank_lines_keep_their_places_across_blocks(load, monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 512)
    assert load("a\n" + "\n10\n2\n" * 900).placeholders.tolist() == list(range(0, 1800, 2))


@pytest.mark.parametrize(
    ("content", "options", "lost"),
    [
        (HEAD + "\n" + BODY + ",,\n# of orders,3,3\n", {}, None),
        ("Title\n\n" + HEAD + BODY, {}, "the text above line 3"),
        (HEAD + ",kg,cm\n" + BODY, {}, "line 2"),
        (HEAD + BODY + "Total,20,20\n", {}, "line 6"),
        (HEAD + "# a remark\n" + BODY, {}, "line 2"),
        ("sep=,\n" + HEAD + BODY, {}, "its sep= line"),
        ("x\n" + HEAD + BODY, {"skip_rows": 1}, "the lines that --skip-rows passes over"),
    ],
)
def test_what_a_rewrite_would_lose(opened, content, options, lost):
    with opened(content, **options) as table:
        table.load()
        assert table.loses == lost


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n#1.5,2.5\n1,2\n2,1\n% 3,4\n8,9\n9,8\n",
        "#1.5,2.5\n1,2\n2,1\n8,9\n9,8\n",
        "# values\n1 2\n2 1\n# 3 4\n8 9\n9 8\n",
        HEAD + "# seen by,Ann,Bob\n" + BODY + "# the end,,\n",
        "a,b\nmg/L,m/s\n1,2\n2,1\n8,9\n9,8\n",
        'n;a;b\n"# x; y";1;2\n"# x; y";2;1\n"# x; y";8;9\n"u ; v";9;8\n',
        HEAD + ",-,-\n" + BODY,
        HEAD + ",furlongs,firkins\n" + BODY,
        'the 1 2\n" 2 1\n"of 8 9\nin 9 8\n',
        "a,b\nP,1,2\nP,2,1\nQ,8,9\nQ,9,8\n",
        "period,a,b\n2019 Jan,1,2\n2019 Feb,2,1\n2019 Mar,8,9\n2019 Apr,9,8\n",
        "# a b\n1 1 2\n2 2 1\n3 8 9\n4 9 8\n",
    ],
)
def test_awkward_lines(load, content):
    assert load(content).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("sample,400.5,401.0,401.5\n" + FRACTIONS, "400.5 401.0 401.5"),
        ("sample,4000,3998.1,3995\n" + FRACTIONS, "4000 3998.1 3995"),
        ("gene,0,0.5,1\n" + FRACTIONS, "0 0.5 1"),
        ("shop,202311,202312,202401\n" + FRACTIONS, "202311 202312 202401"),
        ("0,1,2\n150,152,149\n160,155,151\n900,920,950\n", "0 1 2"),
        ("kind,1.5,2.5,3.5\n1,.1,.2,.3\n2,.2,.1,.3\n1,.9,.8,.7\n", "kind 1.5 2.5 3.5"),
        ("1;2;3;4;5;6\n3;1;4;1;5;9\n2;6;5;3;5;8\n", "1 2 3 4 5 6"),
    ],
)
def test_numbers_as_names(load, content, names):
    features = load(content)
    assert features.names == names.split()
    assert "--no-header" in features.warnings[0]


def test_numbers_that_could_be_either(load):
    features = load("900,500,70\n1,3,2\n2,1,2\n3,2,1\n")
    assert len(features.values) == 4
    assert "--header" in features.warnings[0]
    for plain in ("1,2,3\n2,1,4\n8,9,7\n9,8,9\n", "1,2,3\n4,5,6\n7,8,9\n", "a,b,c\n\n0,1,2\n"):
        assert not load(plain + "50,52,49\n60,55,51\n" * plain.startswith("a")).warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "A,ND,BDL\n" + BODY, 'line 2, column "a": "ND" is not a number'),
        ("h,w\n170.5,65,1\n160.2,55,1\n180.1,80,2\n", "line 1: 2 names stand over 3 columns"),
        ("h,w\n170,65,1\n160,55,1\n180,80,2\n", "line 1: 2 names stand over 3 columns"),
        ("[1.5, 2.5, 1]\n[1.7, 2.1, 2]\n", "line 1: the numbers are in brackets"),
        ("[[ 1.5 2.5 1 ]\n [ 1.7 2.1 2 ]]\n", "line 1: the numbers are in brackets"),
        ("a,b,\n1,2,\n2,1,\n8,,9.5\n9,8,\n", "line 4: a number stands in column 3"),
        ('a,b\n"6,718",1\n1500,2\n', "decimal="),
        ('a,b\n"6,718",1\n"1,500",2\n', "decimal="),
    ],
)
def test_refusals(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('a,b\n"6,718",2020\n776,2021\n', [[6718, 2020], [776, 2021]]),
        ("a,b\n1,2\n#NULL!,1\n9,#DIV/0!\n", [[1, 2], [NAN, 1], [9, NAN]]),
        ("# date mean days\n58 3 3.5 1\n58 4 3.7 2\n", [[58, 3, 3.5, 1], [58, 4, 3.7, 2]]),
    ],
)
def test_values(load, content, values):
    np.testing.assert_array_equal(load(content).values, values)


LOADED = "Total Subtotal Sum Mean SD Max All # % ## index no number id date on code key unit kg"
PHRASES = st.lists(
    st.sampled_from(LOADED.split()) | st.text('abeZé #%,;"-()', min_size=1, max_size=6),
    min_size=1,
    max_size=3,
).map(lambda words: " ".join(words).strip())
NAMES = PHRASES.filter(lambda n: not (n in MISSING_MARKS or looks_numeric(n) or is_result(n)))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    labels=st.lists(PHRASES, min_size=4, max_size=12),
    names=st.lists(NAMES, min_size=3, max_size=6, unique=True),
    delimiter=st.sampled_from(",;\t"),
    seed=st.integers(0, 999),
)
def test_a_clean_table_keeps_every_row_and_column(load, labels, names, delimiter, seed):
    values = np.random.default_rng(seed).normal(50, 15, (len(labels), len(names) - 1)).round(4)
    text = io.StringIO()
    rows = ([label, *row] for label, row in zip(labels, values.tolist(), strict=True))
    csv.writer(text, delimiter=delimiter).writerows([names, *rows])
    features = load(text.getvalue())
    assert (features.names, features.values.tolist()) == (names[1:], values.tolist())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "notes",
    [
        "Footnotes:\n1,Estimated.\n2,Revised in 2020.\n",
        '\n1,"Estimated,\nand revised."\n',
        ",,\nSource: a survey,,\n,,\nAll rights reserved,,\n",
        "\nNote:,see the annex,\n",
        "\n" + "".join(f"{at},A note.\n" for at in range(1, 7)),  # more than there are rows
    ],
)
def test_footnotes_that_stand_apart_are_skipped(load, notes, newline):
    features = load((HEAD + BODY + notes).replace("\n", newline))
    assert features.values.tolist() == VALUES
    assert len(features.warnings) == 1
    assert "not data" in features.warnings[0]


def test_a_footnote_between_spaces_may_mention_a_year(load):
    text = (HEAD + BODY).replace(",", " ") + "\nNo readings were taken in 1998 at all.\n"
    assert load(text).values.tolist() == VALUES


@pytest.mark.parametrize(
    "rows",
    [
        BODY + "X,,\n",
        BODY + "\nX,NA,NA\n",
        BODY + "# late\nX,,\n",
        (BODY + "X,,\n").replace("\n", "\n\n"),
    ],
)
def test_a_last_row_with_no_values_is_no_footnote(load, rows):
    np.testing.assert_array_equal(load(HEAD + rows).values, [*VALUES, [NAN, NAN]])


@pytest.mark.parametrize("last", ["\nX,ND,ND\n", "\nX,3\n", "1,A note.\n", "\n1,A note.\nX,3,4\n"])
def test_a_bad_row_is_no_footnote(load, last):
    with pytest.raises(DataError, match=r"line [67]"):
        load(HEAD + BODY + last)


def test_one_unit_may_span_the_columns(load):
    features = load(HEAD + ",Persons,\n" + BODY)
    assert (features.names, features.values.tolist()) == (["a", "b"], VALUES)
    assert features.warnings == ["skipped line 2, which holds units"]


def test_other_names_may_follow_the_units(load):
    head, rows = "name,a,b,c,d,e\nUnits,m,m,s,kg,\n", "N,1,2,3,4,5\nS,5,3,4,1,2\n"
    features = load(head + "key,len,wid,dur,mass,qty\n" + rows)
    assert (features.names, len(features.values)) == (list("abcde"), 2)
    assert features.warnings == ["skipped line 2 to line 3, which hold units or other names"]
    with pytest.raises(DataError, match="line 3"):
        load(head + "E,ND,BDL,ND,trace,lost\n" + rows)


def test_a_date_under_a_group_name_is_the_name(load):
    features = load(";Stichtag\n;31.12.2020\nNord;12\nOst;7\nWest;30\n")
    assert (features.names, features.values.tolist()) == (["31.12.2020"], [[12], [7], [30]])


def test_a_short_header_between_spaces_needs_distinct_labels(load):
    with pytest.raises(DataError, match="2 names stand over 3 columns"):
        load("site     ppm\nA     4  316.1\nA     6  317.3\nA     5  317.6\n")


@pytest.mark.parametrize("regions", ["", "Upper,600,45\nLower,1500,60\n"])
def test_a_total_under_a_name_stays_with_a_warning(load, regions):
    states = "A,100,10\nB,200,20\nC,300,15\nD,400,25\nE,500,5\nF,600,30\n"
    features = load(HEAD + "Ruritania,2100,105\n" + regions + states)
    assert features.values[0].tolist() == [2100, 105]
    assert features.warnings == [
        "kept line 2, which is the sum of other rows; delete it if it is a total"
    ]
    assert not load(HEAD + "Ruritania,2150,105\n" + regions + states).warnings


def test_a_count_is_no_total(load):
    assert not load("a,b\n" + "".join(f"{n},{2 * n}\n" for n in range(1, 8))).warnings


@pytest.mark.parametrize(
    "lines",
    [
        "continuous\tcontinuous\tdiscrete\tcontinuous\n\t\tclass\tmeta\n",
        "c\tc\td\tc\n\t\tc\tm\n",
        "c\tc\t0 1\tc\nunit=cm\t\tclass\tignore\n",
        "c\tc\td\td\n\t\t\t\n",
        "c\tc\td\ts\n\n",
    ],
)
@pytest.mark.parametrize("title", ["", "Plants\n\n"])
def test_oranges_lines_rule_columns_out(load, lines, title):
    rows = "".join(f"{a}\t{b}\t{a % 2}\t{900 + b}\n" for a, b in VALUES)
    features = load(title + "a\tb\tkind\tbatch\n" + lines + rows)
    assert (features.names, features.values.tolist()) == (["a", "b"], VALUES)
    assert "Orange" in features.warnings[0]
    assert not len(features.placeholders)


def test_oranges_types_and_roles_may_be_blank(load):
    features = load("who\tkind\tn\n\td\tc\n\t\t\nAnn\t1\t5\nBo\t2\t7\n")
    assert (features.names, features.values.tolist()) == (["n"], [[5], [7]])


def test_aligned_cells_that_hold_spaces(load):
    text = "a  school  b\n1.5  none  2\n2.5  {}  3\n3.5  none  4\n"
    with pytest.raises(DataError, match="quote any that holds one"):
        load(text.format("12 years"))
    assert load(text.format('"12 years"')).values.tolist() == [[1.5, 2], [2.5, 3], [3.5, 4]]


def test_oranges_flags_before_the_names(load):
    assert load("C#a,cD#kind,mC#batch\n1.5,0,9\n2.5,1,8\n").names == ["C#a"]


def test_letters_are_no_types(load):
    features = load("p,q,n\nc,d,1\nd,c,2\n")
    assert (features.values.tolist(), features.warnings) == ([[1], [2]], [])


def test_descriptions_under_the_header(load):
    features = load(HEAD + "Where it grew,Leaf width,Height on the day of the count\n" + BODY)
    assert features.values.tolist() == VALUES
    assert features.warnings == ["skipped line 2, which holds descriptions"]


@pytest.mark.parametrize(
    "row",
    [
        "S1,pending,pending",
        "Site one,about 5,about 6",
        "S1,sample lost,tube broken",
        "Site one,not detected,below limit",
        "Site one,sample lost,sample lost",
    ],
)
def test_readings_in_words_are_no_descriptions(load, row):
    with pytest.raises(DataError, match="line 2"):
        load(f"{HEAD}{row}\n{BODY}")


@pytest.mark.parametrize(
    ("comment", "names", "is_doubted"),
    [
        ("# Measured on Monday, by hand", ["x1", "x2"], False),
        ("# First batch, corrected.", ["x1", "x2"], False),
        ("# Invented data", ["Invented", "data"], True),
        ("% test data", ["test", "data"], True),
        ("# width height", ["width", "height"], False),
        ("# Width, Height", ["Width", "Height"], False),
        ("# speed, date of birth", ["speed", "date of birth"], False),
        ("# of items,# by mail", ["# of items", "# by mail"], False),
    ],
)
def test_a_comment_is_the_header_unless_it_is_prose(load, comment, names, is_doubted):
    mark = "," if "," in comment else " "
    features = load(comment + "\n" + "".join(f"{a}{mark}{b}\n" for a, b in VALUES))
    assert (features.names, features.values.tolist()) == (names, VALUES)
    assert ["--no-header" in warning for warning in features.warnings] == [True] * is_doubted
