"""The formulas of docs/reference/factors.md, written out for one person, give the model's list."""

import numpy as np
import pytest
from support import planted_ratings, trained

import hushrec


def test_the_page_reproduces_scores_and_predictions():
    ratings = planted_ratings(items=400, density=0.1)
    ids = ratings.catalogue.ids
    tags = {item: [f"a{n % 3}", f"b{n % 5}"][: n % 3] for n, item in enumerate(ids)}
    catalogue = hushrec.Catalogue(ids, tags=tags)
    learner, figures, state = trained(hushrec.Factors(), ratings.over(catalogue), 0.3, cap=1000)
    model = learner.model(figures, catalogue, learner.parameters(figures, state))
    p, traits, own = model.parameters, catalogue.traits, ratings.profiles.take([0]).of(catalogue)
    error, n = p["error"], len(own.items)

    f = np.zeros((400, len(p["tags"])))
    for item, tag in zip(traits.owners, traits.tags, strict=True):
        f[item, p["tags"] == tag] = traits.counts[item] ** -0.5
    head = np.c_[p["item_biases"], p["item_loadings"] * p["item_loadings_scales"][:, None]]
    rows = p["usual"] + f @ (p["tag_rows"] * p["tag_rows_scales"][:, None])
    variances, q = np.zeros((400, learner.rank)), np.full(400, p["popularity"].min())
    items, places = np.nonzero(traits.keys[:, None] == p["keys"])
    rows[items], q[items] = head[places], p["popularity"][places]
    variances[items] = p["item_variances"][places] * p["variance_shares"]
    assert 0 < len(items) < 400

    d = np.c_[np.full(n, p["offset"]), rows[own.items, 1:]]
    deviations = own.values - 3 - p["mean"] - rows[own.items, 0]
    x = np.linalg.solve(
        d.T @ d + np.diag(np.r_[0, variances[own.items].sum(0)] + error), d.T @ deviations
    )
    counts = (f[own.items] > 0).sum(0)
    z = (deviations - d @ x) @ f[own.items] / (counts + 8)
    margins = rows[:, 0] + rows[:, 1:] @ x[1:] + p["trust"] * f @ z
    predicted = np.clip(3 + p["mean"] + p["offset"] * x[0] + margins, 1, 5)
    assert model.predict(ratings.of("u0"), ids).values == pytest.approx(predicted, abs=1e-5)

    mu = np.average(head, axis=0, weights=p["popularity"])
    sigma = np.cov(head.T, aweights=p["popularity"], ddof=0)
    sigma += 0.02 * np.trace(sigma) / len(sigma) * np.eye(len(sigma))
    tilt = 0.6 * np.linalg.solve(sigma, (rows[own.items] - mu).sum(0)) / (n + 15)
    tried = q * np.exp((rows - mu) @ tilt) / (p["popularity"] @ np.exp((head - mu) @ tilt))
    tried *= np.exp(0.8 * f @ np.log1p(p["rarities"] * counts / n))
    scores = tried * (1 + np.tanh(0.85 * margins / error**0.5)) / 2
    assert model.scores(own)[0] == pytest.approx(scores, rel=1e-4)
