"""The published neighbour formulas, written out naively, to check the fast code against."""

import math
from statistics import fmean

from hushrec.models.neighbours.neighbourhood import SIMILARITIES

MEASURES = [{"similarity": name} for name in SIMILARITIES] + [
    {"similarity": "kappa", "weighted": False}
]


def label(settings):
    return "-".join(map(str, settings.values()))


def table_of(ratings, by_item=False):
    """{user: {item: value}}, or its transpose."""
    table = {user: ratings.of(user) for user in ratings.users}
    return transposed(table) if by_item else table


def transposed(table):
    columns = {}
    for row, own in table.items():
        for column, value in own.items():
            columns.setdefault(column, {})[row] = value
    return columns


def side(vote, scale):
    return (vote > scale.middle) - (vote < scale.middle)


def reference_similarity(table, x, y, scale, similarity, weighted=True):
    """None if the rows have no similarity."""
    common = sorted(table[x].keys() & table[y].keys())
    if not common:
        return None
    first, second = ([table[row][column] for column in common] for row in (x, y))
    gaps = [abs(v - w) for v, w in zip(first, second, strict=True)]
    if similarity == "manhattan":
        return scale.span / 2 - fmean(gaps)
    if similarity == "msd":
        return scale.span**2 / 4 - fmean(gap**2 for gap in gaps)
    if similarity == "inverse-distance":
        return 1 / (1 + sum(gap**2 for gap in gaps))
    if similarity == "majority":
        sides = zip(first, second, strict=True)
        return math.prod(1.5 if side(v, scale) == side(w, scale) else 0.5 for v, w in sides)
    if similarity == "kappa":
        credit = {0: 1, 1: 0.5 if weighted else 0}
        observed = fmean(credit.get(round(gap / scale.step), 0) for gap in gaps)
        chance = fmean(credit.get(round(abs(v - w) / scale.step), 0) for v in first for w in second)
        return None if chance == 1 else (observed - chance) / (1 - chance)
    columns = transposed(table)
    centre = {
        "pearson": lambda row, column: fmean(table[row].values()),
        "adjusted-cosine": lambda row, column: fmean(columns[column].values()),
        "constrained-pearson": lambda row, column: scale.middle,
        "cosine": lambda row, column: 0,
    }[similarity]
    first, second = ([table[row][c] - centre(row, c) for c in common] for row in (x, y))
    norms = math.hypot(*first), math.hypot(*second)
    product = sum(v * w for v, w in zip(first, second, strict=True))
    return None if min(norms) < 1e-9 else product / math.prod(norms)


def reference_prediction(table, row, column, weights, scale, predictor):
    """The votes that the formula allows for a cell, given the other rows' weights."""
    voters = {y: s for y, s in weights.items() if column in table[y] and s and abs(s) > 1e-12}
    if not voters:
        return None
    support = sum(map(abs, voters.values()))
    if predictor == "majority":
        votes = range(int(scale.low), int(scale.high) + 1)
        tally = {
            v: sum(s for y, s in voters.items() if side(table[y][column], scale) == side(v, scale))
            for v in votes
        }
        return [v for v in votes if tally[v] >= max(tally.values()) - 1e-6 * support]
    mean = {y: fmean(table[y].values()) * (predictor == "standard") for y in [row, *voters]}
    value = mean[row] + sum(s * (table[y][column] - mean[y]) for y, s in voters.items()) / support
    return [min(max(value, scale.low), scale.high)]
