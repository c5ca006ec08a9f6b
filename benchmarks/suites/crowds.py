"""An honest device among 15,000 stalling connections, with 1,024 open files for each server."""

import re
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, Bench, Row, seconds
from msgspec.structs import replace

import hushrec
from hushrec.data.generated import long_tail_ratings
from hushrec.io.documents import document_bytes
from hushrec.protocol.deployment import Address, Policy
from hushrec.service.local import LocalDeployment

sys.path.append(str(HERE.parent / "tests"))
from certificates import self_signed
from crowds import ENDLESS_HEADER, SILENT, crowd, hard_file_limit, stalled_upload

ON_REQUEST = True
EACH = 5_000
REPORT_BYTES = 400_000


def run(bench: Bench) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * EACH + 1_000,) * 2)
    for secure in (False, True):
        with TemporaryDirectory() as root:
            yield from among_a_crowd(Path(root), secure)


def among_a_crowd(root: Path, secure: bool) -> Iterator[Row]:
    ratings = long_tail_ratings(100, 10_000, 10_000)
    local = LocalDeployment(root, Policy(scale=ratings.scale), EACH)
    address = local.addresses["recommender"]
    if secure:
        local.commands["recommender"] += self_signed(root)
        address = Address(
            url=address.url.replace("http", "https"), ca=(root / "tls.crt").read_text()
        )
        moved = replace(local.operator.deployment, recommender=address)
        local.file.write_bytes(document_bytes(moved, ""))
        local.addresses["recommender"], local.operator = address, hushrec.Operator(local.folder)
    with hard_file_limit(1_024), local:
        local.operator.add_items(ratings.catalogue)
        tokens = list(local.operator.issue_tokens(list(map(str, range(EACH + 100)))).values())
        local.operator.train(local.operator.request("factors", {"rank": 10, "rounds": 3}))

        def sync() -> float:
            token = tokens.pop()
            with closing(hushrec.Device.open(root / token, local.file, token=token)) as device:
                taken = seconds(device.sync)
                assert [*device.traffic().outcomes.values()] == ["acknowledged"]
                return taken

        name = "TLS" if secure else "Plain"
        yield Row(f"{name}: a sync, alone", min(sync(), sync()), "s")
        uploads = (stalled_upload(token, REPORT_BYTES) for token in tokens[:EACH])
        openings = list(chain.from_iterable((each, SILENT, ENDLESS_HEADER) for each in uploads))
        with crowd(int(address.url.rpartition(":")[2]), openings, address.ca) as arrived:
            times = []
            while len(arrived) < len(openings):
                assert len(times) < 90, "the crowd did not get in"
                times.append(sync())
                time.sleep(1)
            yield Row(f"{name}: slowest of {len(times)} syncs while they arrive", max(times), "s")
            yield Row(f"{name}: slowest of 5 syncs after that", max(sync() for _ in range(5)), "s")
        status = Path(f"/proc/{local.processes['recommender'].pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e3
        yield Row(f"{name}: peak memory of the recommender", peak, "MB")
        assert "Traceback" not in (log := local.log("recommender").read_text()), log[:5_000]
