"""One training in a fresh interpreter, so that its time and memory are its own."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil


def trained(source: Path | tuple[int, int, int], model: str, **settings: Any) -> dict[str, Any]:
    """The `Cost` of training on a file, or on generated (users, items, ratings), and `megabytes`.

    That is the peak of the resident memory of all processes together, the ratings included.
    """
    request = json.dumps([source, model, settings], default=str)
    peak = 0
    with psutil.Popen([sys.executable, __file__, request], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, request)
        return json.loads(process.stdout.read()) | {"megabytes": peak / 1e6}


def main() -> None:
    import hushrec
    from hushrec.data.generated import long_tail_ratings
    from hushrec.models.registry import learner_named

    source, model, settings = json.loads(sys.argv[1])
    from_file = isinstance(source, str)
    ratings = hushrec.read_ratings(source) if from_file else long_tail_ratings(*source)
    cost = hushrec.simulate(learner_named(model, settings), ratings).cost
    print(msgspec.json.encode(cost).decode())


if __name__ == "__main__":
    main()
