"""A device of docs/reference/ranking.md, one entry at a time: the plain twin of the batches.

A history is a list of (key, tags' keys, plays, time).
"""

from hashlib import sha256

import numpy as np

P = 67_108_859


def key(text):
    return int.from_bytes(sha256(text.encode()).digest()[:8], "little") % 2**53


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


def position(keys, wanted):
    return max(np.flatnonzero(keys == wanted), default=-1)


def row(state, name, at):
    return state[name][at] * float(state[f"{name}_scales"][at])


def interests_and_places(history):
    plays, times = (np.array([entry[at] for entry in history]) for at in (2, 3))
    places = [(times > time).sum() + ((times == time).sum() + 1) / 2 for time in times]
    return np.sqrt(np.log2(1 + plays)), np.array(places)


def item(state, key, tags):
    at = position(state["keys"], key)
    factors = row(state, "factors", at)
    for tag in tags if at < 0 else ():
        if (known := position(state["tags"], tag)) >= 0:
            factors = factors + row(state, "tag_factors", known) / len(tags) ** 0.5
    seen = (factors - state["centre"]) @ state["view"]
    return at, factors, factors.any() * seen / np.sqrt(seen @ seen + 1)


def scorer(state, history):
    """From an item's key and tags to its six components."""
    x, places = interests_and_places(history)
    rows, factors, directions = map(
        np.array, zip(*(item(state, *e[:2]) for e in history), strict=True)
    )
    linear = state["spectrum"] * (x * state["weights"][rows] @ factors)
    rarities = np.append(state["rarities"], max(1, *state["rarities"]))

    def components(key, tags):
        at, own, direction = item(state, key, tags)
        plain = state["popularity"][at] + state["lifts"][at] * own @ linear
        tastes, likes = [], []
        for a in x, x / places**1.5:
            shares = [a @ [tag in entry[1] for entry in history] / a.sum() for tag in tags]
            rare = rarities[[position(state["tags"], tag) for tag in tags]]
            likes.append(np.log1p(shares * rare).sum() / max(len(tags), 1) ** 0.5)
            tastes.append(direction @ unit(a @ directions))
        fit = np.arcsinh(plain / state["floor"] / (2 + x.sum()))
        return [np.log(state["popularity"][at]), fit, *tastes, *likes]

    return components


def tally(figures, state, history, held, ordered):
    components = scorer(state, history[:held] + history[held + 1 :])
    blends = np.vstack([state["blends"][int(ordered)], state["candidates"]])
    target, ranks = blends @ components(*history[held][:2]), np.zeros(46)
    rivals = zip(state["rivals"], state["rival_tags"], state["rival_weights"], strict=True)
    for rival, tags, weight in rivals:
        if rival not in [entry[0] for entry in history]:
            ranks += weight * (blends @ components(rival, tags[tags >= 0]) > target - 1e-4)
    gains = 1 / (1 + ranks / 10)
    gains = (gains - gains.mean()) / 46**0.5 / max(gains.std(), 0.15)
    said = np.roll([*gains, 0.3 * gains @ gains, *[0] * 47], 47 * ordered)
    return said * (0.5 if figures.noise else 0.1) / 1.09**0.5


def vector(figures, step, state, history):
    (x, places), n = interests_and_places(history), len(history)
    u, g = x * (1 + 3 * min(10 / n, 1) ** 2 / places), np.zeros(step.tail - 1)
    lot = 1 + sum(entry[0] % P for entry in history) % (P - 1)
    if n >= 3 and lot % 1000 < 1000 * state.get("testers", 0):
        ordered = len(set(places)) > 1 and lot % 3 > 0
        held = np.argmin([e[0] % P * lot % P / P for e in history] + 2 * places * ordered)
        if "candidates" in state:
            g = tally(figures, state, history, held, ordered)
        else:
            u[held] = 0

    z, m = np.zeros(step.rows), step.rows // 3
    for (key, tags, *_), value in zip(history, u, strict=True):
        if not state:
            z[[h * m + key % (m - h) for h in range(3)]] += value
        elif (at := position(state.get("listed", state.get("keys")), key)) >= 0:
            z[at] += value
        elif (pool := max((position(state["keys"], tag) for tag in tags), default=-1)) >= 0:
            z[pool] += 0.3 * value
    b = np.clip(200 * figures.noise / figures.devices, 0.05, 0.3)
    s = np.sqrt((1 - g @ g) * (1 if figures.noise else min(n / 100, 1)))
    y = np.sqrt(1 - b**2) * s * unit(z * state.get("emphasis", 1))
    if "probe" not in state:
        return np.append(y, b * s)
    parts = y[:, None] * state["probe"] * state["probe_scales"][:, None]
    rows = np.zeros_like(parts)
    for at in np.flatnonzero(y):
        rows[at] = y[at] * unit(parts.sum(axis=0) - state["leave_out"] * parts[at])
    return np.concatenate([rows.ravel(), [b * s], g])
