"""`make vectors` runs this, after a change to what the Python device does."""

import json
from pathlib import Path

from conformance import cases
from conformance.answers import answered
from conformance.scenes import scenes

VECTORS = Path(__file__).parents[2] / "clients" / "conformance.jsonl"


def shortened(answer):
    return json.loads(json.dumps(answer), parse_float=lambda number: float(f"{float(number):.7g}"))


def lines():
    for inputs in cases.budgets, cases.gates, cases.proofs, cases.ledgers, scenes:
        for name, given in inputs():
            case = json.loads(json.dumps({"kind": inputs.__name__, "name": name, "given": given}))
            exact = inputs is not scenes
            case["tolerance"] = 1e-10 if exact else 1e-4
            case["expected"] = answered(case) if exact else shortened(answered(case))
            yield json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    VECTORS.write_text("".join(lines()), encoding="utf-8", newline="\n")
