"""implicit's ALS with its defaults: the times of `fit` on a CSV that starts with user and item."""

import json
import os
import sys
import time

# As implicit itself advises. Its own threads use all cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

table = pd.read_csv(sys.argv[1])
users, items = (pd.factorize(table.iloc[:, column])[0] for column in (0, 1))
plays = csr_matrix((np.ones(len(table), np.float32), (users, items)))

times = []
for _ in range(3):
    wall, cpu = time.perf_counter(), time.process_time()
    AlternatingLeastSquares().fit(plays, show_progress=False)
    times.append((time.perf_counter() - wall, time.process_time() - cpu))
print(json.dumps(dict(zip(("wall", "cpu"), np.median(times, axis=0), strict=True))))
