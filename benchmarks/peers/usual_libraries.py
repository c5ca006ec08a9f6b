"""Surprise's SVD or implicit's ALS, with their default settings and no privacy.

Arguments: an .npz file of numbered training and test rows, and "rmse" or "ndcg10".
"""

import json
import sys

import numpy as np

split, metric = np.load(sys.argv[1]), sys.argv[2]
train, test = split["train"], split["test"]


def rmse() -> float:
    import pandas as pd
    from surprise import SVD, Dataset, Reader, accuracy

    reader = Reader(rating_scale=(train[:, 2].min(), train[:, 2].max()))
    model = SVD().fit(Dataset.load_from_df(pd.DataFrame(train), reader).build_full_trainset())
    return accuracy.rmse(model.test(test.tolist()), verbose=False)


def ndcg10() -> float:
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    def matrix(rows):
        shape = int(train[:, 0].max()) + 1, int(split["items"])
        return csr_matrix((np.ones(len(rows), np.float32), rows[:, :2].T.astype(int)), shape)

    seen, held = matrix(train), matrix(test[test[:, 0] >= 0])
    model = AlternatingLeastSquares()
    model.fit(seen, show_progress=False)
    users = np.flatnonzero(held.getnnz(1))
    lists, _ = model.recommend(users, seen[users], N=10)
    discounts = 1 / np.log2(np.arange(2, 12))
    best = discounts.cumsum()[np.minimum(held.getnnz(1)[users], 10) - 1]
    return float((held[users[:, None], lists].toarray() @ discounts / best).mean())


print(json.dumps({metric: rmse() if metric == "rmse" else ndcg10()}))
