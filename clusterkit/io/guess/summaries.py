"""Telling totals and means from rows of data: the label must say so, and the arithmetic agree."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from clusterkit.support.arrays import Flags, Floats, Ints

_STATISTICS = {
    word: statistic
    for statistic, words in {
        "sum": "total totals totale totaal subtotal subtotals sum summe somme gesamt insgesamt "
        "zwischensumme overall all",
        "mean": "mean means average averages avg mittelwert moyenne",
        "sd": "sd std stdev stddev deviation",
        "variance": "variance",
        "sem": "sem",
        "median": "median",
        "min": "min minimum",
        "max": "max maximum",
        "count": "count",
    }.items()
    for word in words.split()
}
# As often a name or a state, so they count only as a whole cell, and are no cause for a warning.
_EVERYDAY = ("all", "sd", "sem", "min", "max", "count")
_PLAIN_WORDS = ("grand", "sub", "standard", "dev")  # which make a label no less plain
_TELLING = "|".join(word for word in _STATISTICS if word not in _EVERYDAY)
LABEL = rf"(?i)^\W*(({_TELLING})\b|({'|'.join(_EVERYDAY)})\W*$|std\W*dev)|\b({_TELLING})\W*$"
EVERYDAY_LABEL = rf"(?i)^\W*({'|'.join(_EVERYDAY)})\W*$"
_ORDERED = {"median": np.median, "min": np.min, "max": np.max, "count": len}
_MOST_COLUMNS = 64
_COLUMNS_TO_ADD = 8
_EARLY_ROWS = 20_000


def _claim(label: str) -> tuple[str, bool]:
    """The statistic, and whether the label is plain: "Grand total", as against "Total Recall"."""
    words = [word for word in re.findall("[a-z0-9]+", label.lower()) if word not in _PLAIN_WORDS]
    known = [_STATISTICS[word] for word in words if word in _STATISTICS] or ["sum"]
    return known[0], len(known) == len(words)


def confirm(values: Floats, rows: Ints, codes: Ints, labels: list[str]) -> Flags:
    """Which of `rows` sum up others. They are in order, and row i is labelled labels[codes[i]]."""
    values = values[:, :: 1 + values.shape[1] // _MOST_COLUMNS]
    early = rows < _EARLY_ROWS
    if len(values) <= _EARLY_ROWS or not early.any():
        return _confirm(values, rows, codes, labels)
    # A common label that sums up nothing in the first rows is a category, and needs no full check.
    found = _confirm(values[:_EARLY_ROWS], rows[early], codes[early], labels)
    uses, proofs = (np.bincount(codes[early], weights, len(labels)) for weights in (None, found))
    undecided = ((uses < 10) | (proofs > 0))[codes]
    found = np.zeros(len(rows), bool)
    if undecided.any():
        found[undecided] = _confirm(values, rows[undecided], codes[undecided], labels)
    return found


def _confirm(values: Floats, rows: Ints, codes: Ints, labels: list[str]) -> Flags:
    claims = zip(*map(_claim, labels), strict=True)
    statistics, is_plain = (np.array(part)[codes] for part in claims)
    telling = np.array([not re.match(EVERYDAY_LABEL, label) for label in labels])[codes]
    is_firm = is_plain & (telling | (statistics == "sum"))
    found = np.zeros(len(rows), bool)
    with np.errstate(all="ignore"):
        for some in _suspects(rows, telling, len(values)):
            if not found[some].all():
                found[some] |= _agree(values, rows[some], statistics[some], is_firm[some])
        # A label that recurs may be a category, some of whose rows will agree by chance.
        uses = np.bincount(codes)
        found &= (2 * np.bincount(codes, found) > uses)[codes]
        # Somebody called Max may well be the tallest, so such rows count only beside a summary.
        ordered = np.isin(statistics, list(_ORDERED) if found.any() else ["median"])
        ordered &= is_plain & (uses[codes] == 1)
        for at in np.flatnonzero(ordered):
            found[at] = _is_ordered(values, rows[at], rows[found | ordered], statistics[at])
    return found


def _suspects(rows: Ints, telling: Flags, length: int) -> Iterator[Flags]:
    """Sets of rows to try as the summaries, since a true total includes a firm named Total."""
    at = np.arange(len(rows))
    top, bottom = rows == at, rows == length - len(rows) + at
    tried = {bytes(len(rows))}
    for some in (at >= 0, telling, top | bottom, at == at[-1], at == 0):
        if some.tobytes() not in tried:
            tried.add(some.tobytes())
            yield some


def _agree(values: Floats, rows: Ints, statistics: NDArray[np.str_], is_firm: Flags) -> Flags:
    """Whether each row sums up all the others, or the run of them just above or below it."""
    before = rows - np.arange(len(rows))  # how many of the others
    others = np.delete(np.arange(len(values)), rows)
    if len(others) < 2:
        return np.zeros(len(rows), bool)
    cuts = np.unique(np.append(0, before[before < len(others)]))
    below = np.searchsorted(cuts, before)
    # After the runs comes the whole table, which also stands in where there is no run.
    spans = np.stack([np.full(len(rows), -1), below - 1, below])
    is_sum, is_mean, is_sd, is_variance, is_sem = (
        statistics == name for name in ("sum", "mean", "sd", "variance", "sem")
    )
    compared, matched, averaged = np.zeros((3, *spans.shape), np.int32)
    proven = np.zeros(spans.shape, bool)
    for column in values.T:
        claimed, rest = column[rows], column[others]
        present = np.isfinite(rest)
        if not present.any():
            continue
        origin = rest[present.argmax()]
        rest = np.where(present, rest - origin, 0)
        runs = (np.add.reduceat(part, cuts, dtype=float) for part in (present, rest, rest * rest))
        count, total, squares = (np.append(run, run.sum())[spans] for run in runs)
        variance = np.maximum(squares - total * total / count, 0) / (count - 1)
        scale = np.sqrt(np.nan_to_num(variance[0]))
        mean = origin + total / count
        slack = _slack(claimed, scale)
        # A column of one value, such as a year, says nothing about a row that has it too.
        usable = np.isfinite(claimed) & (count > 0) & ((scale > 0) | (claimed != origin))
        usable &= (claimed != 0) | (mean != 0)
        is_average = usable & (abs(claimed - mean) <= slack)
        error = abs(claimed - mean * count)
        close = (is_sum & (error <= slack)) | (is_mean & is_average)
        for square in (variance, variance * (count - 1) / count):  # of a sample, or of all
            close |= is_variance & (abs(claimed - square) <= slack)
            close |= is_sd & (abs(claimed - np.sqrt(square)) <= slack)
        close |= is_sem & (abs(claimed - np.sqrt(variance / count)) <= slack)
        # A sum that no single row comes near may be off by the rounding of its parts.
        towers = claimed**2 > 1.5 * (count * mean**2 + (count - 1) * variance)
        towers &= is_sum & (count > 2) & (error <= 0.01 * abs(claimed))
        proven |= usable & (towers | (close & (slack <= 1e-4 * scale) & (count > 1)))
        compared += usable
        matched += usable & close
        averaged += is_average
    sizes = np.append(np.diff(cuts, append=len(others)), len(others))[spans]
    # Where chance could explain one column, it takes half of them, or all for a weaker claim.
    is_strong = (is_sum & (sizes > 1)) | (is_firm & (spans < 0))
    needed = np.where(is_strong, (compared + 1) // 2, compared)
    agrees = proven | (matched >= np.maximum(needed, 1))
    # The "Total" of a table of rates is their mean.
    agrees[0] |= is_sum & is_firm & (averaged[0] == compared[0]) & (compared[0] > 1)
    return np.asarray(agrees.any(axis=0))


def _slack(claimed: Floats, scale: Floats) -> Floats:
    """How far rounding can have moved each number, if that is little beside the column's spread."""
    half_digit = np.zeros(len(claimed))
    for decimals in range(9, -1, -1):
        half_digit[np.round(claimed, decimals) == claimed] = 0.5 * 10.0**-decimals
    return np.asarray(np.minimum(half_digit, 0.1 * scale) + 1e-9 * abs(claimed))


