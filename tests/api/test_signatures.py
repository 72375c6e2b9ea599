"""The typed keywords say again what the classes of options say, so they are held to them."""

import inspect
from dataclasses import fields

import pytest

import clusterkit as ck
from clusterkit.api.call import DataKeywords, FcmKeywords, FitKeywords, KMeansKeywords
from clusterkit.method import FCM, KMEANS
from clusterkit.options import ColumnRequest, PrepareOptions, ReadKeywords, ReadOptions


def defaults(kind):
    return {each.name: each.default for each in fields(kind)}


@pytest.mark.parametrize(("method", "typed"), [(KMEANS, KMeansKeywords), (FCM, FcmKeywords)])
def test_a_call_takes_its_methods_options(method, typed):
    own = typed.__annotations__.keys() - FitKeywords.__annotations__.keys()
    assert own == {*method.options.described(), "names", "show"}
    parameters = inspect.signature(getattr(ck, method.name)).parameters
    assert own <= parameters.keys()
    for name, default in defaults(method.options).items():
        assert parameters[name].default in (default, None), name


def test_the_shared_keywords_are_the_shared_options():
    assert ReadKeywords.__annotations__.keys() == ReadOptions.described().keys()
    shared = {*ReadOptions.described(), *PrepareOptions.described(), *ColumnRequest.described()}
    assert DataKeywords.__annotations__.keys() == shared - {"truth"} | {"threads", "max_memory"}


@pytest.mark.parametrize(("method", "estimator"), [(KMEANS, ck.KMeans), (FCM, ck.FuzzyCMeans)])
def test_an_estimator_has_the_same_defaults(method, estimator):
    known = defaults(method.options) | defaults(PrepareOptions)
    known["missing"] = "error"  # as scikit-learn expects
    shared = {name: x for name, x in estimator().get_params().items() if name in known}
    assert len(shared) >= 6
    assert shared == {name: known[name] for name in shared}
