"""A partnership that a release left behind goes on where it was."""

import json

import numpy as np
import pytest
from partners import Partners, halves

from hushrec.formats import Format
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.records import POLICY
from hushrec.partner.similarity.asking import Zeros
from hushrec.partner.tastes.basis import Basis
from hushrec.protocol.refusals import Refusal
from hushrec.service.partner.folder import PartnerFolder


def reopened(root, customers):
    a, b = (PartnerFolder(root / side) for side in "AB")
    assert (a.partner, b.partner) == (b.own, a.own)
    partners = Partners(*map(Company, halves(customers, 8)), key=b.paillier_key())
    partners.store_a, partners.store_b = a.open_store(), b.open_store()
    return partners


def test_partners_keep_their_match_summaries_and_log(expected, tmp_path):
    partners = reopened(tmp_path, 20)
    assert partners.log("A") == expected["partner"]["log"]
    partners.restart(tastes=True)
    assert len(partners.guest.roster().customers) == 20
    partners.predict("u7", ["i1"], "tastes")
    [kind] = partners.received(m.SUMMARIES)[-1]
    assert (kind.steps == released(expected)).all()


def released(expected):
    reply = Format("partner-summaries-reply", np.ndarray)
    return reply.decode(bytes.fromhex(expected["partner"]["reply"]))


def test_no_new_summary_uses_a_stored_basis_or_a_spent_budget(expected, tmp_path, monkeypatch):
    partners, fitted, fit = reopened(tmp_path, 26), [], Basis.fit
    monkeypatch.setattr(Basis, "fit", lambda *given: fitted.append(given[0]) or fit(*given))
    partners.restart(tastes=True, edition=1)
    partners.guest.match(again=True)
    partners.predict("u7", ["i1"], "tastes")
    new, old = partners.received(m.SUMMARIES)[-1]
    assert (old.steps == released(expected)).all() and len(new.steps) == 6
    [profiles] = fitted
    assert profiles.counts[20:].any() and not profiles.counts[:20].any()

    partners.restart(lifetime_epsilon=20.0)
    partners.predict("u7", ["i1"], "tastes")
    [fresh] = partners.received(m.SUMMARIES)[-1]
    assert (len(fresh.steps), fresh.units) == (26, new.units)


def test_the_slides_schemes_keep_their_sheets_zeros_lists_and_counts(expected, tmp_path):
    partners = reopened(tmp_path / "slides", 6)
    kept = json.loads((tmp_path / "slides" / "expected.json").read_text())
    assert {side: partners.log(side) for side in "AB"} == kept["logs"]
    assert len(Zeros(partners.key, partners.store_b)) == kept["zeros"]
    with partners.store_a.snapshot() as records:
        limits = POLICY.get(records).predictions
    partners.restart(predictions=limits)
    partners.agrees = lambda text: pytest.fail("B has agreed already")

    first, _ = partners.guest.recommend(partners.b.positions(["u1", "u2"]), 2, "basic")
    assert first.items == kept["list"]
    assert (len(partners.sent(m.QUESTION)), partners.sent(m.ROWS)) == (1, [])
    for scheme, value in kept["predictions"].items():
        assert partners.predict("u1", ["i1"], scheme)[0] == pytest.approx([value])
    partners.restart(predictions={"joint": 2})
    with pytest.raises(Refusal, match="allows 0 more"):
        partners.predict("u1", ["i1"], "joint")

    partners.agrees = lambda text: True
    assert partners.guest.match()[0] == 6
    assert not partners.sent(m.SWAP)
