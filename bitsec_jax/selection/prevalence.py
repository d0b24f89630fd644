"""Bounds on the share of series of which each model is the simplest true one.

Counting decisions would measure power. But a true model's p-value exceeds a cut with a known least
chance, so the series in which it does bound from above those of which it is true.
"""

import numpy as np
import pandas as pd

CUT = 0.1


def bounds(p_values: pd.DataFrame, clusters: pd.Series, level: float) -> pd.DataFrame:
    """From a row of p-values for each series.

    The lower bound is what the other models leave. For a special case that is little, since its
    series could all have a larger model's extra parameters, but tiny; unless that is negligible.
    """
    from scipy.special import betaincinv  # slow to import

    # The series of a cluster may be as one, which leaves this many that count (Kish).
    sizes = clusters.value_counts().to_numpy()
    n = sizes.sum() ** 2 / np.sum(sizes**2)

    def most(standing: pd.Series) -> float:
        count = standing.mean() * n
        upper = betaincinv(count + 1, n - count, (1 + level) / 2) if count < n else 1
        return min(upper / (1 - CUT), 1)

    standing = p_values > CUT
    found = {
        name: (1 - most(standing.drop(columns=name).any(axis=1)), most(standing[name]))
        for name in standing
    }
    return pd.DataFrame(found, ["low", "high"], dtype=float).T.rename_axis("model")
