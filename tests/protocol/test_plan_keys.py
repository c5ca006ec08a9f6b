"""The nested seal, and the life of the key that the helper makes for one plan."""

from copy import deepcopy

import pytest
from msgspec.structs import replace
from roles import SEALED, World, cause_of

from hushrec.crypto.sealing import Unsealer
from hushrec.errors import WrongKeyError
from hushrec.protocol.device.reports import new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.ledger import Budget
from hushrec.protocol.messages import Ticket
from hushrec.protocol.plan_keys import PlanKeys, keyed
from hushrec.protocol.recommender.recovery import Recovery
from hushrec.protocol.recommender.trainings import TOTALS
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryVault


@pytest.fixture(params=SEALED)
def world(request):
    return World(request.param)


def opened(key, sealed, plan):
    """What the key gets out of a seal, taken as either layer."""
    for layer in b"hushrec/2 outer", b"hushrec/2 inner":
        try:
            return Unsealer(key).unseal(sealed, layer + plan.digest)
        except WrongKeyError:
            continue
    return None


def everything_in(store):
    return b"".join(value for shelf in store._shelves.values() for value in shelf.values())


def test_a_seal_opens_only_with_both_keys(world):
    own, plan, pinned_key = world.credentials[0], world.plan, world.keys[0].secrets[0]
    plan_key = PlanKeys(world.helper_vault).secret(plan.key).unsealing_key
    assert opened(plan_key, own.seal, plan) is None
    inner = opened(pinned_key, own.seal, plan)
    assert own.secret not in inner
    assert opened(pinned_key, inner, plan) is None
    assert opened(plan_key, inner, plan) == own.secret


def test_a_recommender_gains_nothing_by_putting_its_own_key_in_the_plan(world):
    its_own = PlanKeys(MemoryVault())
    plan = keyed(world.plan, its_own.make_key("training"))
    own = new_credential(plan, world.sum)
    assert opened(its_own.secret(plan.key).unsealing_key, own.seal, plan) is None
    check = replace(world.check_of([world.report(0)]), tickets=[Ticket(bytes(16), own.seal)])
    assert cause_of(world.helper.check, replace(check, plan=plan.encoded)) == Cause.NOT_FOUND
    assert world.helper.check(check) == [None]


def test_the_helper_restarts_with_its_vault_and_not_without(world):
    world.fill(range(3))
    check = world.check_of([world.report(3)])
    elsewhere = Helper(world.helper_stores[0, 1], world.sum, world.keys[0].secrets[0], 1)
    assert cause_of(elsewhere.check, check) == Cause.NOT_FOUND
    world.restart()
    world.fill(range(3, 6))
    world.advance()
    assert [(past.cohort, past.discarded) for past in world.training.history] == [(6, None)]


def test_no_store_holds_the_plans_keys_or_a_readable_total(world):
    secret, report = PlanKeys(world.helper_vault).secret(world.plan.key), world.report(0)
    assert world.send(0, report) is None
    share = bytes(world.sum.share(world.training.round, report.vector))
    with world.store.snapshot() as records:
        assert world.recommender.locked(TOTALS, world.plan).read(records) == {0: share}
    stored = everything_in(world.store)
    world.fill(range(1, 6))
    world.advance()
    stored += everything_in(world.store) + everything_in(world.helper_stores[0, 1])
    stored += b"".join(world.vault._values.values())
    [root] = (v for name, v in world.helper_vault._values.items() if name.startswith("secret"))
    for kept_out in share[:16], root[-32:], *vars(secret).values():
        assert kept_out not in stored


@pytest.mark.parametrize("ending", ["finished", "cancelled", "cancelled with the helper away"])
def test_the_key_and_the_answers_are_erased_when_the_training_ends(world, ending, monkeypatch):
    def away(*_):
        raise Refusal(Cause.UNAVAILABLE, "away")

    world.fill()
    world.recommender.close(0)
    world.recommender.pose()
    [(release, _, _)] = world.recommender.questions()
    assert world.helper.release(release) not in everything_in(world.helper_stores[0, 1])
    with world.helper_stores[0, 1].snapshot() as records:
        [stored] = records.read("releases").values()
    if ending == "finished":
        world.advance()
        while world.training.running:
            world.fill()
            world.advance()
    elif ending == "cancelled":
        world.recommender.cancel(0)
    else:
        monkeypatch.setattr(world.helper, "erase_key", away)
        world.recommender.cancel(0)
        assert world.helper.show_key(world.plan.key)
        world.restart()
        world.recommender.tidy()
    assert list(world.helper_vault._values) == ["keys-training"]
    assert cause_of(world.helper.release, release) == Cause.NOT_FOUND
    assert not (world.helper._sides or world.recommender._shared)
    assert stored[-32:] not in everything_in(world.helper_stores[0, 1])
    assert not any(own.seal in everything_in(world.store) for own in world.credentials)


def test_a_round_is_released_once_even_with_an_empty_database(world):
    reports = [world.report(device) for device in range(4)]
    world.helper.release(release := world.release_of(reports))
    world.helper_stores.clear()
    world.restart()
    for again in release, world.release_of(reports[:3]):
        assert cause_of(world.helper.release, again) == Cause.ALREADY_RELEASED


def test_keys_of_trainings_that_never_began_do_not_pile_up():
    keys = PlanKeys(MemoryVault())
    pulse, *made = (keys.make_key(track).public for track in ["pulse", *["training"] * 20])
    assert sum(map(keys.has, made)) == 8
    keys.erase_key("training", made[-2])
    assert [key for key in (pulse, *made) if keys.has(key)] == [pulse, made[-1]]


@pytest.mark.parametrize("later_plans", [0, 1])
def test_a_restored_recommender_opens_no_round_again_whatever_the_helper_says(later_plans):
    world = World()
    world.fill()
    backup, keys = deepcopy(world.store._shelves), deepcopy(world.helper_vault)
    world.advance()
    for _ in range(later_plans):
        world.recommender.cancel(0)
        world.begin(world.order)
        world.fill()
        world.advance()

    # This helper has kept the plan's key, and denies its release.
    world.store._shelves, world.helper_vault = backup, keys
    world.helper_stores.clear()
    world.restart()
    world.advance()
    assert world.training.history == []
    Recovery(world.recommender, Budget(), 0).tick(0)
    assert world.training.turn.step == 0 < world.training.turn.number
