"""The words that options take, as types for editors, and the wording of messages."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from typing import Literal, get_args

DistanceName = Literal["sqeuclidean", "cityblock", "cosine", "correlation", "hamming"]
KMeansStart = Literal["plus", "sample", "uniform", "cluster"]
EmptyAction = Literal["singleton", "error", "drop"]
NormName = Literal["euclidean", "mahalanobis", "fmle"]
FcmStart = Literal["random", "plus"]
Missing = Literal["skip", "error", "mean", "median", "partial"]
DisplayLevel = Literal["final", "off", "iter", "steps"]
MethodName = Literal["kmeans", "fcm"]
KMeansCriterion = Literal["calinski-harabasz", "davies-bouldin", "silhouette", "gap"]
FcmCriterion = Literal["xie-beni", "partition-coefficient", "partition-entropy"]
Criterion = Literal[KMeansCriterion, FcmCriterion, "all"]
PlotKind = Literal["clusters", "silhouette", "profiles", "path"]
type Exponent = float | Literal["auto"] | None
# Those of each flag, by which a message's value is told from the words that follow it.
WORDS: dict[str, tuple[str, ...]] = {
    "distance": get_args(Literal[DistanceName, NormName]),
    "start": get_args(Literal[KMeansStart, FcmStart]),
    "empty-action": get_args(EmptyAction),
    "missing": get_args(Missing),
    "method": get_args(MethodName),
    "plot-kind": get_args(PlotKind),
    "color-space": ("rgb", "lab"),
    "delimiter": ("tab", "space"),
}
_SWITCHES = "standardize standardize-rows refine online-phase stability silhouette header"
# What the library does by other means than a keyword of the same name.
_OTHERWISE = {
    "--no-header": "header=False",
    "--emit profile": "profile()",
    "--emit C": "result.C",
    "--emit center": "result.center",
    "--emit D": "the command's --emit D",
    "--emit U": "the command's --emit U",
    "--save-model": "result.model.save()",
    "-o": "the command's -o",
    "--save": "save()",
    "--report": "report()",
    "--plot-kind": "--kind",
    "--plot-columns": "columns=",
    "--plot": "a plot",
    "--scheduler": "the command's --scheduler",
}
_VALUE = r"'[^']*'|[^\s;()]*[^\s;().,:]|[.,](?=[\s,;]|$)"
# Text in double quotes is the user's own, and is matched only so that it stays as it is.
_FLAG = re.compile(rf'"[^"]*"|(?<![\w-])(--[a-z]+(?:-[a-z]+)*|(?<!jq )-[kco]\b)(?= ({_VALUE})|)')


def with_keywords(message: str) -> str:
    pieces, done = [], 0
    for found in _FLAG.finditer(message):
        if found[1] and found.start() >= done:
            written, length = _keyword(found[1], found[2], message[found.end() :], message)
            pieces += [message[done : found.start()], written]
            done = found.end() + length
    return "".join([*pieces, message[done:]])


def _keyword(flag: str, value: str | None, rest: str, message: str) -> tuple[str, int]:
    """What stands for the flag, and how much of the `rest` it stands for too."""
    if written := _OTHERWISE.get(f"{flag} {value}"):
        return written, 1 + len(value or "")
    name, flag = flag.lstrip("-"), _OTHERWISE.get(flag, flag)
    if not flag.startswith("-"):
        return flag, 0
    keyword = flag.lstrip("-").replace("-", "_")
    if name in _SWITCHES.split():
        return f"{keyword}=True", 0
    words = "|".join(WORDS.get(name, ()))
    if words and (listed := re.match(rf" ({words})\b((, | or )({words})\b)*", rest)):
        return f"{keyword}=" + re.sub(rf"\b({words})\b", r'"\1"', listed[0][1:]), listed.end()
    if value and re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", value):
        return f"{keyword}={value}", 1 + len(value)
    if value and _is_value(value, message):
        return f'{keyword}="{shlex.split(value)[0]}"', 1 + len(value)
    return keyword + "=" * flag.startswith("--"), 0


def _is_value(word: str, message: str) -> bool:
    """A column's name is told from the sentence's next word by being quoted elsewhere in it."""
    if word[0] == "'" == word[-1] or word in ("auto", ".", ","):
        return True
    return "'" not in word and any(f'"{name}"' in message for name in word.split(","))


def printable(text: str) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def listing(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(printable(" ".join(str(item).split())) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"
