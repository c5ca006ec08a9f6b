"""Plays both servers of a proof."""

import random

import numpy as np

from hushrec.crypto import pine

KEY, NONCE, RAND = map(random.Random(0).randbytes, (32, 16, 224))


def answers(instance, report, nonce=NONCE, key=KEY):
    public, *shares = report
    return [
        pine.query(instance, server, key, [nonce], [public], [shares[server]])[0]
        for server in pine.Server
    ]


def accepted(instance, report, nonce=NONCE):
    verifiers = answers(instance, report, nonce)
    if any(isinstance(each, pine.Failure) for each in verifiers):
        return False
    return pine.decide(instance, report[0], *verifiers)


def at_the_bound(length, bound, seed=0):
    """A random vector whose squared norm is the bound's square, or nearly if it is very short."""
    generator = np.random.default_rng(seed)
    vector = generator.normal(size=length)
    spare = generator.permutation(length)[:8]
    vector[spare] = 0
    vector = np.trunc(vector * bound / (np.linalg.norm(vector) or 1)).astype(np.int64)
    for place in spare:
        vector[place] = np.sqrt(bound**2 - vector @ vector)
    return vector
