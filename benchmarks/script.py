"""What people write today: pandas around scikit-learn.

Usage: script.py INPUT OUTPUT K REPLICATES
"""

import sys

import pandas as pd
from sklearn.cluster import KMeans


def main(source: str, target: str, k: str, replicates: str) -> None:
    table = pd.read_csv(source)
    X = table.select_dtypes("number").to_numpy()
    model = KMeans(int(k), n_init=int(replicates), tol=0, max_iter=100_000, random_state=0)
    table["cluster"] = model.fit_predict(X) + 1
    table.to_csv(target, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
