"""LensKit's item kNN, called without a pipeline: fit, then predict the test rows.

Arguments: training file, test file (CSV of user, item, rating), neighbours to keep per item.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.knn import ItemKNNScorer

train_path, test_path, kept = sys.argv[1:]
train, test = pd.read_csv(train_path), pd.read_csv(test_path)
data = from_interactions_df(train)
asked = [
    (RecQuery(user, data.user_row(user)), ItemList(rows.item.to_numpy()), rows.rating.to_numpy())
    for user, rows in test.groupby("user")
]

start = time.process_time()
scorer = ItemKNNScorer(save_nbrs=int(kept))
scorer.train(data)
errors = [scorer(query, items).scores() - truth for query, items, truth in asked]
seconds = time.process_time() - start
rmse = float(np.sqrt(np.nanmean(np.concatenate(errors) ** 2)))
print(json.dumps({"seconds": seconds, "rmse": rmse}))
