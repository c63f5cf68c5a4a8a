"""Small tables and comparisons that the tests of ensembles share."""

import numpy as np
import pandas as pd

STUMPS = {"maxdepth": 1, "cp": -1, "minsplit": 0}
SMALL = {"maxdepth": 3, "cp": 0.001, "minsplit": 8}


def noisy(n_rows=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n_rows, 3))
    labels = np.where(x[:, 0] + rng.normal(size=n_rows) > 0, "u", "v")
    return pd.DataFrame(x, columns=list("abc")).assign(y=labels)


def assert_same_ensemble(first, second, table):
    np.testing.assert_array_equal(first.weights, second.weights)
    kind = "votes" if first.classes else None
    np.testing.assert_array_equal(first.predict(table, kind), second.predict(table, kind))
    pd.testing.assert_series_equal(first.importance, second.importance, check_exact=True)
    pd.testing.assert_frame_equal(first.trees[-1].frame, second.trees[-1].frame, check_exact=True)
