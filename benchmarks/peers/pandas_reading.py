"""The usual way from a CSV file to a ratings matrix. It reads ids as numbers, which is faster."""

import json
import sys
import time

import pandas as pd
from scipy.sparse import csr_array


def timed(path: str) -> float:
    start = time.perf_counter()
    rows = pd.read_csv(path).drop_duplicates(["user", "item"], keep="last")
    users, items = (pd.factorize(rows[name], sort=True)[0] for name in ("user", "item"))
    csr_array((rows["rating"].to_numpy(), (users, items)))
    return time.perf_counter() - start


print(json.dumps({"seconds": sorted(timed(sys.argv[1]) for _ in range(3))[1]}))
