"""Feed damaged messages, keys and models to their parsers: `python parsers.py CASES [SEED]`.

Each input must be taken or get a HushrecError, within a cap on memory and time. A target is a
sample with its parser, or a conversation in which one message is damaged on its way.
"""

import random
import resource
import signal
import sys
import traceback
import warnings
from copy import deepcopy
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import msgspec

sys.path.insert(0, str(Path(__file__).parent.parent))

from partners import Partners, halves
from roles import World, persons_report
from support import STARS, planted_ratings

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.catalogue import Catalogue
from hushrec.errors import HushrecError
from hushrec.formats import Format
from hushrec.models.loading import model_from_bytes
from hushrec.models.method import State
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.registry import LEARNERS, learner_named
from hushrec.partner.company import Company
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import Task, vet_plan
from hushrec.protocol.helper import Helper
from hushrec.protocol.ledger import Moment
from hushrec.protocol.messages import CHECK, RELEASE, REPORT, VERDICTS
from hushrec.protocol.neighbours.queries import RESULT
from hushrec.protocol.neighbours.querying import Querying
from hushrec.protocol.neighbours.relay import Relay
from hushrec.protocol.plan import read_plan
from hushrec.protocol.recommender import intake
from hushrec.protocol.recommender.promotion import publish
from hushrec.protocol.store import MemoryStore, MemoryVault
from hushrec.protocol.sums.registry import SUMS

MEMORY_BYTES = 3 * 2**30
CPU_SECONDS_EACH = 10
# A conversation costs public-key work, so it gets this many times fewer cases.
FEWER = 15
ODD = [None, True, -1, 0, 1, 2, 255, 2**31, 2**63 - 1, -(2**63), 0.5, 1e308, -1e308, 5e-324]
ODD += [float("nan"), float("inf"), "", "x", b"", bytes(32), b"\xff" * 600, [], [[]], {}, {"": 0}]


def damaged(data, rng):
    """Mostly well-formed MessagePack with one odd part, to reach the checks behind it."""
    if rng.random() < 0.85:
        try:
            tree = msgspec.msgpack.decode(data)
            if isinstance(tree, list):
                return msgspec.msgpack.encode(changed(tree, rng))
        except (ValueError, TypeError, OverflowError):
            pass
    at = rng.randrange(len(data) + 1)
    return rng.choice(
        [
            data[:at],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + b"\x7f\xef\xff\xff\xff\xff\xff\x7f" + data[at + 8 :],
            data[:at] + b"\x91" * 5000,
            data[:at] + b"\xdd\x7f\xff\xff\xff",
            rng.randbytes(len(data)),
        ]
    )


def changed(tree, rng):
    if isinstance(tree, bytes) and rng.random() < 0.8:
        return damaged(tree, rng)
    if not (isinstance(tree, list | dict) and tree) or rng.random() < 0.05:
        return rng.choice(ODD)
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    is_envelope = isinstance(tree, list) and str(tree[0]).startswith("hushrec/")
    key = keys[-1] if is_envelope and rng.random() < 0.95 else rng.choice(keys)
    if rng.random() < 0.05:
        del tree[key]
    else:
        tree[key] = changed(tree[key], rng)
    return tree


def model_targets():
    ratings = planted_ratings(12, 6)

    def use(data):
        model = model_from_bytes(data)
        model.recommend(ratings.of("u0"))
        model.similar_items("i0")
        model.predict(ratings.of("u0"), ["i0", "unknown"])

    for name in LEARNERS:
        yield f"{name} model", learner_named(name, {}).fit(ratings, seed=0).to_bytes(), use
    yield "catalogue", ratings.catalogue.to_bytes(), Catalogue.from_bytes


def device_targets(model):
    world = World(items=3, model=model, settings={}, mu=None)
    world.fill()
    world.advance()
    task, states = world.task(), Format("state", State)
    policy = Policy(scale=STARS, models=tuple(LEARNERS), min_cohort=1, allow_exact=True)

    def vet(data):
        vet_plan(read_plan(data), policy, world.sum, consent=True)

    def report(data):
        crafted = Task(task.round, states.decode(data), world.sum, world.ratings.catalogue)
        persons_report(crafted, world.ratings.of("u0"))

    yield f"{model} plan", world.plan.encoded, vet
    yield f"{model} state", states.encode(task.state), report


