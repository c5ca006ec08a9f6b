"""Play every device and server of a training. For evaluation, not for privacy."""

import time
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any, Unpack

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from hushrec.cores import THREADS, Workers
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError, InputError
from hushrec.evaluation.simulation.conditions import Conditions, Keywords
from hushrec.evaluation.simulation.deployed import with_deployed_cost
from hushrec.evaluation.simulation.devices import SimulatedDevices
from hushrec.evaluation.simulation.playing import Network
from hushrec.evaluation.simulation.processes import Processes
from hushrec.evaluation.simulation.servers import LocalServers, Servers
from hushrec.evaluation.trial import Cost, Trial, Watcher
from hushrec.models.drivers import check_training
from hushrec.models.learner import Learner
from hushrec.models.model import Model
from hushrec.models.registry import register
from hushrec.protocol import durations
from hushrec.protocol.device.reports import Task
from hushrec.protocol.plan import DEFAULT_MIN_COHORT, Plan
from hushrec.protocol.recommender.intake import REJECTIONS
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.trainings import NOTHING_LEARNED, learned_model
from hushrec.protocol.recommender.versions import versions
from hushrec.protocol.report_size import DEFAULT_REPORT_KB, largest_kb
from hushrec.protocol.sums.registry import sum_named, sum_with_keys

_LONG_SECONDS = 30
_REPORT_SECONDS = 40e-6
"""About what any report costs all parties, apart from its length."""


def simulate(
    learner: Learner,
    ratings: Ratings,
    *,
    earlier: Model[Any] | None = None,
    watcher: Watcher | None = None,
    **conditions: Unpack[Keywords],
) -> Trial:
    """Train through the real protocol, with one simulated device for each user.

    With `earlier`, the training resumes from that
    model, whose catalogue may differ.
    """
    check_training(learner, ratings, earlier)
    given, notes = Conditions(**conditions), _Notes(watcher or Watcher())
    if not (installed := register(learner)) and (given.http or given.cluster):
        raise InputError(
            f"other processes cannot import {learner.name}; "
            "give it an entry point in hushrec.learners, or drop http and cluster"
        )
    if not (learner.bears_noise or given.exact):
        notes.note(f"{learner.name} has no noisy form, so it runs exact: sums can reveal ratings.")
    order = given.order(learner, len(ratings.users), earlier is not None)
    if given.joins:
        order = given.for_rare_attendance(order, learner, ratings)
    if order.min_cohort < DEFAULT_MIN_COHORT:
        notes.note(
            f"With {len(ratings.users):,} users, the minimum cohort is lowered from "
            f"{DEFAULT_MIN_COHORT} to {order.min_cohort}."
        )
    # The batches already fill the cores, and idle BLAS threads would spin on them.
    with (
        _workers(given) if installed else nullcontext(THREADS) as workers,
        _servers(ratings, given, order, notes, workers) as servers,
        threadpool_limits(1),
    ):
        started = time.perf_counter()
        servers.begin(order, earlier)
        cost, sample = _play(servers, ratings, given, notes, workers)
        model = _outcome(servers, notes)
        cost = replace(cost, train_seconds=time.perf_counter() - started)
        tasks = [*notes.tasks.values()]
        cost = with_deployed_cost(cost, servers.training(), tasks, ratings.profiles)
        if not learner.bears_noise:
            from hushrec.evaluation.simulation.neighbour_query import sampled

            model, cost = sampled(servers, model, ratings, given, cost, notes)
    return Trial(model, ratings, cost, tuple(notes.kept), sample)


def _outcome(servers: Servers, watcher: Watcher) -> Model[Any]:
    training = servers.training()
    for past in training.history:
        if past.discarded:
            watcher.note(f"Round {past.turn.number + 1} was discarded: {past.discarded}.")
    if training.phase != "finished" and training.trouble != NOTHING_LEARNED:
        raise HushrecError(f"the training failed: {training.trouble}")
    with servers.store.snapshot() as records:
        if not any(each.learned for each in versions(records).all):
            watcher.note("The sums held no more than noise, so this model would replace no other.")
        return learned_model(records, training.plan)


