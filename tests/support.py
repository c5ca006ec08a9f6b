"""Small data and the published examples, shared by the tests."""

import json
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.models.drivers import exact_figures, prepare
from hushrec.models.sums import NoisySum, Terms

FIXTURES = Path(__file__).parent / "fixtures"
EXAMPLES = json.loads((FIXTURES / "examples.json").read_text(encoding="utf-8"))
STARS = Scale(1, 5, 1)


def example(name):
    """A published case, as (inputs, expected values by name)."""
    case = next(case for case in EXAMPLES["cases"] if case["id"] == name)
    return case["inputs"], {key: value["expected"] for key, value in case["values"].items()}


def example_ratings(name):
    dataset = EXAMPLES["datasets"][name]
    return ratings_from(dataset["ratings"], items=dataset["items"])


def ratings_from(by_user, scale=STARS, items=None):
    """Ratings from {user: {item: value}}."""
    catalogue = Catalogue(items or dict.fromkeys(item for own in by_user.values() for item in own))
    people = [row for row, own in enumerate(by_user.values()) for _ in own]
    columns = catalogue.positions([item for own in by_user.values() for item in own])
    values = [value for own in by_user.values() for value in own.values()]
    profiles = Profiles.from_entries(people, columns, values, (len(by_user), len(catalogue)))
    return Ratings(Ids(by_user), catalogue, profiles, scale)


def planted_ratings(users=200, items=40, density=0.4, seed=0):
    """Stars with item biases and two taste factors; people rate more of what they like."""
    rng = np.random.default_rng(seed)
    liking = 0.7 * rng.normal(size=(users, 2)) @ rng.normal(size=(2, items))
    liking += rng.normal(0, 0.5, items)
    stars = np.clip(np.round(3.2 + liking + rng.normal(0, 0.4, liking.shape)), 1, 5)
    people, columns = np.nonzero(rng.random(liking.shape) < 2 * density / (1 + np.exp(-liking)))
    profiles = Profiles.from_entries(people, columns, stars[people, columns], liking.shape)
    return Ratings(
        Ids(f"u{n}" for n in range(users)),
        Catalogue(f"i{n}" for n in range(items)),
        profiles,
        STARS,
    )


def write_csv(path, ratings):
    lines = [
        f"{user},{item},{value:g}"
        for user in ratings.users
        for item, value in ratings.of(user).items()
    ]
    path.write_text("\n".join(["user,item,rating", *lines]), encoding="utf-8")
    return path


def trained(
    learner, ratings, noise, earlier=None, *, dropout=0.0, devices=None, weights=(1,), cap=None
):
    """The learner, figures and last state under seeded noise, which the protocol never allows."""
    rng, everyone = np.random.default_rng(1), ratings.profiles
    figures = exact_figures(ratings, warm=earlier is not None)
    figures = replace(figures, devices=devices or len(everyone), noise=noise, report_values=cap)
    learner = prepare(learner, figures, earlier)
    state = learner.start(figures, ratings.catalogue, rng, earlier)
    for number, step in enumerate(learner.steps(figures)):
        cohort = everyone.take(np.flatnonzero(rng.random(len(everyone)) >= dropout))
        public = {name: state[name] for name in learner.shapes(figures, number)}
        terms, own = learner.terms(figures, number, public, cohort), np.resize(weights, len(cohort))
        rows = terms.values * np.repeat(own, np.diff(terms.starts))[:, None]
        vector = Terms(terms.starts, terms.rows, rows, terms.tail * own[:, None]).added(step)
        deviation = step.bound * noise / step.share**0.5 if noise else 0.0
        vector += rng.normal(0, deviation, step.length)
        total = NoisySum.of(step, vector, len(cohort), deviation)
        state = learner.update(figures, number, state, total)
    return learner, figures, state