def _is_ordered(values: Floats, row: int, summaries: Ints, statistic: str) -> bool:
    """Whether the row is the median, least, greatest or count of the rest in all its columns."""
    agreed = []
    for column in values.T:
        rest = np.delete(column, summaries)
        rest = rest[np.isfinite(rest)]
        if len(rest) > 1 and np.isfinite(column[row]):
            expected = _ORDERED[statistic](rest)  # type: ignore[operator]
            agreed.append(abs(column[row] - expected) <= _slack(column[[row]], rest.std())[0])
    return bool(agreed) and all(agreed)


def footnotes(values: Floats, last_summary: int) -> Ints:
    """The rows under a closing summary, such as "Source: ...", if none of them has a number."""
    rows = np.arange(last_summary + 1, len(values))
    return rows if np.isnan(values[-1]).all() and np.isnan(values[rows]).all() else rows[:0]


def unlabelled_total(values: Floats) -> int | None:
    """A row that is the sum of the rest, as a nation is of its states. It stays, with a warning.

    The rest add up to twice as much if the regions are among them too.
    """
    if not 5 < len(values) <= 100_000:
        return None
    found = []
    columns = values.T[:: 1 + values.shape[1] // _COLUMNS_TO_ADD]
    with np.errstate(all="ignore"):
        for cells in map(np.nan_to_num, columns):
            sizes = abs(cells)
            row = int(sizes.argmax())
            times = cells.sum() / cells[row] - 1
            # Few small whole numbers add up by chance.
            is_telling = sizes[row] >= 1000 or len(columns) > 1
            if is_telling and round(np.nan_to_num(times)) in (1, 2, 3):
                towers = sizes[row] > 1.25 * np.delete(sizes, row).max()
                found += [row] * bool(towers and abs(times - round(times)) <= 1e-4)
    return next((row for row in found if 2 * found.count(row) > len(columns)), None)
