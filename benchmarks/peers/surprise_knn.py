"""Surprise's kNN with means: fit, then predict the test rows.

Arguments: training file, test file (CSV of user, item, rating), "user" or "item", the measure,
and n to predict every n-th test row and scale that time up.
"""

import json
import sys
import time

import pandas as pd
from surprise import Dataset, KNNWithMeans, Reader, accuracy

train_path, test_path, between, measure, every = sys.argv[1:]
train, test = pd.read_csv(train_path), pd.read_csv(test_path)
scale = train.rating.min(), train.rating.max()
trainset = Dataset.load_from_df(train, Reader(rating_scale=scale)).build_full_trainset()
sample = list(test[:: int(every)].itertuples(index=False))

start = time.process_time()
options = {"name": measure, "user_based": between == "user"}
model = KNNWithMeans(sim_options=options, verbose=False).fit(trainset)
fitted = time.process_time()
predictions = model.test(sample)
seconds = fitted - start + (time.process_time() - fitted) * len(test) / len(sample)
print(json.dumps({"seconds": seconds, "rmse": accuracy.rmse(predictions, verbose=False)}))
