"""How often each verdict, hint and card is wrong, on seeded tables.

Each sentence has tables on which it should not appear, and tables on which it should. Those that
only state a count or a total, such as "3 rows were left out", are checked by the tests instead.
"""

import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import clusterkit as ck
from benchmarks.timing import heading, row
from clusterkit.report.content import rendered
from clusterkit.report.summary import evaluation_report, fit_report

SEEDS = 100
type Draws = np.random.Generator
# From a seed's draws to all that the product says.
type Case = Callable[[Draws], str]


def _shape(g: Draws, most: int = 2000) -> tuple[int, int]:
    return int(np.exp(g.uniform(np.log(40), np.log(most)))), int(g.choice([2, 3, 5, 8, 20]))


def _named(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("v")


def gaussian(g: Draws, n: int, p: int) -> pd.DataFrame:
    return _named(g.normal(size=(n, p)) + g.normal(size=(n, 1)) * g.uniform(0, 1.5) + 50)


def uniform(g: Draws, n: int, p: int) -> pd.DataFrame:
    return _named(g.random((n, p)))


def skewed(g: Draws, n: int, p: int, least: float = 0.4, most: float = 1.2) -> pd.DataFrame:
    return _named(g.lognormal(3, g.uniform(least, most), (n, p)))


def yes_or_no(g: Draws, n: int, p: int) -> pd.DataFrame:
    return _named(np.where(g.random((n, p + 1)) < g.uniform(0.15, 0.85, p + 1), "yes", "no"))


def ratings(g: Draws, n: int, p: int) -> pd.DataFrame:
    leanings = g.normal(size=(n, 1)) * g.uniform(0, 0.8)
    return _named(np.rint(3 + leanings + g.normal(size=(n, p))).clip(1, 5))


def counts(g: Draws, n: int, p: int) -> pd.DataFrame:
    return _named(g.negative_binomial(g.integers(1, 4), g.uniform(0.2, 0.6), (n, p)))


def groups(g: Draws, n: int, p: int, k: int = 3) -> pd.DataFrame:
    """At least 10 deviations apart, in directions that favour no column."""
    corners = np.exp(2j * np.pi * np.arange(k) / k) * 5 / np.sin(np.pi / k)
    middles = (
        np.column_stack([corners.real, corners.imag]) @ np.linalg.qr(g.normal(size=(p, 2)))[0].T
    )
    return _named(middles[np.arange(n) % k] + g.normal(size=(n, p)) + 50)


def one_gap(g: Draws, n: int, p: int, is_turned: bool = False) -> pd.DataFrame:
    X = g.normal(size=(n, p))
    X[: int(n * g.uniform(0.1, 0.5)), 0] += 8
    turning = np.linalg.qr(g.normal(size=(p, p)))[0] * np.r_[1, g.uniform(0.5, 10, p - 1)][:, None]
    return _named(X @ turning if is_turned else X)


def said(call: Callable[[], Any]) -> str:
    """The warnings of a call, and the report on what it returns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcome = call()
        report = {ck.Evaluation: evaluation_report}.get(type(outcome), fit_report)
        content = [] if isinstance(outcome, np.ndarray) else list(map(rendered, report(outcome)))
    return "\n".join([*(str(each.message) for each in caught), *content])


def fitted(
    table: Callable[..., pd.DataFrame],
    change: Callable[[Draws, pd.DataFrame], Any] = lambda g, X: X,
    k: Any = 3,
    fit: Callable[..., Any] = ck.kmeans,
    most: int = 2000,
    **options: Any,
) -> Case:
    return lambda g: said(partial(fit, change(g, table(g, *_shape(g, most))), k, **options))


def judged(table: Callable[..., pd.DataFrame], change: Any = None, **options: Any) -> Case:
    """The verdict on groups, without the cost of the refits that bring it up."""

    def case(g: Draws) -> str:
        X = table(g, *_shape(g, 5000))
        given = {"standardize": bool(g.integers(2)), **options}
        result = ck.kmeans(change(g, X) if change else X, 2, start="plus", **given)
        result.known_stability = np.zeros(0)
        return said(lambda: result)

    return case


def scored(table: Callable[..., pd.DataFrame], change: Any = None, **options: Any) -> Case:
    """`predict` on more rows from the same source, which `change` may then alter."""

    def case(g: Draws) -> str:
        (n, p), more = _shape(g), _shape(g)[0]
        X = table(g, n + 60 + more, p)
        model = ck.kmeans(X[: n + 60], 3, start="plus", **options).model
        new = X[n + 60 :].copy()
        return said(partial(model.predict, change(g, new) if change else new))

    return case


def paged(is_linked: bool, is_weighted: bool = False) -> Case:
    """The cards of a page, beside tags, flags and long-tailed numbers that were not clustered."""

    def case(g: Draws) -> str:
        n, many = _shape(g)[0] + 20 * is_linked, int(g.integers(1, 8))
        X = groups(g, n, 2, 4).assign(w=g.lognormal(size=n) if is_weighted else 1.0)
        for j in range(many):
            X[f"tag{j}"] = np.char.add(
                "t", g.geometric(g.uniform(0.2, 0.6), n).clip(1, 15).astype(str)
            )
            X[f"amount{j}"] = g.lognormal(0, g.uniform(0.3, 2), n)
        if is_linked:
            X["outcome"] = np.where(
                g.random(n) < np.where(np.arange(n) % 4, 0.1, 0.9), "gone", "kept"
            )
        result = ck.kmeans(X, 4, columns="v0,v1", weights="w")
        with tempfile.TemporaryDirectory() as folder:
            result.report(page := Path(folder, "page.html"))
            return "".join(re.findall("<article.*?</article>", page.read_text(), re.S))

    return case


def few_rows(fit: Callable[..., Any]) -> Case:
    def case(g: Draws) -> str:
        n = int(g.integers(8, 13))
        k = int(g.integers(2, 4 + (n == 12)))
        found = len(fit(groups(g, n, int(g.integers(2, 5)), k), "auto").model.centres)
        return "right" if found == k else "wrong"

    return case


def _with(**columns: Callable[[Draws, int], Any]) -> Callable[[Draws, pd.DataFrame], pd.DataFrame]:
    return lambda g, X: X.assign(**{name: make(g, len(X)) for name, make in columns.items()})


def _cells(value: float, share: float) -> Callable[[Draws, pd.DataFrame], pd.DataFrame]:
    """Puts the value in this share of the first column, and at least one row."""
    return lambda g, X: X.assign(v0=X.v0.mask(np.arange(len(X)) <= share * len(X), value))


def _scaled(factor: float) -> Callable[[Draws, pd.DataFrame], pd.DataFrame]:
    return lambda g, X: X.assign(v0=X.v0 * factor)


def _with_gaps(table: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    return lambda g, n, p: table(g, n, p).mask(g.random((n, p)) < g.uniform(0, 0.3, p))


def _with_stray(g: Draws, n: int, p: int) -> pd.DataFrame:
    return _cells(1e7, 0)(g, groups(g, n, p))


def _places(g: Draws, n: int, p: int) -> pd.DataFrame:
    return pd.DataFrame({"lat": g.normal(45, g.uniform(0.5, 3), n), "lon": g.normal(9, 12, n)})


def _one_hidden(g: Draws, X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(v1=g.normal(size=len(X)) * 100)


def _arrivals(g: Draws, X: pd.DataFrame) -> pd.DataFrame:
    return X.add(np.where(np.arange(len(X)) % 10, 0, 8), axis=0)


_CLOUDS = {"Gaussian": gaussian, "uniform": uniform, "skewed": skewed, "ratings": ratings}
_PLAIN = {**_CLOUDS, "counts": counts, "groups": groups}
_FITS = {name: fitted(table) for name, table in _PLAIN.items()}
_SCORES = {name: scored(table) for name, table in _PLAIN.items()}
_SCORES["long tails"] = scored(partial(skewed, least=1.2, most=2))
_LIGHT = {name: _FITS[name] for name in ("Gaussian", "uniform", "ratings", "groups")}
_VERDICTS = {name: judged(table) for name, table in _CLOUDS.items()}
_VERDICTS |= {
    "yes or no": judged(yes_or_no, categorical="auto"),
    "counts": judged(counts, log="auto"),
}
_GAPS = {"one gap": judged(one_gap), "a turned gap": judged(partial(one_gap, is_turned=True))}
_HOLES = {"gaps": fitted(_with_gaps(gaussian), missing="mean")}
_EVEN = judged(groups, standardize=False)
_STABLE = {"groups": fitted(groups, stability=True, most=300)}
_NOISE = {
    "noise": fitted(lambda g, n, p: _named(g.normal(size=(n, 8))), k=4, stability=True, most=300)
}
_CHOICES = {"groups": fitted(groups, k="2:6", fit=ck.evalclusters, most=300)}
_FUZZY = {"groups": fitted(groups, fit=ck.fcm, most=500)}
_REPLICATED = {"groups": fitted(partial(groups, k=6), k=6, replicates=3)}
_RUGGED = {"noise": fitted(lambda g, n, p: uniform(g, n, 8), k=8, replicates=3)}
_AGES = _with(age=lambda g, n: g.integers(18, 100, n), score=lambda g, n: g.integers(0, 10, n))
_PAY = _with(pay=lambda g, n: g.normal(g.uniform(3e4, 6e4), g.uniform(2e3, 1e4), n).round())


@dataclass
class Sentence:
    pattern: str
    absent: dict[str, Case]
    present: dict[str, Case]


SENTENCES = {
    "The data show groups": Sentence("data show groups", _VERDICTS, _GAPS | {"groups": _EVEN}),
    "The data show no groups": Sentence("show no groups", _GAPS | {"groups": _EVEN}, _VERDICTS),
    "Groups only on one scale": Sentence(
        "only with the columns on one scale",
        {"groups": _EVEN, "Gaussian": _VERDICTS["Gaussian"]},
        {"a loud column": judged(one_gap, _one_hidden, standardize=False)},
    ),
    "A cluster is unstable or doubtful": Sentence("unstable|doubtful", _STABLE, _NOISE),
    "A cluster is very stable": Sentence("very stable", _NOISE, _STABLE),
    "auto picks the wrong count": Sentence(
        "wrong", {"k-means, 8 to 12 rows": few_rows(ck.kmeans), "FCM": few_rows(ck.fcm)}, {}
    ),
    "Optimal k is not 3": Sentence("Optimal k = [^3]", _CHOICES, {}),
    "Clusters of one or two rows won": Sentence(
        "won with clusters",
        _CHOICES,
        {"12 rows": fitted(lambda g, n, p: groups(g, 12, 2), k="1:11", fit=ck.evalclusters)},
    ),
    "The replicates disagree, or a lower total": Sentence(
        "replicates disagree|A search found", _REPLICATED, _RUGGED
    ),
    "FCM's centres coincide": Sentence(
        "oincide",
        _FUZZY,
        {"noise": fitted(lambda g, n, p: uniform(g, n, 20), fit=ck.fcm, most=200)},
    ),
    "A card shows an unclustered column": Sentence(
        "†", {"chance": paged(False), "weighted": paged(False, True)}, {"an outcome": paged(True)}
    ),
    "A mark for missing values": Sentence(
        "stands for a missing value",
        _FITS | {"ages": fitted(gaussian, _AGES)},
        {"-999": fitted(gaussian, _cells(-999, 0.05))},
    ),
    "Serial dates": Sentence(
        "serial dates",
        _LIGHT | {"salaries": fitted(gaussian, _PAY)},
        {"days": fitted(gaussian, _with(joined=lambda g, n: g.integers(43_000, 45_500, n)))},
    ),
    "A tiny cluster may be a typo": Sentence(
        "has only .*typo", _FITS, {"a typo": fitted(_with_stray, k=4)}
    ),
    "Rows lost to gaps": Sentence(
        "left out for gaps", _LIGHT | _HOLES, {"gaps": fitted(gaussian, _cells(np.nan, 0.2))}
    ),
    "Standardize": Sentence(
        "equal say",
        _FITS | {"places": fitted(_places)},
        {"a loud column": fitted(gaussian, _scaled(100))},
    ),
    "Long tails": Sentence(
        "long tail",
        _LIGHT | {"a typo": fitted(_with_stray)},
        {"long tails": fitted(partial(skewed, least=1.2, most=2))},
    ),
    "Text with a few levels": Sentence(
        "a few levels",
        {
            "addresses": fitted(
                gaussian, _with(mail=lambda g, n: [f"p{i % 9}@x.org" for i in range(n)])
            )
        },
        {"a plan": fitted(gaussian, _with(plan=lambda g, n: g.choice(["a", "b", "c"], n)))},
    ),
    "A class code": Sentence(
        "class code",
        _FITS | {"ages": fitted(gaussian, _AGES)},
        {"a class": fitted(gaussian, _with(category=lambda g, n: g.integers(1, 4, n)))},
    ),
    "predict: check the units": Sentence(
        "check its units",
        _SCORES,
        {
            "times 1,000": scored(skewed, _scaled(1000)),
            "after a stray row": scored(_with_stray, _scaled(10)),
            "a twelfth": scored(groups, _scaled(1 / 12)),
        },
    ),
    "predict: rows lie farther": Sentence(
        "much farther", _SCORES, {"a new group": scored(uniform, _arrivals)}
    ),
    "predict: more gaps": Sentence(
        "is empty in",
        {"gaps": scored(_with_gaps(gaussian), missing="mean")},
        {"a column fails": scored(_with_gaps(gaussian), _cells(np.nan, 0.8), missing="mean")},
    ),
}


@cache
def _output(case: Case, seed: int) -> str:
    with warnings.catch_warnings(action="ignore", category=ck.ClusterkitWarning):
        return case(np.random.default_rng(seed))


def times_said(sentence: Sentence, case: Case, seeds: range) -> int:
    return sum(bool(re.search(sentence.pattern, _output(case, seed))) for seed in seeds)


def run(names: tuple[str, ...] = tuple(SENTENCES)) -> None:
    title = f"Tables on which a sentence appears, of {SEEDS} of each kind"
    heading(title, "Sentence", "Where it should not", "Where it should")
    for name in names:
        sentence, seeds = SENTENCES[name], range(SEEDS)
        cells = (
            ", ".join(f"{kind} {times_said(sentence, case, seeds)}" for kind, case in cases.items())
            for cases in (sentence.absent, sentence.present)
        )
        row(name, *cells)
