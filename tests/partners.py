"""Two companies in one process, with A's settings and the wire in the test's hands."""

import numpy as np
from support import planted_ratings, ratings_from

from hushrec.partner.guest import Guest, Owner
from hushrec.partner.host import Host
from hushrec.partner.messages import Limits
from hushrec.partner.records import HostPolicy, entries
from hushrec.protocol.store import MemoryStore


def halves(users, items, unshared=0, **planted):
    """Even items at A and odd ones at B. Each has `unshared` customers whom the other lacks."""
    ratings = planted_ratings(users, items, **planted)
    ids = ratings.users.ids
    return [
        ratings_from(
            {u: {i: v for i, v in ratings.of(u).items() if i in own} for u in people}, items=own
        )
        for people, own in (
            (ids[: users - unshared], ratings.catalogue.ids[::2]),
            (ids[unshared:], ratings.catalogue.ids[1::2]),
        )
    ]


class Partners:
    """`wire` has every (step, request, reply). `fault(step)` runs after A has answered."""

    def __init__(self, a, b, key=None, limits=None, **policy):
        self.a, self.b, self.key, self.limits = a, b, key, limits or Limits(min_shared=1)
        self.store_a, self.store_b = MemoryStore(), MemoryStore()
        self.wire, self.fault, self.agrees = [], lambda step: None, lambda text: True
        self.notes = []
        self.policy = {"min_shared": 1, "tastes": False}
        self.restart(**policy)

    def restart(self, **policy):
        self.policy |= policy
        self.host = Host(self.a, self.store_a, HostPolicy(**self.policy), seed=0)

    @property
    def guest(self):
        """A new one each time, as each command makes."""
        owner = Owner(self.agrees, self.notes.append)
        return Guest(self.b, self.store_b, self.send, owner, key=self.key, limits=self.limits)

    def send(self, step, request):
        reply = self.host.respond(step, request)
        self.wire.append((step, request, reply))
        self.fault(step)
        return reply

    def matched(self):
        self.guest.match()
        return self

    def predict(self, customer, items, scheme, neighbours=50):
        people = np.repeat(self.b.positions([customer]), len(items))
        return self.guest.predict(people, self.b.catalogue.positions(items), scheme, neighbours)

    def sent(self, step):
        return [step.request.decode(sent) for name, sent, _ in self.wire if name == step.name]

    def received(self, step):
        return [step.reply.decode(reply) for name, _, reply in self.wire if name == step.name]

    def log(self, side):
        with {"A": self.store_a, "B": self.store_b}[side].snapshot() as records:
            return "\n".join(f"{entry.event}: {entry.detail}" for entry in entries(records))
