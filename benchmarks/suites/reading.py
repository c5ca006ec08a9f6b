"""Reading 10 million generated ratings, and making them."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import Bench, Row, seconds

from hushrec.data.generated import long_tail_ratings
from hushrec.data.reading import read_ratings

USERS, ITEMS, RATINGS = 70_000, 10_000, 10_000_000


def run(bench: Bench) -> Iterator[Row]:
    start = time.perf_counter()
    own = long_tail_ratings(USERS, ITEMS, RATINGS).profiles
    yield Row("Generate 10 million ratings", time.perf_counter() - start, "s")

    times = np.random.default_rng(0).integers(1_500_000_000, 1_700_000_000, RATINGS)
    columns = {"user": own.owners, "item": own.items, "rating": own.values, "timestamp": times}
    rows = pl.DataFrame(columns).sort("timestamp")
    with TemporaryDirectory() as folder:
        csv, parquet = Path(folder, "ratings.csv"), Path(folder, "ratings.parquet")
        rows.write_csv(csv)
        rows.write_parquet(parquet)
        del own, times, columns, rows
        assert len(read_ratings(csv)) == RATINGS
        yield Row(
            "Read 10 million rows of CSV (target 3 s)",
            seconds(lambda: read_ratings(csv), repeats=3),
            "s",
            "pandas read_csv, factorize, drop_duplicates and a SciPy matrix",
            bench.peer("pandas_reading", csv)["seconds"],
        )
        yield Row("Read the same from Parquet", seconds(lambda: read_ratings(parquet), 3), "s")
