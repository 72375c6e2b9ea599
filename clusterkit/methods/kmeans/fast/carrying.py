"""What every compiled pass does alike: carry a row's share of the sums, and add up the costs."""

from typing import Any

from clusterkit.methods.kmeans.fast.screens import Labelling
from clusterkit.native.jit import callee, helper
from clusterkit.native.signatures import Labels, Matrix, Out, Stored, Vector
from clusterkit.native.tiles import cell, index, read_row


@helper
def move_short(rows: Labelling, X: Stored, i: int, target: int) -> None:
    """`Assignment.move` for a row too short to repay setting up a loop along it."""
    p, old, new = X.doubles.shape[1], index(rows.labels[index(i)]), index(target)
    rows.labels[index(i)] = target
    weight = rows.weights[index(i)] if len(rows.weights) else 1.0
    for j in range(p + 1 if len(rows.splitters) else 0):
        value = weight * (cell(X, i, j) if j < p else rows.unit_mass)
        for level in range(index(len(rows.splitters))):
            piece = (value + rows.splitters[level]) - rows.splitters[level]
            rows.sums[new, level, index(j)] += piece
            if old < len(rows.sums) - 1:  # the sums of rows without a cluster are never read
                rows.sums[old, level, index(j)] -= piece
            value -= piece
            if value == 0:
                break


@callee
def move_long(rows: Labelling, X: Stored, i: int, target: int) -> None:
    """The same for any other."""
    old, new, rest = index(rows.labels[index(i)]), index(target), rows.row
    rows.labels[index(i)] = target
    if not len(rows.splitters):
        return
    read_row(X, i, rest)
    rest[-1] = rows.unit_mass
    if len(rows.weights):
        weight = rows.weights[index(i)]
        for j in range(index(len(rest))):
            rest[j] *= weight
    for level in range(index(len(rows.splitters))):
        splitter, is_left = rows.splitters[level], False
        for j in range(index(len(rest) if old < len(rows.sums) - 1 else 0)):
            rows.sums[old, level, j] -= (rest[j] + splitter) - splitter
        for j in range(index(len(rest))):
            piece = (rest[j] + splitter) - splitter
            rows.sums[new, level, j] += piece
            rest[j] -= piece
            is_left |= rest[j] != 0
        if not is_left:
            break


@helper
def folded(gap: float, absolute: bool) -> Any:
    return abs(gap) if absolute else gap * gap


def add_costs(
    X: Stored,
    weights: Vector,
    labels: Labels,
    anchors: Matrix,
    absolute: bool,
    lines: Out[Labels],
    table: Out[Matrix],
) -> int:
    """`Assignment._costs_by_column`, digit for digit, for the clusters that have rows here. Each
    gets its line of `table` in `lines`, which must hold -1. Returns the lines used."""
    used, p = 0, index(anchors.shape[1])
    for i in range(len(labels)):
        own, weight = index(labels[index(i)]), weights[index(i)] if len(weights) else 1.0
        if lines[own] < 0:
            lines[own], used = used, used + 1
            for j in range(p):
                table[index(lines[own]), j] = 0
        line = index(lines[own])
        for j in range(p):
            table[line, j] += folded(cell(X, i, j) - anchors[own, j], absolute) * weight
    return used
