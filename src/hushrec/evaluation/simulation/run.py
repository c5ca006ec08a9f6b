"""Play every device and server of a training. For evaluation, not for privacy."""

import time
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from hushrec.cores import THREADS, Workers
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError, InputError
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.devices import SimulatedDevices
from hushrec.evaluation.simulation.neighbour_query import sampled
from hushrec.evaluation.simulation.processes import Processes
from hushrec.evaluation.simulation.servers import LocalServers, Servers
from hushrec.evaluation.trial import Cost, Trial, Watcher
from hushrec.models.drivers import check_training
from hushrec.models.learner import Learner
from hushrec.models.model import Model
from hushrec.models.neighbours.neighbourhood import NeighbourModel
from hushrec.models.registry import register
from hushrec.protocol import durations
from hushrec.protocol.device.reports import Policy, Task, vet_plan
from hushrec.protocol.plan import DEFAULT_MIN_COHORT
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.sums.registry import sum_named

_LONG_SECONDS = 30
_REPORT_SECONDS = 40e-6
"""About what any report costs all parties, apart from its length."""


def simulate(
    learner: Learner,
    ratings: Ratings,
    *,
    earlier: Model[Any] | None = None,
    watcher: Watcher | None = None,
    **conditions: Any,
) -> Trial:
    """Train through the real protocol, with one simulated device for each user.

    `conditions` are the fields of `Conditions`. With `earlier`, the training resumes from that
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
        model, training = servers.model(), servers.training()
        cost = replace(cost, train_seconds=time.perf_counter() - started)
        for past in training.history:
            if past.discarded:
                notes.note(f"Round {past.turn.number + 1} was discarded: {past.discarded}.")
        if model is None or training.phase != "finished":
            raise HushrecError(f"the training failed: {training.trouble}")
        if isinstance(model, NeighbourModel):
            model, cost = sampled(servers, model, ratings, given, cost, notes)
    return Trial(model, ratings, cost, tuple(notes.kept), sample)


class _Notes(Watcher):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.kept: list[str] = []

    def note(self, text: str) -> None:
        self.kept.append(text)
        self._watcher.note(text)

    def advance(self, work: str, fraction: float | None) -> None:
        self._watcher.advance(work, fraction)

    def opened(self, task: Task) -> None:
        self._watcher.opened(task)


def _workers(given: Conditions) -> AbstractContextManager[Workers]:
    if given.cluster is not None:
        from hushrec.service.cluster import workers_at

        return workers_at(given.cluster)
    return nullcontext(THREADS) if given.http else closing(Processes())


def _servers(
    ratings: Ratings, given: Conditions, order: Order, watcher: Watcher, workers: Workers
) -> AbstractContextManager[Servers]:
    if given.http:
        from hushrec.evaluation.simulation.over_http import http_servers

        return http_servers(ratings, given, order, watcher)
    kind = sum_named(given.sum)
    tick = partial(watcher.advance, "Making keys", None)
    keys = [kind.deal(given.sharing, tick) for _ in range(given.groups)]
    secure_sum = kind([key.public for key in keys])
    return nullcontext(LocalServers(ratings, secure_sum, keys, workers))


def _play(
    servers: Servers, ratings: Ratings, given: Conditions, watcher: Watcher, workers: Workers
) -> tuple[Cost, tuple[str, bytes] | None]:
    plan, devices = servers.training().plan, len(ratings.users)
    policy = Policy(
        scale=ratings.scale,
        models=(plan.model,),
        min_cohort=plan.min_cohort,
        allow_exact=True,
        quotients=given.quotients,
    )
    vet_plan(plan, policy, servers.sum, consent=True)
    expected = devices * (1 - given.dropout)
    reports = expected + servers.sum.opening_work * servers.sum.needed * plan.groups
    seconds = durations.device_seconds(plan, servers.sum) * reports
    workers.expect(2 * seconds + _REPORT_SECONDS * expected * len(plan.steps))
    if (wait := seconds / workers.count) > _LONG_SECONDS:
        watcher.note(f"The cryptography will take about {durations.duration(wait)}.")

    started = workers.cpu_time()
    simulated = SimulatedDevices(ratings.profiles, given.budget, given.dropout, given.seed)
    simulated.enter(plan, servers.sum, workers)
    device_seconds = workers.cpu_time() - started
    uploads: list[int] = []
    received, sample = 0, None
    while task := servers.task():
        watcher.opened(task)
        step, reported = task.round.turn.step, 0
        for batch in servers.deliver(task, simulated.batches(task.round)):
            if not reported:
                sample = ratings.users[batch.devices[0]], batch.first_report
                uploads.append(len(batch.first_report))
            reported += len(batch.devices)
            device_seconds += batch.seconds
            watcher.advance("Training", (step + min(reported / expected, 1)) / len(plan.steps))
        received += reported * uploads[-1] if reported else 0
        servers.close_round()

    rest = workers.cpu_time() - started - device_seconds - (servers.opener_seconds or 0)
    return Cost(
        epsilon=given.budget.epsilon_of(simulated.largest_cost) if plan.mu else None,
        delta=given.delta if plan.mu else None,
        rounds=len(uploads),
        upload_bytes=max(uploads),
        device_bytes=sum(uploads),
        device_seconds=device_seconds / devices,
        recommender_seconds=None if given.http or given.cluster else max(rest, 0),
        recommender_bytes=received,
        helper_seconds=servers.opener_seconds,
        helper_bytes=servers.opener_bytes,
    ), sample
