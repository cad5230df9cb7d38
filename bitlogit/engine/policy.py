"""The two limits on what a node answers: its owner's policy, and the terms that its invite states."""

import tomllib
from dataclasses import asdict, dataclass, fields, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from bitlogit.data.readers.spelling import quoted
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Budget, Kind, Request

if TYPE_CHECKING:
    from bitlogit.engine.job import Job

DEFAULT_MIN_CELL = 3
DEFAULT_MIN_ROWS = 10
JOBS = ("fit", "describe", "validate")


@dataclass(frozen=True)
class Policy:
    """What a site's owner allows. None sets no limit."""

    min_cell: int = DEFAULT_MIN_CELL  # the floor; 1 turns it off
    min_rows: int = DEFAULT_MIN_ROWS
    columns: tuple[str, ...] | None = None
    jobs: tuple[str, ...] | None = None
    max_bits: int | None = None  # of a row's message; 0 for sums only
    max_uplink: int | None = None  # bytes. The node program enforces it, as only it sees the wire
    closes: date | None = None  # the last day on which the node answers

    @classmethod
    def parse(cls, text: str, title: str, base: "Policy | None" = None) -> "Policy":
        """From TOML. A key that it lacks keeps its value in `base`."""
        try:
            given = tomllib.loads(text.removeprefix("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{title} is not TOML: {error}.") from None
        for name, value in given.items():
            if wanted := _objection(name, value):
                raise InputError(f"{title}: {quoted(name)} {wanted}.")
        return replace(base or cls(), **_with_tuples(given))

    def check(self, budget: Budget, jobs: tuple[str, ...]) -> None:
        """Refuse a request that is part of one of these kinds of job."""
        if self.closes and date.today() > self.closes:
            raise InputError(f"The site's policy closed the study on {self.closes}. Leave the site out.")
        if self.jobs is not None and not set(jobs) & set(self.jobs):
            raise InputError(
                f"The site's policy doesn't allow {jobs[0]}. Its owner can add that to its jobs."
            )
        if self.max_bits is None or not budget.kind.spends_rows:
            return
        if not self.max_bits:
            raise InputError(
                "The site sends sums only. Leave out `bits`, or its owner can set max_bits in its `policy`."
            )
        if budget.bits > self.max_bits or budget.kind is Kind.AVERAGE:
            raise InputError(
                f"The site's policy allows at most {self.max_bits} bits from any row. "
                f"Pass `bits={self.max_bits}`, without `average`."
            )

    def require_rows(self, rows: int) -> None:
        """Refuse to describe so few rows that the description would give them away."""
        if rows < self.min_rows:
            raise InputError(
                f"The site won't send sums or summaries over {rows} rows, as its `min_rows` is "
                f"{self.min_rows}. Start it with `min_rows={max(rows, 1)}`, or leave the site out."
            )


STANDING = Policy(max_bits=0)
"""The default of a node in a standing study."""
LOCAL = Policy(min_cell=1)
"""The default for a user who already holds every row."""


@dataclass(frozen=True)
class Terms:
    """The one job that an invite is for. With no `kind` it states none, and only the policy binds."""

    kind: str | None = None
    scheme: str = ""
    bits: int | None = None
    average: bool = False
    rows_per_message: int = 1
    epsilon: float | None = None
    sums: bool = True  # whether the sites send more than counts and row messages

    @classmethod
    def of(cls, job: "Job") -> "Terms":
        options = job.options
        sums = options.epsilon is None and not {"schema", "reference"} & {*job.data.needs}
        return cls(
            job.kind,
            options.scheme,
            options.bits,
            options.average,
            options.rows_per_message,
            options.epsilon,
            sums,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Terms":
        return cls(**stored)

    def check(self, request: Request, jobs: tuple[str, ...]) -> None:
        """Refuse a request that is part of one of these kinds of job, unless it is within the terms."""
        if self.kind and (excess := self._excess(request, jobs)):
            raise ProtocolError(
                f"The coordinator asked for {excess}, which is beyond the terms of its invite."
            )

    def _excess(self, request: Request, jobs: tuple[str, ...]) -> str | None:
        budget = request.budget
        if self.kind not in jobs:
            return f"a job to {jobs[0]}"
        if request.scheme not in ("", self.scheme):
            return f"the scheme {request.scheme!r}"
        if not budget.kind.spends_rows:
            return None if self.sums or budget.kind is Kind.SURVEY else "sums"
        if budget.bits > (self.bits or 0) or budget.rows_per_message < self.rows_per_message:
            return f"row messages of {budget.bits} bits"
        if budget.kind is Kind.AVERAGE and not self.average:
            return "row messages of any length"
        if self.epsilon is not None and (budget.epsilon is None or budget.epsilon > self.epsilon):
            return f"messages with ε = {budget.epsilon:g}" if budget.epsilon else "messages with no noise"
        return None


def _objection(name: str, value: object) -> str | None:
    """What is wrong with a key of a policy file."""
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    match name:
        case "columns":
            return None if is_names else 'must be a list of names, such as ["age", "sex"]'
        case "jobs":
            known = isinstance(value, list) and all(item in JOBS for item in value)
            return None if known else f"must list some of {', '.join(map(quoted, JOBS))}"
        case "closes":
            return None if type(value) is date else "must be a date without quotes, such as 2030-12-31"
        case "min_cell" | "min_rows" | "max_bits" | "max_uplink":
            return None if type(value) is int and value >= 0 else "must be a whole number, 0 or more"
    return f"is no key of a policy. The keys are {', '.join(field.name for field in fields(Policy))}"


def _with_tuples(given: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
