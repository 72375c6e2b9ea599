"""What a type checker, and so an editor, knows of the library."""

import inspect
import re

import pytest
from conftest import DATA
from mypy import api as mypy

import clusterkit as ck
from clusterkit.api.call import FcmKeywords, FitKeywords, KMeansKeywords

SNIPPET = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import clusterkit as ck

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
X = ck.randn(9, 2)
assert_type(X, Floats)
assert_type(ck.rand(), float)
hard = ck.kmeans(X, 2, distance="cityblock", seed=np.random.default_rng())
soft = ck.fcm(X, distance="fmle", exponent="auto", seed=None)
assert_type((hard.IDX, hard.labels, hard.C, hard.D), tuple[Ints, Ints, Floats, Floats])
assert_type((soft.IDX, soft.center, soft.U), tuple[Ints, Floats, Floats])
assert_type(hard.predict(X), NDArray[Any])
assert_type(ck.load_model("model.json").assign(X), Ints)
IDX, C, sumd, D = hard
assert_type(D, NDArray[Any])
assert_type(ck.kmeans(X, 2, nargout=1), Ints)
assert_type(ck.kmeans(X, 2, nargout=2), tuple[Ints, Floats])
assert_type(ck.fcm(X, nargout=4), tuple[Floats, Floats, Floats, ck.FcmInfo])
ck.kmeanz(X, 2)  # wrong
ck.kmeans(X, 2, distance="manhattan")  # wrong
ck.kmeans(X, 2, replicate=5)  # wrong
ck.fcm(X, 2, missing="drop")  # wrong
ck.evalclusters(X, criterion="elbow")  # wrong
hard.plot(kind="pie")  # wrong
"""


def test_mypy_knows_the_outputs_and_finds_each_slip(monkeypatch, tmp_path):
    monkeypatch.chdir(DATA.parent)  # for the settings and the cache of `make lint`
    (script := tmp_path / "script.py").write_text(SNIPPET)
    report = mypy.run([str(script)])[0]
    found = {int(line) for line in re.findall(r"script\.py:(\d+): error", report)}
    wrong = {n for n, line in enumerate(SNIPPET.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, report


@pytest.mark.parametrize(("fit", "typed"), [(ck.kmeans, KMeansKeywords), (ck.fcm, FcmKeywords)])
def test_the_overloads_have_every_keyword(fit, typed):
    own = typed.__annotations__.keys() - FitKeywords.__annotations__.keys()
    assert {*own, "nargout"} == set(inspect.getfullargspec(fit).kwonlyargs)


@pytest.mark.parametrize("name", ck.__all__)
def test_signatures_can_be_inspected(name):
    """Python evaluates annotations then, so one that is imported for mypy alone needs quotes."""
    public = getattr(ck, name)
    members = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    functions = [function for label, function in members if not label.startswith("_")]
    for function in [public] * inspect.isfunction(public) + functions:
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty
