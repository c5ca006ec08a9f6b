import json
from functools import partial

import pytest
from conformance.answers import KINDS, answered
from conformance.generate import VECTORS, lines

CASES = [json.loads(line) for line in VECTORS.read_text(encoding="utf-8").splitlines()]
ADVICE = "the device has changed: run `make vectors`, and port the change to clients/typescript"


def flat(value, path=()):
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in flat(part, (*path, key)).items()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['kind']}: {case['name']}")
def test_the_python_device_gives_the_committed_answers(case):
    near = partial(pytest.approx, rel=case["tolerance"], abs=case["tolerance"] / 10)
    expected = flat(case["expected"]).items()
    wanted = {at: near(leaf) if isinstance(leaf, float) else leaf for at, leaf in expected}
    assert flat(answered(case)) == wanted, ADVICE


def test_the_generator_makes_the_committed_cases():
    made = [json.loads(line) for line in lines()]
    assert [case["name"] for case in made] == [case["name"] for case in CASES], ADVICE
    assert {case["kind"] for case in made} == KINDS.keys()
