"""The two limits on what a node answers: its owner's policy, and the terms that its invite states."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from bitlogit.data.readers.spelling import is_unnamed, key, listed, quoted, tidy
from bitlogit.data.spec import TableSpec
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Kind, Request
from bitlogit.schemes import load_scheme

if TYPE_CHECKING:
    from bitlogit.data.selection import Selection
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
        import tomllib

        try:
            given = tomllib.loads(text.removeprefix("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{title} is not TOML: {error}.") from None
        for name, value in given.items():
            if wanted := _objection(name, value):
                raise InputError(f"{title}: {quoted(name)} {wanted}.")
        return replace(base or cls(), **_with_tuples(given))

    def check(self, request: Request, jobs: tuple[str, ...]) -> None:
        """Refuse a request that is part of one of these kinds of job."""
        self.check_job(jobs)
        if request.budget.kind.spends_rows:
            self.check_bits(request.budget.bits, request.budget.kind is Kind.AVERAGE)
        elif request.scheme and (bits := load_scheme(request.scheme).least_bits):
            self.check_bits(bits)  # the summaries that prepare for messages would leave in vain

    def check_job(self, jobs: tuple[str, ...]) -> None:
        if self.closes and date.today() > self.closes:
            raise InputError(f"The site's policy closed the study on {self.closes}. Leave the site out.")
        if self.jobs is not None and not set(jobs) & set(self.jobs):
            raise InputError(
                f"The site's policy doesn't allow {jobs[0]}. Its owner can add that to its jobs."
            )

    def check_bits(self, bits: int, average: bool = False) -> None:
        if self.max_bits == 0:
            raise InputError(
                "The site sends sums only. Leave out `bits`, or its owner can set max_bits in a `policy`."
            )
        if self.max_bits is not None and (bits > self.max_bits or average):
            raise InputError(
                f"The site's policy allows at most {self.max_bits} bits from any row. "
                f"Pass `bits={self.max_bits}`, without `average`."
            )

    def check_columns(self, selection: "Selection", header: Sequence[str]) -> None:
        """The refusal names no column that the coordinator didn't. `site` is free unless the file has one."""
        from bitlogit.data.selection import SITE

        allowed = {*map(key, self.columns or ())} | ({SITE} - {*map(key, header)})
        named = [name for name in (selection.label, *selection.named) if key(name) not in allowed]
        unread = allowed | {*map(key, selection.ignore)}
        others = [tidy(name) for name in header if key(name) not in unread and not is_unnamed(name)]
        if barred := named or (others if selection.features is None else []):
            limit = f"The site's policy allows only the columns {_all_of(self.columns or ())}"
            remedy = "Choose among those with `columns` or `formula`."
            full = f"{limit}, and not {listed(barred)}. {remedy}"
            raise InputError(full if named else f"{limit}. {remedy}").with_private(full)

    def require_rows(self, rows: int) -> None:
        """Refuse to describe so few rows that the description would give them away."""
        if rows < self.min_rows:
            raise InputError(
                f"The site won't send sums or summaries over {rows} rows, as its `min_rows` is "
                f"{self.min_rows}. Start it with `min_rows={max(rows, 1)}`, or leave the site out."
            )

    def __str__(self) -> str:
        messages = (
            "sums only"
            if self.max_bits == 0
            else self.max_bits and f"at most {self.max_bits} bits from a row"
        )
        limits = [
            f"no cell of under {self.min_cell} rows" if self.min_cell > 1 else "no floor on cells",
            self.min_rows > 1 and f"no sum over fewer than {self.min_rows} rows",
            messages,
            self.columns is not None and f"only the columns {_all_of(self.columns)}",
            self.jobs is not None and f"only jobs to {' or '.join(self.jobs)}",
            self.max_uplink is not None and f"at most {self.max_uplink:,} bytes",
            self.closes and f"nothing after {self.closes}",
        ]
        return "; ".join(limit for limit in limits if isinstance(limit, str))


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
    selection: "Selection | None" = None  # the label and the columns; None for synthetic rows
    schema: str | None = None  # its text, for a dry run

    @classmethod
    def of(cls, job: "Job") -> "Terms":
        """At the coordinator, since it reads the job's formula."""
        options, selection, schema = job.options, None, None
        sums = options.epsilon is None and not {"schema", "reference"} & {*job.data.needs}
        if isinstance(job.data, TableSpec):
            from msgspec import structs

            from bitlogit.data.saved import saved_model
            from bitlogit.data.selection import select

            selection = saved_model(job.model).selection if job.model else select(job.data)
            schema = job.data.schema
            selection = structs.replace(selection, every_row=bool(options.epsilon or schema))
        budget = (options.bits, options.average, options.rows_per_message, options.epsilon)
        return cls(job.kind, options.scheme, *budget, sums, selection, schema)

    def to_json(self) -> dict[str, Any]:
        stored = dict(vars(self))
        if self.selection:
            from msgspec import json

            stored["selection"] = json.decode(json.encode(self.selection))
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Terms":
        """Nonsense raises TypeError or ValueError."""
        if stored.get("selection") is None:
            return cls(**stored)
        from msgspec import convert

        from bitlogit.data.selection import Selection

        return replace(cls(**stored), selection=convert(stored["selection"], Selection))

    def __str__(self) -> str:
        if not self.kind:
            return "none are stated, so only the node's policy binds"
        rows = columns_in_words(self.selection) if self.selection else "synthetic rows"
        if self.kind != "fit":
            return f"{self.kind} on {rows}, from sums only"
        each = f"for each {self.rows_per_message:,} rows" if self.rows_per_message > 1 else "from each row"
        messages = f"{self.bits} bits {each}{' on average' * self.average}" if self.bits else "sums only"
        noise = f" at ε = {self.epsilon:g}" if self.epsilon else ""
        rest = "" if not self.bits else ", and summaries" if self.sums else ", and no sums"
        return f"fit {rows} with the scheme {self.scheme}: {messages}{noise}{rest}"

    def check(self, request: Request, jobs: tuple[str, ...]) -> None:
        """Refuse a request that is part of one of these kinds of job, unless it is within the terms."""
        if self.kind and (excess := self._excess(request, jobs)):
            raise _beyond(excess)

    def check_scheme(self, name: str) -> None:
        if self.kind and name not in ("", self.scheme):
            raise _beyond(f"the scheme {name!r}")

    def check_selection(self, asked: "Selection") -> None:
        if not self.kind:
            return
        stated = self.selection
        if stated is None or key(asked.label) != key(stated.label):
            raise _beyond(f"the label {quoted(asked.label)}")
        if asked.every_row != stated.every_row:
            raise _beyond("messages from every row" if asked.every_row else "a choice of rows")
        ignored = set(map(key, stated.ignore)) - set(map(key, stated.named))
        if asked.columns is None and (stated.columns is not None or ignored - set(map(key, asked.ignore))):
            raise _beyond("every column")
        for name in asked.named:
            if key(name) in ignored or (
                stated.columns is not None and key(name) not in map(key, stated.columns)
            ):
                raise _beyond(f"the column {quoted(name)}")

    def _excess(self, request: Request, jobs: tuple[str, ...]) -> str | None:
        budget = request.budget
        if self.kind not in jobs:
            return f"a job to {jobs[0]}"
        if not budget.kind.spends_rows:
            return None if self.sums or budget.kind is Kind.SURVEY else "sums"
        if budget.bits > (self.bits or 0) or budget.rows_per_message < self.rows_per_message:
            return f"row messages of {budget.bits} bits"
        if budget.kind is Kind.AVERAGE and not self.average:
            return "row messages of any length"
        if self.epsilon is not None and (budget.epsilon is None or budget.epsilon > self.epsilon):
            return f"messages with ε = {budget.epsilon:g}" if budget.epsilon else "messages with no noise"
        return None


def columns_in_words(selection: "Selection") -> str:
    others = _all_of(selection.named)
    if selection.features is None:
        others = "every other column" + f" but {_all_of(selection.ignore)}" * bool(selection.ignore)
    return f"the label {quoted(selection.label)}" + f" and {others}" * bool(others)


def _all_of(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def _beyond(excess: str) -> ProtocolError:
    return ProtocolError(f"The coordinator asked for {excess}, which is beyond the terms of its invite.")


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
