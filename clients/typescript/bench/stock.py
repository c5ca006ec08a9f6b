"""Writes what recommenders with 50,000 items would serve, as files under the given folder."""

import sys
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
from conformance.cases import planned
from conformance.scenes import Scene
from support import STARS, trained

from hushrec import Factors, Ranking
from hushrec.data.generated.shop import shop_ratings
from hushrec.data.ratings import Ratings

shop = shop_ratings(3_000, 50_000)
stars = np.random.default_rng(0).integers(1, 6, len(shop.profiles.values)).astype(float)
ratings = Ratings(shop.users, shop.catalogue, replace(shop.profiles, values=stars), STARS)

for open_learner in Factors(rank=16, rounds=4), Ranking(rank=16, rounds=4):
    learner, figures, state = trained(open_learner, ratings, noise=0.1)
    scene = Scene(STARS, shelf=shop.catalogue)
    scene.serve(learner.model(figures, shop.catalogue, learner.parameters(figures, state)), 1)
    scene.trend(5)
    pulse = planned("pulse", {}, scale=STARS, track="pulse", pacing="live", mu=1.0)
    scene.sync("a pulse is open", pulse, state={"unused": np.array(0)})
    files = {path: b64decode(reply) for path, reply in scene.steps[0]["serve"].items()}
    for path, content in (files | {"/file": scene.given()["deployment"].encode()}).items():
        (file := Path(f"{sys.argv[1]}/{learner.name}{path}")).parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_bytes(content)
