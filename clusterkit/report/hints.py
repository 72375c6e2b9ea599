"""The report's advice: the few things that matter most about a fit, each with its flag."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from clusterkit.data.dataset import rows_lost
from clusterkit.data.input import Input
from clusterkit.data.preparation import FillGaps, Standardize, StandardizeRows, has_long_tail
from clusterkit.data.schema import place_of
from clusterkit.evaluate.result import Result
from clusterkit.io.guess.roles import is_answer_name, is_class_name
from clusterkit.methods.model import fence
from clusterkit.options import GAP_DISTANCES
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.vocabulary import count, listing, printable

_MOST_HINTS = 4
_SAMPLE_CELLS = 50_000
_MOST_NAMED, _MOST_CHECKED = 6, 200
_DOMINANT_SHARE = 0.9
# Ratios of variances: the loud columns lie within the first of the loudest. They drown the rest if
# they are few and the second times as loud, or in any case the third.
_LOUD, _DROWNING, _DEAFENING = 9, 16, 400
_TINY_SHARE, _TINY_ROWS, _MOST_LOCATED = 0.1, 25, 3
_SERIAL_DAYS = 36_526, 49_309  # the years 2000 to 2034, as spreadsheets count days
_MOST_CODES, _LEAST_ROWS_PER_CODE = 10, 2


def advice(result: Result, source: Input) -> Iterator[str]:
    """Likely faults in the data come first, and then better ways to prepare it."""
    if source.rows.is_sparse:  # these go by a dense sample, column by column
        return iter(())
    hints = _Hints(result, source)
    kinds = [hints.stand_ins, hints.serial_dates, hints.tiny_cluster, hints.lost_rows]
    kinds += [hints.scales, hints.tails, hints.categories, hints.class_codes]
    return islice(chain.from_iterable(kind() for kind in kinds), _MOST_HINTS)


def _quoted(names: Iterable[str]) -> str:
    return listing([f'"{name}"' for name in names], _MOST_NAMED)


def _as_list(names: list[str], otherwise: str) -> str:
    """As a shell takes it, or `otherwise` if it is too long or cannot be typed."""
    typed = ",".join(names)
    is_fit = len(names) <= _MOST_NAMED and typed.count(",") < len(names) and typed.isprintable()
    return f" {shlex.quote(typed)}" if is_fit else otherwise


class _Hints:
    """Each method yields its hint, if that applies."""

    def __init__(self, result: Result, source: Input) -> None:
        self.result, self.source, self.model = result, source, result.model
        self.preparation, self.is_numeric = self.model.preparation, ~self.model.schema.is_level
        self.owners = self.model.schema.owners(source.header)
        sample = source.rows.sample(_SAMPLE_CELLS, whole=False)
        working = self.preparation.apply(sample)
        is_placed = self.preparation.is_placed(working)
        self.sample, self.working = sample[is_placed], working[is_placed]
        # The columns to judge by their values.
        self.is_judged = self.is_numeric & (np.count_nonzero(~np.isnan(self.sample), axis=0) > 1)
        self.is_judged &= self.model.distance != "hamming"
        self.is_whole = self.is_judged & ~(self.sample % 1 > 0).any(axis=0)

    def _names(self, chosen: Flags | Ints) -> list[str]:
        return list(dict.fromkeys(self.owners[j] for j in np.arange(len(self.owners))[chosen]))

    def _values(self, column: int) -> Floats:
        return np.asarray(self.sample[~np.isnan(self.sample[:, column]), column])

    def stand_ins(self) -> Iterator[str]:
        """A whole number that repeats at one end of a column, far from the rest, may mark gaps."""
        marks: dict[float, list[int]] = {}
        for column in np.flatnonzero(self.is_judged)[:_MOST_CHECKED].tolist():
            values = self._values(column)
            for end in (values.min(), values.max()):
                rest = values[values != end]
                if end % 1 or len(rest) > len(values) - 2 or len(set(rest.tolist())) < 3:
                    continue
                is_far = np.abs(rest - end).min() > np.ptp(rest)
                if is_far and (end < 0 <= rest.min() or set(f"{abs(end):.0f}") == {"9"}):
                    marks.setdefault(end, []).append(column)
        for mark, columns in marks.items():
            self.is_judged[columns] = False  # their tails are the mark's
            yield (
                f"{mark:.0f} repeats far from the other values of "
                f"{_quoted(self._names(np.array(columns)))}; "
                f"if it stands for a missing value, pass --na {mark:.0f}."
            )

    def serial_dates(self) -> Iterator[str]:
        is_outside = (self.sample < _SERIAL_DAYS[0]) | (self.sample > _SERIAL_DAYS[1])
        names = self._names(self.is_whole & ~is_outside.any(axis=0))
        if names and self.source.rows.p > 1:
            yield f"{_quoted(names)} may hold a spreadsheet's serial dates; if so, use --exclude."

    def tiny_cluster(self) -> Iterator[str]:
        labels, k = self.result.IDX, self.model.k
        sizes = np.asarray(np.bincount(labels, minlength=k + 1))[1:]
        is_tiny = (sizes > 0) & (sizes <= min(_TINY_ROWS, _TINY_SHARE * sizes.sum() / k))
        if not is_tiny.any() or self.source.rows.weighted or not len(self.sample):
            return
        cluster, others = int(np.where(is_tiny, sizes, np.inf).argmin()), int(is_tiny.sum()) - 1
        rows = np.asarray(np.flatnonzero(labels == cluster + 1))
        places = [self.source.place(row) for row in rows[:_MOST_LOCATED].tolist()]
        where = f" ({listing(places + [''] * (len(rows) - len(places)), len(places))})" * all(
            places
        )
        # The column in which it lies farthest from the largest cluster.
        centres, largest = self.model.working_centres, sizes.argmax()
        column = int(np.abs(centres[cluster] - centres[largest]).argmax())
        own, usual = self.model.centres[[cluster, int(largest)], column]
        name = self.model.columns[column]
        advice = ""
        if self._is_beyond_the_rest(column, own, usual):
            advice = "correct or remove it if it is a typo" if len(rows) == 1 else "check for typos"
        elif self._long_tails()[column]:
            advice = f"--log{self._to_log([self.owners[column]])} draws the tail in"
        rest = listing([j + 1 for j in np.flatnonzero(is_tiny) if j != cluster])
        yield (
            f"Cluster {cluster + 1} has only {count(len(rows), 'row')}{where}, with "
            f'"{printable(name)}" at {own:.6g} against {usual:.6g} in the largest'
            f"{'; ' * bool(advice)}{advice}." + f" Tiny too: {rest}." * bool(others)
        )

    def _is_beyond_the_rest(self, column: int, own: float, usual: float) -> bool:
        """Farther than the tail of the values on the usual side would reach."""
        sign = np.sign(own - usual)
        values = sign * self._values(column)
        rest = np.sort(values[values < sign * (own + usual) / 2])
        is_far = len(rest) > 2 and sign * own > fence(rest[None], rest[-1:])[0]
        return bool(is_far and self.is_judged[column] and rest[0] < rest[-1])

    def _to_log(self, names: list[str]) -> str:
        """The value for --log that adds these columns."""
        logged = self._names(np.isin(self.model.columns, self.model.logged))
        return _as_list(list(dict.fromkeys([*logged, *names])), " auto")

    def lost_rows(self) -> Iterator[str]:
        lost, preparation = self.result.rows_with_gaps, self.preparation
        if not lost or preparation.step(FillGaps) or preparation.distance.takes_gaps:
            return
        columns, gaps, regained = rows_lost(self.source.rows)
        by_owner: dict[str, int] = {}
        for column, n in zip(columns, gaps, strict=True):
            by_owner.setdefault(self.owners[column], n)
        causes = listing([f'"{name}" ({n:,})' for name, n in by_owner.items()], 4)
        remedies = []
        # The fewest columns that bring back most rows, or else as many as can be spared.
        spare = regained[
            : min(_MOST_NAMED, max(1, self.source.rows.p // 2), self.source.rows.p - 1)
        ]
        if spare.any():
            some = 1 + int(np.argmax(spare >= min(spare[-1] * 2 / 3, lost / 2)))
            names = self._names(columns[:some])
            listed = _as_list(names, f" with the first {len(names)}")
            back = f"{spare[some - 1]:,} of the" if spare[some - 1] < lost else "all"
            remedies.append(f"--exclude{listed} brings back {back} {lost:,}")
        is_plain = self.model.distance in GAP_DISTANCES
        if is_plain and not preparation.step(StandardizeRows):
            remedies.append("--missing partial uses the cells that each row has")
        advised = ", and ".join(remedies) or "--missing mean fills them"
        yield f"Rows were left out for gaps in {causes}; {advised}."

    def scales(self) -> Iterator[str]:
        is_free = self.model.distance in ("mahalanobis", "fmle")
        if is_free or self.preparation.step(Standardize) or not self.is_judged.any():
            return
        seen = np.maximum(np.count_nonzero(~np.isnan(self.working), axis=0), 1)
        variances = np.nansum((self.working - np.nansum(self.working, 0) / seen) ** 2, 0) / seen
        if self.source.rows.p == 1 or not variances.any():
            return
        shares = variances / variances.sum()
        is_loud = shares > _DOMINANT_SHARE
        if not is_loud.any():
            is_loud = shares * _LOUD >= shares.max()
            loud, quiet = shares[is_loud], shares[~is_loud & (shares > 0)]
            ratio = _DROWNING if len(loud) <= len(quiet) else _DEAFENING
            if not len(quiet) or loud.mean() < ratio * quiet.mean() or loud.sum() < 1 / 3:
                return
        names = self._names(is_loud)
        # Degrees are in one unit already, and scaling them would bend the map.
        if self.is_numeric[is_loud].all() and not all(map(place_of, names)):
            holds, it = ("holds", "it decides") if len(names) == 1 else ("hold", "they decide")
            yield (
                f"{_quoted(names)} {holds} {shares[is_loud].sum():.0%} of the variance, so {it} "
                "the result almost alone; --standardize gives each column an equal say."
            )

    def _long_tails(self) -> Flags:
        is_open = self.is_judged & ~np.isin(self.model.columns, self.model.logged)
        if is_open.any():
            is_open[is_open] = has_long_tail(self.sample[:, is_open])
        return np.asarray(is_open)

    def tails(self) -> Iterator[str]:
        if self.preparation.distance.power and (names := self._names(self._long_tails())):
            has = "has a long tail" if len(names) == 1 else "have long tails"
            yield (
                f"{_quoted(names)} {has}, so a few large values weigh most; "
                f"--log{self._to_log(names)} evens that out."
            )

    def categories(self) -> Iterator[str]:
        names = [name for name in self.source.like_categories if not is_answer_name(name)]
        if names and not self.model.schema.levels:
            is_text, it = ("is", "it") if len(names) == 1 else ("are", "them")
            listed = _as_list(names, " auto")
            yield (
                f"{_quoted(names)} {is_text} text with a few levels; "
                f"--categorical{listed} would cluster on {it} too."
            )

    def class_codes(self) -> Iterator[str]:
        """Ratings and counts have a few whole values too, so the name or the place must agree."""
        columns, most = self.model.columns, len(self.sample) // _LEAST_ROWS_PER_CODE
        whole = np.flatnonzero(self.is_whole)[:_MOST_CHECKED].tolist()
        few = [j for j in whole if 1 < len(set(self._values(j))) <= min(_MOST_CODES, most)]
        is_lone_end = few in ([0], [len(columns) - 1])
        names = [
            columns[j]
            for j in few
            if is_class_name(columns[j]) or (is_lone_end and re.fullmatch(r"[xXV]\d+", columns[j]))
        ]
        if names and len(columns) > 1:
            looks, it = ("looks like a class code", "it")
            if len(names) > 1:
                looks, it = "look like class codes", "them"
            yield (
                f"{_quoted(names)} {looks} (a few whole values); --exclude leaves {it} out, "
                "and --categorical gives each value a column."
            )