class _Notes(Watcher):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.kept: list[str] = []
        self.tasks: dict[int, Task] = {}
        """A round of each length."""

    def note(self, text: str) -> None:
        self.kept.append(text)
        self._watcher.note(text)

    def advance(self, work: str, fraction: float | None) -> None:
        self._watcher.advance(work, fraction)

    def opened(self, task: Task) -> None:
        self.tasks[task.round.step.length] = task
        self._watcher.opened(task)


def _workers(given: Conditions) -> AbstractContextManager[Workers]:
    if given.cluster is not None:
        from hushrec.service.cluster import workers_at

        return workers_at(given.cluster)
    return nullcontext(THREADS) if given.http else closing(Processes())


def _servers(
    ratings: Ratings, given: Conditions, order: Order, watcher: Watcher, workers: Workers
) -> AbstractContextManager[Servers]:
    policy = given.policy(order, ratings.scale)
    if given.http:
        from hushrec.evaluation.simulation.over_http import http_servers

        return http_servers(ratings, given, order, policy, watcher)
    kind = sum_named(given.sum_name)
    tick = partial(watcher.advance, "Making keys", None)
    keys = [kind.deal(given.sharing, tick) for _ in range(given.groups)]
    secure_sum = kind([key.public for key in keys])
    return nullcontext(LocalServers(ratings, policy, secure_sum, keys, workers))


def _play(
    servers: Servers, ratings: Ratings, given: Conditions, watcher: Watcher, workers: Workers
) -> tuple[Cost, tuple[str, bytes] | None]:
    plan, people = servers.training().plan, len(ratings.users)
    if plan.sum != given.sum_name:
        watcher.note(f"This training does not fit {given.sum_name}, so it runs over {plan.sum}.")
    kb = largest_kb(plan, sum_with_keys(plan.sum, servers.deployment.sum.keys))
    if plan.mu and kb > (given.report_kb or DEFAULT_REPORT_KB):
        watcher.note(f"A deployment of this training needs --report-kb {kb}.")
    _foretell(plan, servers, people * (1 - given.dropout), watcher, workers)
    started = workers.cpu_time()
    devices = SimulatedDevices(
        ratings.profiles,
        given.budget,
        workers,
        dropout=given.dropout,
        cheaters=given.cheaters,
        seed=given.seed,
    )
    network = Network(servers, devices, watcher)
    while (training := servers.training()).running:
        network.sync()
        servers.close_round()
    network.sync()

    device_seconds = network.device_seconds + devices.entering_seconds
    rest = workers.cpu_time() - started - device_seconds - (servers.helper_seconds or 0)
    sample = network.sample and (ratings.users[network.sample[0]], network.sample[1])
    with servers.store.snapshot() as records:
        rejected_devices = len(REJECTIONS.all(records))
    return Cost(
        epsilon=given.budget.epsilon_of(training.cost) if plan.mu else None,
        delta=given.delta if plan.mu else None,
        rounds=len(network.uploads),
        rejected=training.rejected,
        rejected_devices=rejected_devices,
        lost_rounds=sum(bool(past.discarded) for past in training.history),
        upload_bytes=max(network.uploads),
        download_bytes=network.downloaded,
        device_bytes=sum(network.uploads),
        device_seconds=device_seconds / people,
        recommender_seconds=None if given.http or given.cluster else max(rest, 0),
        recommender_bytes=network.received,
        helper_seconds=servers.helper_seconds,
        helper_bytes=servers.helper_bytes,
    ), sample


def _foretell(
    plan: Plan, servers: Servers, devices: float, watcher: Watcher, workers: Workers
) -> None:
    secure_sum = sum_with_keys(plan.sum, servers.deployment.sum.keys)
    if not secure_sum.hides:
        return
    reports = devices + secure_sum.opening_work * secure_sum.needed * plan.groups
    seconds = durations.device_seconds(plan, secure_sum) * reports
    workers.expect(2 * seconds + _REPORT_SECONDS * devices * len(plan.steps))
    if (wait := seconds / workers.count) > _LONG_SECONDS:
        watcher.note(f"The cryptography will take about {durations.duration(wait)}.")
