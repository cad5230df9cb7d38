"""The coordinator's side of a run, from a job and a transport to the result."""

from collections.abc import Callable
from pkgutil import resolve_name

from bitlogit.arrays import Floats
from bitlogit.data.source import Model
from bitlogit.engine.job import Job, check_job, with_parameters
from bitlogit.engine.result import History, Observer, Result, build_result
from bitlogit.memory import keep_freed_memory
from bitlogit.protocol.transport import Transport
from bitlogit.schemes import Task, load_scheme

OTHER_KINDS = {
    "describe": "bitlogit.engine.describe:describe",
    "validate": "bitlogit.engine.validate:validate",
}


def run_job(job: Job, transport: Transport, observer: Observer | None = None) -> Result:
    """A function of the job and the frames alone, so a journal's frames give the same result again."""
    check_job(job)
    keep_freed_memory()
    if job.kind != "fit":
        result: Result = resolve_name(OTHER_KINDS[job.kind])(job, transport)
        return result
    model, theory = (
        job.data.model(transport, job.public_seed, job.options.l2, bool(job.options.epsilon)),
        None,
    )
    if shards := job.data.drawn_shards(job.seed):
        from bitlogit.engine.theory import Theory  # start-up is most of a small run's time

        theory = Theory(job.options, shards, transport.ledger)
    history = History(model, transport, observer, theory.measure if theory else None)
    fit = load_scheme(job.options.scheme).estimate(blind_task(job, model, transport, history.report))
    result = build_result(job, transport, model, fit, history)
    return result | theory.keys(fit) if theory else result


def blind_task(job: Job, model: Model, transport: Transport, report: Callable[[Floats, float], None]) -> Task:
    """What the estimator is told: at most the design, and never θ or the seed of the rows."""
    design = None if job.options.unknown_law else job.data.design
    return Task(
        with_parameters(job.options),
        model.columns,
        model.rows,
        job.public_seed,
        transport,
        report,
        design,
        model.reference,
        model.state,
        messages_only=job.options.unknown_law or bool({"schema", "reference"} & {*job.data.needs}),
    )