def sum_targets(name):
    exact = {"model": "item-knn", "settings": {}, "mu": None} if "quotients" in name else {}
    taking, world = (World(name, items=2 if exact else 1, **exact) for _ in range(2))
    world.fill()
    world.recommender.close(0)
    world.recommender.pose()
    [opening] = world.recommender._openings(world.training)
    round, secure_sum, key, release = (
        world.training.round,
        world.sum,
        world.keys[0],
        opening.release,
    )
    unused = deepcopy(world.helper_vault)
    answers = {n: world.ask(n, release) for n in range(1, secure_sum.needed + 1)}
    report = taking.report(0)

    def released(data):
        helper = Helper(MemoryStore(), world.pinned, key.secrets[0], 1, vault=deepcopy(unused))
        helper.release(RELEASE.decode(data))

    def opened(data):
        secure_sum.verify(round, release, 1, data)
        if secure_sum.next_state(round, {1: data}) is None:
            secure_sum.open(round, opening.closed, answers | {1: data})

    def received(data):
        taking.recommender.receive([(str(next(devices)), data)])

    def judged(data):
        helper = SimpleNamespace(check=lambda _: VERDICTS.decode(data))
        intake.checked(taking.training.round, secure_sum, [examined], helper)

    devices, check = count(), taking.check_of([report])
    yield f"{name} report", REPORT.encode(report), received
    if secure_sum.sealed:
        verification_key = taking.recommender.verification_key(taking.plan)
        examined = intake.bundle(
            taking.training.round, secure_sum, 0, [("", report)], verification_key
        )
        yield f"{name} verdicts", VERDICTS.encode(taking.helper.check(check)), judged
    yield f"{name} check", CHECK.encode(check), lambda data: taking.helper.check(CHECK.decode(data))
    yield f"{name} release", RELEASE.encode(release), released
    yield f"{name} answer", answers[1], opened
    yield f"{name} public key", key.public, lambda data: type(secure_sum)([data])
    yield f"{name} secret key", key.secrets[0], secure_sum.secret_side


class Wire:
    """Numbers the messages that it carries, and damages the chosen one."""

    def __init__(self, chosen=None, damage=None):
        self.names, self._chosen, self._damage = [], chosen, damage

    def __call__(self, name, message):
        if not isinstance(message, bytes):
            return message
        self.names.append(name)
        return self._damage(message) if len(self.names) - 1 == self._chosen else message

    def call(self, name, handle, *arguments):
        return self(f"{name} reply", handle(*(self(name, each) for each in arguments)))


class WiredDesk:
    def __init__(self, desk, wire):
        self._desk, self._wire = desk, wire

    def __getattr__(self, step):
        return partial(self._wire.call, step, getattr(self._desk, step))


def query(name, key):
    ratings = planted_ratings(2, 3, density=1)
    model = learner_named(name, {}).fit(ratings)
    public_part, own, other = PublicPart.of(model), *(ratings.profiles.take([n]) for n in (0, 1))
    policy = Policy(min_cohort=1, allow_exact=True, research={"query_key_bits": key.public.bits})

    def converse(wire):
        server, store = MemoryStore(), MemoryStore()
        with server.transaction() as records:
            publish(records, MemoryVault(), model if name == "item-knn" else public_part, None, 0)
        asker, peer = (
            Querying(
                held,
                WiredDesk(Relay(server, policy, device, 0), wire),
                policy,
                public_part,
                1,
                consent=True,
            )
            for device, held in (("asker", store), ("peer", MemoryStore()))
        )
        if name == "item-knn":
            asker.fetch_scores(key, own)
        else:
            asker.ask_peers(key, own, 1, 0)
            for _ in "comparing", "voting":
                peer.answer_peers(other, Moment(0, 0))
                asker.advance()
        with store.snapshot() as records:
            if result := RESULT.get(records):
                public_part.answered(result.totals).recommend({})

    return converse


def partnership(scheme, key):
    """Matching, or a scheme's messages once the customers are matched."""
    companies = [Company(half) for half in halves(3, 4, density=1)]
    allowed = {"tastes": True} if scheme == "tastes" else {"predictions": {scheme: 9}}

    def converse(wire):
        partners = Partners(*companies, key, **({} if scheme == "matching" else allowed))
        if scheme != "matching":
            partners.matched()
        partners.send = lambda step, body: wire.call(
            step, partial(partners.host.respond, step), body
        )
        if scheme == "matching":
            partners.matched()
        else:
            partners.predict("u0", ["i1"], scheme)

    return converse


def conversations():
    key = PrivateKey.generate(2048)
    for name in "user-knn", "item-knn":
        yield name, query(name, key)
    for name in "matching", "tastes", "basic", "precomputed-nearest", "joint":
        yield name, partnership(name, key)


def trials(cases, damage):
    for name, sample, parse in targets():
        for _ in range(cases):
            yield name, partial(parse, damage(sample))
    for name, converse in conversations():
        converse(whole := Wire())
        for number, message in enumerate(whole.names):
            for _ in range(-(-cases // FEWER)):
                yield f"{name} {message}", partial(converse, Wire(number, damage))


def targets():
    yield from model_targets()
    for model in ("factors", "ranking", "factors-em", "item-knn"):
        yield from device_targets(model)
    for name in sorted(SUMS.keys() - {"plain"}):
        yield from sum_targets(name)


def too_slow(*_):
    raise KeyboardInterrupt(f"more than {CPU_SECONDS_EACH} s of CPU")


def main(cases, seed="0"):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGVTALRM, too_slow)
    warnings.simplefilter("ignore")
    rng, refused, failures = random.Random(seed), 0, {}
    for name, trial in trials(int(cases), partial(damaged, rng=rng)):
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_EACH)
        try:
            trial()
        except HushrecError:
            refused += 1
        except BaseException as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            failures[where.filename, where.lineno] = f"{name}: {traceback.format_exc(-3)}"
    print(*failures.values(), f"{refused} refused", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
