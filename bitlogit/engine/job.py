"""What a run is asked to do. A job is plain data: it is checked when made, and is stored as JSON."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bitlogit.data.source import Source
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.errors import InputError
from bitlogit.protocol.plugins import Parameters, with_defaults
from bitlogit.randomness import derive_seed
from bitlogit.schemes import load_scheme
from bitlogit.schemes.options import Options

DEFAULT_BITS = 8
SCORE_ONLY = {"quantiser", "average", "rows-per-message", "epsilon", "schema", "unknown-law"}
"""Asking for one of these chooses `score`."""


@dataclass(frozen=True)
class Job:
    options: Options
    data: Experiment | TableSpec
    seed: int = 0
    kind: str = "fit"  # or "describe" or "validate"
    model: dict[str, Any] | None = field(default=None, hash=False)  # the one to validate

    @property
    def public_seed(self) -> int:
        return derive_seed(self.seed, "public")

    @property
    def has_sampling_weights(self) -> bool:
        return "weights" in self.data.needs and (self.options.robust or "cluster" in self.data.needs)

    def to_json(self) -> dict[str, Any]:
        stored = {"options": asdict(self.options), "data": self.data.to_json(), "seed": self.seed}
        return stored if self.kind == "fit" else stored | {"kind": self.kind, "model": self.model}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Job":
        source = (Experiment if "design" in stored["data"] else TableSpec).from_json(stored["data"])
        return cls(
            Options(**stored["options"]),
            source,
            stored["seed"],
            stored.get("kind", "fit"),
            stored.get("model"),
        )


def default_scheme(options: Options, source: Source) -> str:
    """A scheme that is right for the rows, and that honours the options."""
    if SCORE_ONLY & {*options.needs, *source.needs}:
        return "score"
    if source.design:
        return "grouped" if source.design.name == "class-conditional" else "score"
    return "pooled" if options.bits is None else "score"


def complete_job(given: Options, data: Experiment | TableSpec, seed: int) -> Job:
    """Choose the scheme if `given.scheme` is empty, and the bits if a synthetic run names none."""
    options = replace(given, scheme=given.scheme or default_scheme(given, data))
    if options.bits is None and load_scheme(options.scheme).least_bits is not None and data.design:
        options = replace(options, bits=DEFAULT_BITS)
    check_job(Job(options, data, seed))
    typed = with_parameters(options).parameters
    return Job(replace(options, parameters={name: typed[name] for name in options.parameters}), data, seed)


def check_job(job: Job) -> None:
    """Refuse a job that can't run, before any node is started."""
    if job.kind != "fit":
        return
    load_scheme(job.options.scheme).check(job.options, job.data)
    if job.options.unknown_law and not job.data.design:
        raise InputError("`unknown_law` is for synthetic rows. For files, give a `schema`.")
    if job.options.epsilon and not (job.data.design or {"schema", "reference"} & {*job.data.needs}):
        raise InputError(
            "`epsilon` needs a `schema` or a `reference`: the sites' summaries wouldn't be private."
        )
    with_parameters(job.options)
    if job.data.design is None:
        from bitlogit.data.selection import select

        select(job.data)


def declared_parameters(options: Options) -> Parameters:
    """Those of the scheme and of its quantiser, with their defaults."""
    declared = load_scheme(options.scheme).parameters
    if not options.quantiser:
        return declared
    from bitlogit.quantisers import load_quantiser

    return {**declared, **getattr(load_quantiser(options.quantiser), "parameters", {})}


def with_parameters(options: Options) -> Options:
    """With a value for every declared parameter."""
    owner = f"The {options.scheme} scheme" + f" with {options.quantiser}" * bool(options.quantiser)
    return replace(options, parameters=with_defaults(owner, declared_parameters(options), options.parameters))
