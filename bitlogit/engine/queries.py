"""Which query a request holds, which kinds of job ask it, and how it reads in a node's log."""

from bitlogit.engine.policy import JOBS, columns_in_words
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Kind, Request
from bitlogit.protocol.query import NAME, Query
from bitlogit.schemes import load_scheme


def job_queries(job: str) -> tuple[type[Query], ...]:
    """A kind of job's queries that belong to no scheme. Each kind's code is loaded only when it is met."""
    from bitlogit.data.answers import SURVEY_QUERIES, CountsQuery

    if job == "describe":
        from bitlogit.engine.describe_site import CohortQuery

        return (CohortQuery,)
    if job == "validate":
        from bitlogit.engine.validate_sums import VALIDATION_QUERIES

        return (CountsQuery, *VALIDATION_QUERIES)
    return SURVEY_QUERIES


def find_query(request: Request) -> tuple[Query | None, tuple[str, ...]]:
    """The query, or None for a scheme's plain state; and the kinds of job that ask it."""
    if request.scheme and request.budget.kind is not Kind.SURVEY:
        return load_scheme(request.scheme).query(request), ("fit",)
    name = str(request.state.get(NAME))
    for job in JOBS:
        for kind in job_queries(job):
            if kind.__name__ == name and getattr(kind, "kind", Kind.SURVEY) is request.budget.kind:
                # Counting the rows of a model is a step of fitting it and of validating it.
                shared = getattr(kind, "needs_model", False)
                return kind.from_state(request.state), ("fit", "validate") if shared else (job,)
    raise ProtocolError("The coordinator asked a question that this node doesn't know. Upgrade the node.")


def in_words(request: Request, site: int) -> str:
    """What is asked, of which rows and columns, and what the answer discloses."""
    query, budget, rows = find_query(request)[0], request.budget, len(request.spans[site])
    if budget.kind is Kind.SURVEY:
        what = "A survey"
    elif budget.kind.spends_rows:
        noise = f" at ε = {budget.epsilon:g}" if budget.epsilon else ""
        what = f"Messages of {budget.bits} bits{noise} from {rows:,} rows"
    else:
        what = f"Sums over {rows:,} rows"
    if "selection" in request.state:
        from bitlogit.data.wire import parse_selection

        what += f" of {columns_in_words(parse_selection(request.state))}"
    return f"{what}: {query.discloses if query else f'what the scheme {request.scheme!r} makes of them'}"
