"""How a result was made, in plain words, and the call that makes it again."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from clusterkit.data.list_columns import lists_once
from clusterkit.data.preparation_steps import FillGaps, KeepGaps, Standardize, StandardizeRows
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.io.guess.roles import is_contact
from clusterkit.methods.base_result import Result
from clusterkit.support.words import count, listing

_MOST_NAMES, _MOST_NUMBERS = 40, 200


def account_of(result: Result, spelled: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """Headings, each with its text."""
    source, model, n = result.source, result.model, result.source.rows.n
    yield "Data", f"{source.name}: {count(n, 'row')}."
    yield "Clustered on", listing(lists_once(model.schema.columns), _MOST_NAMES)
    if source.left_out:
        yield (
            "Not clustered on",
            listing([f"{a} ({spelled(why)})" for a, why in source.left_out], _MOST_NAMES),
        )
    yield "Preparation", " ".join(_preparation(result)) or "None: the values count as they stand."
    runs = len(result.replicates)
    best = f"The best of {runs} starts" if runs > 1 else "One start"
    if result.origin.model:
        best = "Carried on from a saved model"
    ending = "settled" if result.converged else "was stopped before it had settled"
    yield "Method", f"{result.title} (distance: {model.distance}). {result.principle}"
    iterations = count(result.iterations, "iteration")
    search = " A wider search followed, and the best result was kept." * result.is_searched
    yield "Run", f"{best}, with seed {result.seed}. It {ending} after {iterations}.{search}"
    if source.notes:
        yield "Notes", "; ".join(map(spelled, source.notes))


def rows_left_out(result: Result) -> Iterator[str]:
    """Sentences on the rows that are in no cluster."""
    for_gaps = 0 if _kept_gaps(result) else result.rows_with_gaps
    others = result.shape[0] - int(result.sizes.sum()) - for_gaps
    for number, fate in (for_gaps, "left out for missing values"), (others, "given no cluster"):
        if number > 0:
            yield f"{count(number, 'other row')} {'was' if number == 1 else 'were'} {fate}."


def _kept_gaps(result: Result) -> str | None:
    """What became of the rows with gaps, unless they were left out."""
    preparation = result.model.preparation
    if preparation.step(FillGaps):
        return f"had them filled with each column's {result.origin.filling}"
    return "were measured on the cells that they have" if preparation.step(KeepGaps) else None


def _preparation(result: Result) -> Iterator[str]:
    model, preparation = result.model, result.model.preparation
    if levels := list(model.schema.levels):
        yield f"Each value of {listing(levels)} counts as a yes-or-no column."
    if result.rows_with_gaps and (fate := _kept_gaps(result)):
        yield f"Rows with gaps ({result.rows_with_gaps:,}) {fate}."
    if names := model.logged:
        yield f"Logarithms were taken of {listing(names)}, so that very large values count less."
    if preparation.step(StandardizeRows):
        yield "Each row was standardized, so that its shape counts and its level does not."
    if preparation.step(Standardize):
        yield "The columns of numbers were standardized, so that each has an equal say."
    if result.origin.keywords.get("sizes") is not None:
        yield "The clusters' sizes were held within given limits."
    if result.is_weighted:
        yield "The rows are weighted, and so are the shares and means on this page."


def command_line(typed: Sequence[str], seed: int) -> str:
    """As it was typed, but with the seed that was drawn in place of a word that asks for one."""
    words = ["clusterkit"]
    for word in typed:
        if words[-1] == "--seed":
            word = str(seed)
        word = "..." if words[-1] == "--na" and is_contact(word) else word
        words.append(f"--seed={seed}" if word.startswith("--seed=") else word)
    return shlex.join(words)


def python_call(disclosure: Disclosure) -> str:
    """What cannot be written out, such as the data, stands as a variable."""
    origin, source = disclosure.result.origin, disclosure.result.source
    choices = {"show": source.shown, "hide": source.hidden}
    given = origin.keywords | origin.paths | {key: names for key, names in choices.items() if names}
    arguments = [repr(given.pop("X")) if "X" in given else "X"]
    arguments += [] if origin.count is None else [_written("k", origin.count)]
    arguments += [f"{name}={_written(name, value)}" for name, value in given.items()]
    arguments += [f"seed={origin.seed if origin.position is None else 'stream'}"]
    return f"clusterkit.{origin.fit.__name__}({', '.join(arguments)})"


def _written(name: str, value: Any) -> str:
    is_column = name == "weights" and not isinstance(value, str)
    if is_column or (name == "na" and is_contact(str(value))):
        return name
    if isinstance(value, str | range | None):
        return repr(value)
    plain = np.asarray(value, object)
    items = [
        item.item() if isinstance(item, np.generic) else item for item in plain.flat[:_MOST_NUMBERS]
    ]
    is_plain = plain.size <= _MOST_NUMBERS and all(isinstance(i, int | float | str) for i in items)
    return repr(np.array(items, object).reshape(plain.shape).tolist()) if is_plain else name
