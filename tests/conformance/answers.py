"""What the Python device answers to each kind of case. docs/reference/protocol.md explains them."""

import hashlib
from base64 import b64decode
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import numpy as np

from hushrec import Device, Event
from hushrec.errors import HushrecError
from hushrec.io.link import Link
from hushrec.models.model import Recommendations
from hushrec.models.sums import Terms
from hushrec.protocol import clipping
from hushrec.protocol.accounting import epsilon_of, mu_of
from hushrec.protocol.device import reports
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.device.events import EventLog, logged
from hushrec.protocol.device.moving import move_in
from hushrec.protocol.device.person import DeviceReporter, books
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.messages import REPORT, Report, Ticket
from hushrec.protocol.plan import Turn, read_plan
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.proved import ProvedSum

ONLY = np.zeros(1, np.intp)


def round_of(given):
    return read_plan(b64decode(given["plan"])).round(Turn(*given["turn"]))


def cause_of(error):
    return {"error": str(error.cause) if isinstance(error, Refusal) else "malformed"}


def budgets(given):
    cost = mu_of(given["epsilon"], given["delta"]) ** 2
    return {"cost": cost, "epsilon_of_half": epsilon_of((cost / 2) ** 0.5, given["delta"])}


def gates(given):
    round, rows = round_of(given), given["rows"]
    values = np.array([*rows.values()], float).reshape(len(rows), round.step.width)
    places, tail = np.array([*map(int, rows)], np.intp), np.array([given["tail"]], float)
    draws = iter(b64decode(given["draws"]))
    with patch.object(clipping, "rounding_draws", lambda n: np.fromiter(draws, np.uint8, n)):
        vectors = clipping.clip(
            Terms(np.array([0, len(rows)]), places, values, tail),
            round,
            np.array([given["events"]]),
            np.array([given["allowance"]], float),
        )
    whole = vectors.added(round)
    return {"values": {str(at): whole[at] for at in whole.nonzero()[0]}, "cost": vectors.costs[0]}


def proofs(given):
    round, dense = round_of(given), np.resize(given["pattern"], round_of(given).step.length)
    secret, seal, nonce, own = (b64decode(given[n]) for n in ("secret", "seal", "nonce", "own"))
    vector = clipping.Vector(ONLY[:0], np.zeros((0, 1), int), dense)
    with patch("os.urandom", lambda _: own):
        hidden = ProvedSum([bytes(32)]).hide(round, 0, vector, secret, nonce)
    report = REPORT.encode(Report(round.plan.digest, round.turn, 0, Ticket(nonce, seal), hidden))
    return {"size": len(report), "sha256": hashlib.sha256(report).hexdigest()}


def ledgers(given):
    budget, ledger, attendance = Budget(**given["budget"]), Ledger.of(), Attendance()
    answers = []
    for step in given["steps"]:
        now, answer = Moment(*step["now"]), {}
        attendance.observe(budget, now)
        ledger.observe(budget, now)
        if "plan" not in step:
            ledger.blur(budget, now)
        else:
            round = round_of(step | {"plan": given["plans"][step["plan"]]})
            try:
                attendance.willing(round, budget, ONLY)
                attendance.enter(round, ONLY, now)
                ledger.charge(ONLY, np.minimum(ledger.allowances(budget, now), round.cost), now)
            except Refusal as refusal:
                answer = cause_of(refusal)
        answers.append(answer | {"allowance": ledger.allowances(budget, now)[0]})
    return answers


def scenes(given):
    replies, joined = {}, []

    def reply(_link, _method, path, *_):
        if (path := path.partition("?")[0]) not in replies:
            raise Refusal(Cause.NOT_FOUND, "no such download")
        return b64decode(replies[path])

    def report(person, task, now):
        joined.append([at_the_gate(person, task, now, each) for each in given["people"]])
        raise Refusal(Cause.ALREADY_JOINED, "the scene ends at the gate")

    def answer(step):
        if "serve" in step:
            replies.update(step["serve"])
            joined.clear()
            synced = device.sync(attempts=1)
            cause = synced.refusal and synced.refusal.cause
            return {"refusal": cause, "model_version": synced.model_version, "joined": [*joined]}
        verb, arguments = getattr(device, step["verb"]), step.get("arguments", [])
        if step["verb"] == "import_export":
            arguments = map(b64decode, arguments)
        if step["verb"] == "restore":
            arguments = arguments[0], [Event(**each) for each in arguments[1]]
        return plain(verb(*arguments, **step.get("options", {})) if callable(verb) else verb)

    with (
        TemporaryDirectory() as folder,
        patch.object(Link, "_once", reply),
        patch.object(DeviceReporter, "report", report),
    ):
        (file := Path(folder) / "deployment.toml").write_text(given["deployment"], "utf-8")
        with Device.open(folder, file, token="token", clock=lambda: given["time"]) as device:
            return [attempted(answer, step) for step in given["steps"]]


def attempted(answer, step):
    try:
        return answer(step)
    except HushrecError as error:
        return cause_of(error)


def at_the_gate(person, task, now, exported):
    store, scale = MemoryStore(), task.round.plan.figures.scale
    with store.transaction() as records, patch.object(reports, "clip") as gate:
        move_in(records, EventLog(scale), scale, b64decode(exported))
        person._vectors(task, logged(records), books(records), now)
    terms, _, [events], [allowed] = gate.call_args.args
    rows = dict(zip(map(str, terms.rows), terms.values.tolist(), strict=True))
    said = {"rows": rows, "tail": terms.tail[0].tolist()} if events else {}
    return {"events": events, "allowed": allowed} | said


def plain(result):
    if isinstance(result, bytes):
        body = msgspec.msgpack.decode(result)[2]
        spent = np.sum([*body["spent"].values()], axis=0).tolist()
        return msgspec.to_builtins(body | {"spent": spent, "debits": sorted(body["debits"])})
    return asdict(result) if isinstance(result, Recommendations) else msgspec.to_builtins(result)


KINDS = {each.__name__: each for each in (budgets, gates, proofs, ledgers, scenes)}


def answered(case):
    """As JSON has it."""
    answer = KINDS[case["kind"]](case["given"])
    return msgspec.json.decode(msgspec.json.encode(answer, enc_hook=np.generic.item))
