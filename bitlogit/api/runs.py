"""`bitlogit fit` and `bitlogit run` in one process: the same messages, with no sockets."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from bitlogit.api.result import FitResult, NotConvergedError
from bitlogit.api.sites import Site, open_sites
from bitlogit.data.designs import Design
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine import local as simulator
from bitlogit.engine.job import complete_job
from bitlogit.engine.responder import DEFAULT_MIN_ROWS
from bitlogit.engine.result import Observer, Result
from bitlogit.engine.run import run_job
from bitlogit.schemes.options import Options


def fit(
    sites: Sequence[Site] | Mapping[str, Site],
    label: str = "label",
    *,
    positive: str | float | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    l2: float = 0.0,
    bits: int | None = None,
    scheme: str | None = None,
    quantiser: str | None = None,
    average: bool = False,
    rows_per_message: int = 1,
    reference: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    min_rows: int = DEFAULT_MIN_ROWS,
    seed: int = 0,
    progress: Observer | None = None,
) -> FitResult:
    """Fit one model, with an intercept, to the rows of all the sites.

    A site is a file's path, a data frame or dict of columns that holds `label`, or a pair (features, labels).
    The options are those of `bitlogit fit`. Raises `InputError`, or `NotConvergedError` with the result.
    """
    spec = TableSpec(
        label,
        positive=None if positive is None else str(positive),
        columns=_names(columns),
        ignore=_names(ignore),
        categorical=_names(categorical),
        reference=None if reference is None else str(Path(reference).absolute()),
        encoding=encoding,
        decimal=decimal,
    )
    options = Options(scheme or "", bits, quantiser, average, rows_per_message, l2)
    job = complete_job(options, spec, seed)
    return _checked(run_job(job, simulator.LocalTransport(open_sites(sites, label), min_rows), progress))


def simulate(
    design: str = "class-conditional",
    *,
    dim: int = 28,
    rows: int = 1_000_000,
    signal: float = 0.5,
    correlation: float = 0.0,
    degrees: float = 5.0,
    workers: int = 4,
    l2: float = 0.0,
    bits: int | None = None,
    scheme: str | None = None,
    quantiser: str | None = None,
    average: bool = False,
    rows_per_message: int = 1,
    seed: int = 0,
    progress: Observer | None = None,
) -> FitResult:
    """Run a synthetic experiment. The options are those of `bitlogit run`, and errors are as for `fit`."""
    experiment = Experiment(Design(design, dim, correlation, degrees), rows, signal, workers)
    options = Options(scheme or "", bits, quantiser, average, rows_per_message, l2)
    return _checked(simulator.simulate(complete_job(options, experiment, seed), progress))


def _names(names: Sequence[str]) -> tuple[str, ...]:
    """A lone name is not a list of its letters."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _checked(stored: Result) -> FitResult:
    result = FitResult(stored)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=3)
    if not result.converged:
        raise NotConvergedError(result)
    return result
