"""One real device in a fresh interpreter: it joins every round of a training, and then lists."""

import json
import re
import sys
import time
from pathlib import Path

from harness import seconds

from hushrec import Device


def main() -> None:
    with Device.open(sys.argv[1]) as device:
        while len(device.sent()) < int(sys.argv[2]):
            assert not device.sync().refusal
            time.sleep(0.2)
        assert not device.recommend().fallback
        listing = seconds(device.recommend, 51, time.process_time)
        report = max(each.size for each in device.sent())
    # Linux only. Elsewhere, and in getrusage, the peak includes the parent's.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps({"listing": listing, "report": report, "bytes": int(peak[1]) * 1024}))


if __name__ == "__main__":
    main()
