"""`train` as a scikit-learn estimator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from hardplus._api.learning import train
from hardplus._api.sampling import sample
from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import InputError
from hardplus._support.arguments import Seed, as_rows, as_seed, positive, require

_ROWS_AT_ONCE = 1024

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data

    _BASES: tuple[type, ...] = ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
except ImportError:
    # The name must exist for `from hardplus import *`. Making an estimator then says what to install.
    _BASES = ()


class RBMEstimator(*_BASES):  # type: ignore[misc]
    """An RBM for pipelines and searches, whose `score_samples` is the true log-likelihood.

    >>> import hardplus
    >>> estimator = hardplus.RBMEstimator(hidden=1).fit([[0, 0, 0], [1, 1, 1]] * 500)
    >>> estimator.score_samples([[1, 1, 1]]).round(1).tolist(), estimator.transform([[1, 1, 1]]).shape
    ([-0.7], (1, 1))

    Args:
        hidden, method, weight_decay, time_limit, threads: as in `train`.
        validation_fraction: the share of the rows to hold out for early stopping. None holds none out.
        binarize: values above this are 1, and the others 0. With None, the input must be bits.
        random_state: as `seed` in `train`, or a `RandomState`.

    Attributes:
        model_: the `RBM`.
        training_: the result of `train`. Where that is not `exact`, all scores share the error of its log Z.
        components_, intercept_hidden_, intercept_visible_: as in `BernoulliRBM`.
    """

    def __init__(
        self,
        hidden: int = 16,
        *,
        method: str = "auto",
        weight_decay: float | None = None,
        validation_fraction: float | None = None,
        time_limit: float | None = None,
        binarize: float | None = None,
        threads: int | None = None,
        random_state: Seed | np.random.RandomState = 0,
    ) -> None:
        if not _BASES:
            require("sklearn.utils.validation", "interop", "RBMEstimator")
            raise InputError("RBMEstimator needs scikit-learn 1.6 or later")
        self.hidden, self.method, self.weight_decay = hidden, method, weight_decay
        self.validation_fraction, self.time_limit, self.binarize = validation_fraction, time_limit, binarize
        self.threads, self.random_state = threads, random_state

    def fit(self, X: ArrayLike, y: object = None) -> RBMEstimator:  # noqa: N803
        """Train on rows of shape (rows, visible). `y` is ignored."""
        rows, held_out, seed = self._bits(X, reset=True), None, self._seed()
        if self.validation_fraction is not None:
            count = max(1, round(len(rows) * positive(self.validation_fraction, "validation_fraction")))
            if count >= len(rows):
                raise InputError(f"validation_fraction leaves no row to train on, of n_samples={len(rows)}")
            held_out, rows = np.split(np.random.default_rng(seed).permutation(rows), [count])
        options = {name: getattr(self, name) for name in ("method", "weight_decay", "time_limit", "threads")}
        result = train(rows, self.hidden, validation=held_out, seed=seed, **options)
        if hasattr(self, "feature_names_in_"):
            result = replace(result, model=replace(result.model, names=self.feature_names_in_))
        self.training_, self.model_, self._n_features_out = result, result.model, result.hidden
        self.components_ = result.model.dense_weights().T
        self.intercept_hidden_, self.intercept_visible_ = result.model.hidden_bias, result.model.visible_bias
        if result.stopped == "interrupted":
            # Otherwise a search would go on, and compare this fit with others that were not cut short.
            raise KeyboardInterrupt
        return self

    def transform(self, X: ArrayLike) -> Floats:  # noqa: N803
        """Return the probability that each hidden unit is on, shape (rows, hidden)."""
        rows = self._bits(X)
        blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return np.vstack([expit(block @ self.components_.T + self.intercept_hidden_) for block in blocks])

    def score_samples(self, X: ArrayLike) -> Floats:  # noqa: N803
        """Return the natural log of each row's probability."""
        rows = self._bits(X)
        return np.asarray(self.model_.log_weight(rows) - self.training_.log_z.value)

    def score(self, X: ArrayLike, y: object = None) -> float:  # noqa: N803
        """Return the mean log-likelihood, which a search maximises by default."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> Bits:
        """Draw rows from the model, as `hardplus.sample` does."""
        check_is_fitted(self)
        return sample(self.model_, n_samples, seed=self._seed(), threads=self.threads).states

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _seed(self) -> int:
        state = self.random_state
        return int(state.randint(1 << 31)) if isinstance(state, np.random.RandomState) else as_seed(state)

    def _bits(self, values: ArrayLike, *, reset: bool = False) -> Bits:
        if not reset:
            check_is_fitted(self)
        rows = validate_data(self, values, accept_sparse="csr", reset=reset)
        return as_rows(rows if self.binarize is None else rows > self.binarize)
