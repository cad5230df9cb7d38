"""The commands in one process: the same messages, with no sockets."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Unpack

from bitlogit.api import jobs
from bitlogit.api.jobs import FitOptions, ReadingOptions, SchemeOptions, TableOptions, checked
from bitlogit.api.result import Description, FitResult, Saved, Validation, delivered
from bitlogit.api.sites import Site, open_sites
from bitlogit.data.designs import Design
from bitlogit.data.selection import select
from bitlogit.data.synthetic import Experiment
from bitlogit.engine import keywords, local
from bitlogit.engine.job import Job
from bitlogit.engine.policy import DEFAULT_MIN_ROWS, Policy
from bitlogit.engine.result import Observer, Result
from bitlogit.engine.run import run_job

Sites = Sequence[Site] | Mapping[str, Site]


def fit(
    sites: Sites,
    label: str | None = None,
    *,
    min_rows: int = DEFAULT_MIN_ROWS,
    min_cell: int = 1,
    progress: Observer | None = None,
    **options: Unpack[FitOptions],
) -> FitResult:
    """Fit one model to the rows of all the sites.

    A site is a file's path, a data frame or dict that holds the label, or a pair (features, labels).
    The label is "label" unless a formula or a schema names it. The options are those of `bitlogit fit`.
    Raises `InputError`, or `NotConvergedError` with the result.
    """
    return delivered(FitResult, _run(jobs.fit(label, options), sites, Policy(min_cell, min_rows), progress))


def describe(
    sites: Sites,
    label: str = "label",
    *,
    min_rows: int = DEFAULT_MIN_ROWS,
    min_cell: int = 1,
    **options: Unpack[TableOptions],
) -> Description:
    """A study's first table, by site and by class."""
    return delivered(Description, _run(jobs.describe(label, options), sites, Policy(min_cell, min_rows)))


def validate(
    model: Saved,
    sites: Sites,
    *,
    min_rows: int = DEFAULT_MIN_ROWS,
    min_cell: int = 1,
    **options: Unpack[ReadingOptions],
) -> Validation:
    """Score a fitted model on the sites' rows."""
    return delivered(Validation, _run(jobs.validate(model, options), sites, Policy(min_cell, min_rows)))


def schema(sites: Sites, label: str = "label", **options: Unpack[TableOptions]) -> str:
    """The text of a schema, drafted from pilot or public rows."""
    from bitlogit.engine.draft_schema import draft_schema

    spec = keywords.table_spec(checked(options, TableOptions) | {"label": label})
    return draft_schema(spec, open_sites(sites, label))


def simulate(
    design: str = "class-conditional",
    *,
    dim: int = 28,
    rows: int = 1_000_000,
    signal: float = 0.5,
    correlation: float = 0.0,
    degrees: float = 5.0,
    workers: int = 4,
    unknown_law: bool = False,
    progress: Observer | None = None,
    **options: Unpack[SchemeOptions],
) -> FitResult:
    """Run a synthetic experiment. The options are those of `bitlogit run`, and errors are as for `fit`."""
    experiment = Experiment(Design(design, dim, correlation, degrees), rows, signal, workers)
    job = keywords.fit_job(checked(options, SchemeOptions) | {"unknown_law": unknown_law}, experiment)
    return delivered(FitResult, local.simulate(job, progress))


def _run(job: Job, sites: Sites, policy: Policy, progress: Observer | None = None) -> Result:
    assert job.data.design is None
    shards = open_sites(sites, job.data.label or select(job.data).label, job.data.hides_copies)
    with closing(local.LocalTransport(shards, policy)) as transport:
        return run_job(job, transport, progress)
