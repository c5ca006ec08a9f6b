"""Surprise's SVD with its defaults: the wall time of `fit` on a CSV of user, item and rating."""

import json
import sys
import time

import pandas as pd
from surprise import SVD, Dataset, Reader

train = pd.read_csv(sys.argv[1]).iloc[:, :3]
scale = train.iloc[:, 2].min(), train.iloc[:, 2].max()
trainset = Dataset.load_from_df(train, Reader(rating_scale=scale)).build_full_trainset()

times = []
for _ in range(3):
    start = time.perf_counter()
    SVD().fit(trainset)
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": sorted(times)[1]}))
