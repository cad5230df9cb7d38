"""What an estimator gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bitlogit.arrays import Floats


@dataclass(frozen=True)
class Fit:
    """An estimator's answer, on the scale of the model matrix."""

    theta: Floats  # (dim,), zero at redundant columns
    rows: Mapping[int, int]  # rows that it rests on, by site number
    covariance: Floats | None = None  # (dim, dim), from sampling and quantisation together
    noise_covariance: Floats | None = None  # of θ about the pooled fit of the same rows
    redundant: tuple[int, ...] = ()  # columns that were left out, as earlier ones span them
    failure: str | None = None  # why it didn't converge, and the remedy
    warnings: tuple[str, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # JSON values, kept in the result
    separated: tuple[int, ...] = ()  # columns with no finite estimate; the covariance is NaN only at these
    log_likelihood: float | None = None
    null_log_likelihood: float | None = None  # of a constant alone, with any offsets
    deviance: float | None = None
    observations: float | None = None  # the rows, each counted as often as its weight says
    site_fits: Mapping[int, tuple[Floats, Floats]] = field(default_factory=dict)
    """Each site's own estimates and their standard errors, both (dim,). NaN where its rows give none, and
    at the intercept, so that dividing by a column's scale puts them on the user's."""
