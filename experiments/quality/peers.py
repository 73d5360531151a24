"""Other libraries' calibrators of one logit: fitted on the first rows, applied to the second."""

from typing import Any

import numpy as np


def scikit_learn(logits: np.ndarray, labels: np.ndarray, new: np.ndarray, method: str) -> Any:
    """`method` is `sigmoid` or `isotonic`."""
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    class Given(ClassifierMixin, BaseEstimator):
        def fit(self, x: np.ndarray, y: np.ndarray) -> "Given":
            self.classes_ = np.arange(2)
            return self

        def decision_function(self, x: np.ndarray) -> np.ndarray:
            return x[:, 0]

        def predict(self, x: np.ndarray) -> np.ndarray:
            return x[:, 0] > 0

    # Isotonic regression gives exact zeros and ones, each of which could cost without bound.
    floor = 1 / len(labels)
    if labels.min() == labels.max():  # which scikit-learn refuses
        return np.full(len(new), np.clip(labels[0], floor, 1 - floor))
    given, rows = (logits[:, None].astype(float), labels), np.arange(len(labels))
    fit = CalibratedClassifierCV(
        FrozenEstimator(Given().fit(*given)), method=method, cv=[(rows, rows)]
    ).fit(*given)
    probs = fit.predict_proba(new[:, None].astype(float))[:, 1]
    return np.clip(probs, floor, 1 - floor) if method == "isotonic" else probs


def mcgrad(columns: dict[str, np.ndarray], labels: np.ndarray, new: dict[str, np.ndarray]) -> Any:
    """It starts from the probabilities under `p`, and takes the other columns as features."""
    import pandas as pd
    from mcgrad.methods import MCGrad

    features = {"numerical_feature_column_names": [name for name in columns if name != "p"]}
    fit = MCGrad().fit(pd.DataFrame(columns | {"y": labels}).astype(float), "p", "y", **features)
    return fit.predict(pd.DataFrame(new).astype(float), "p", **features)
