"""A quick part of the sweep in benchmarks/sentences.py, and the library's spelling of flags."""

import ast
import re

import pytest
from conftest import DATA

import clusterkit as ck
from benchmarks.sentences import SENTENCES, times_said
from clusterkit.vocabulary import with_keywords

SEEDS = range(4)


@pytest.mark.parametrize("sentence", SENTENCES.values(), ids=SENTENCES)
def test_a_sentence_appears_where_it_should_and_not_elsewhere(sentence):
    wrong = {kind: times_said(sentence, case, SEEDS) for kind, case in sentence.absent.items()}
    right = [times_said(sentence, case, SEEDS) for case in sentence.present.values()]
    assert not any(wrong.values()), wrong
    assert all(2 * times >= len(SEEDS) for times in right)


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("try --missing mean, median or partial.", 'try missing="mean", "median" or "partial".'),
        ("--standardize-rows needs more", "standardize_rows=True needs more"),
        ("pass --na -999.", "pass na=-999."),
        ("\"a b\" is odd; pass --exclude 'a b'", '"a b" is odd; pass exclude="a b"'),
        (
            '"id" is odd; --exclude id, or --exclude leaves it',
            '"id" is odd; exclude="id", or exclude= leaves it',
        ),
        ('column "--refine" is empty', 'column "--refine" is empty'),
        ("give -k or --no-header", "give k or header=False"),
        ("with --decimal , or --decimal ., or not", 'with decimal="," or decimal=".", or not'),
        ("pipe it through jq -c '.[]'", "pipe it through jq -c '.[]'"),
        ("my--file.csv has k-means", "my--file.csv has k-means"),
    ],
)
def test_flags_become_keywords(shell, python):
    assert with_keywords(shell) == python


def test_the_librarys_messages_name_only_its_own_keywords():
    from clusterkit.api.call import FcmKeywords, KMeansKeywords

    known = {*KMeansKeywords.__annotations__, *FcmKeywords.__annotations__}
    known |= {"criterion", "method", "truth", "kind", "smooth"}
    package, named = DATA.parent / "clusterkit", set()
    for folder in ("api", "data", "evaluate", "methods"):
        for path in (package / folder).rglob("*.py"):
            for call in ast.walk(ast.parse(path.read_bytes())):
                for node in ast.walk(call) if isinstance(call, ast.Raise) else ():
                    if isinstance(node, ast.Constant) and "--" in str(node.value):
                        named.update(re.findall(r"(\w+)=", with_keywords(node.value)))
    assert len(named) > 10
    assert named <= known


def test_an_error_has_both_spellings(cli, iris_csv, meas):
    assert "--max-iter must be" in cli("kmeans", iris_csv, "-k", 2, "--max-iter", 0).stderr
    with pytest.raises(ck.OptionError, match=r"^max_iter= must be"):
        ck.kmeans(meas, 2, max_iter=0)


def test_a_lower_total_that_was_not_used_is_told(cli, iris_csv):
    said = cli("kmeans", iris_csv, "-k", 4, "--replicates", 5).stderr
    assert "Best total sum of distances = 57.2821" in said
    assert re.search(r"A search found a total of 57\.2285.*--refine", said, re.S)
    assert "search" not in cli("kmeans", iris_csv, "-k", 3).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("kmeans --log 1", "Centres of sepal_length are typical values"),
        ("kmeans --distance cityblock", "Centres are medians"),
        ("fcm", "Centres are means weighted by membership"),
    ],
)
def test_centres_that_are_no_plain_means_say_so(cli, iris_csv, flags, words):
    assert words in cli(*flags.split(), iris_csv, "-k", 3).stderr
    assert "plain means" not in cli("kmeans", iris_csv, "-k", 3, "--standardize").stderr
