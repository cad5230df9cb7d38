"""The owner's policy and the invite's terms, private messages, and the words for what leaves."""

import json
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import msgspec
import pytest

from bitlogit.data.answers import ContentsQuery, OutlineQuery
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.wire import parse_selection, selection_state
from bitlogit.engine.describe import describe_job
from bitlogit.engine.describe_site import CohortQuery
from bitlogit.engine.dry_run import dry_run
from bitlogit.engine.policy import JOBS, STANDING, Policy, Terms
from bitlogit.engine.queries import job_queries
from bitlogit.engine.validate import validate_job
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Budget, Kind
from bitlogit.schemes import SCHEMES, load_scheme
from data.support import patients, with_cell
from engine.guarded import Site, Study, fit_job

A = patients(400)
SCHEMA = 'label = "y"\nclasses = ["0", "1"]\n[columns]\ndose = { range = [-10, 10] }\n'


def under(job, frame=A):
    """The terms go through JSON, as in an invite."""
    return Study(frame, terms=Terms.from_json(json.loads(json.dumps(Terms.of(job).to_json()))))


def test_a_policy_file_overrides_its_base():
    text = 'columns = ["age", "y"]\nmin_cell = 5\nmax_uplink = 1_000\ncloses = 2031-02-03\njobs = ["fit"]'
    expected = Policy(5, 10, ("age", "y"), ("fit",), 0, 1000, date(2031, 2, 3))
    assert Policy.parse(text, "p.toml", STANDING) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("min_cel = 5", "no key of a policy. The keys are min_cell"),
        ('columns = "age"', "list of names"),
        ('closes = "2031-02-03"', "without quotes"),
        ("max_bits = true", "whole number"),
        ("min_cell = -1", "whole number"),
        ('jobs = ["fits"]', "some of"),
        ("min_cell: 5", "not TOML"),
    ],
)
def test_a_faulty_policy_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"^p.toml.*{cause}"):
        Policy.parse(text, "p.toml")


@pytest.mark.parametrize(
    ("policy", "job", "cause"),
    [
        (STANDING, fit_job(bits=8), "sums only"),
        (Policy(max_bits=8), fit_job(bits=9), "at most 8 bits"),
        (Policy(columns=("Age", "y")), fit_job("y ~ age + dose"), 'and not "dose"'),
        (Policy(columns=("age", "y")), fit_job("y ~ age", weights="cost"), 'and not "cost"'),
        (Policy(columns=("age", "y")), fit_job("y ~ age", complete=("dose",)), 'and not "dose"'),
        (Policy(columns=("age",)), fit_job("y ~ age"), 'and not "y"'),
        (Policy(columns=("age", "y")), fit_job(), r'columns "age", "y"\. Choose'),
        (Policy(columns=("age", "y")), describe_job(TableSpec("y")), r'columns "age", "y"\. Choose'),
        (Policy(jobs=("fit",)), describe_job(TableSpec("y")), "doesn't allow describe"),
        (Policy(closes=date.today() - timedelta(1)), fit_job(), "closed the study"),
    ],
)
def test_a_job_beyond_the_policy_is_refused(policy, job, cause):
    with pytest.raises(InputError, match=cause):
        Study(A, policy=policy).run(job)


def test_a_job_within_the_policy_runs():
    policy = Policy(columns=("age", "y"), jobs=("fit",), max_bits=16, closes=date.today() + timedelta(1))
    study = Study(A, patients(400, 1), policy=policy)
    assert study.fit("y ~ age + site")["converged"]
    assert study.fit(ignore=("ward", "dose", "cost"), bits=16)["converged"]


def test_a_file_s_own_site_column_is_under_the_policy():
    with pytest.raises(InputError, match="allows only"):
        Study(A.rename(columns={"ward": "site"}), policy=Policy(columns=("age", "y"))).fit("y ~ age + site")


@pytest.mark.parametrize(
    ("stated", "asked", "excess"),
    [
        (fit_job(), fit_job(bits=8), "the scheme 'score'"),
        (fit_job(bits=8), fit_job(), "the scheme 'pooled'"),
        (fit_job(bits=8), fit_job(bits=64), "messages of 64 bits"),
        (fit_job(), describe_job(TableSpec("y")), "a job to describe"),
        (describe_job(TableSpec("y")), fit_job(), "a job to fit"),
        (fit_job("y ~ age"), fit_job("y ~ age + dose"), 'the column "dose"'),
        (fit_job("y ~ age"), fit_job("y ~ age", offset="dose"), 'the column "dose"'),
        (fit_job("y ~ age"), fit_job(), "every column"),
        (fit_job(ignore=("dose",)), fit_job(), "every column"),
        (fit_job(ignore=("dose",)), fit_job("y ~ DOSE"), 'the column "DOSE"'),
        (fit_job(), replace(fit_job(), data=TableSpec("ward")), 'the label "ward"'),
        (fit_job(bits=8), fit_job(bits=8, schema=SCHEMA), "messages from every row"),
        (fit_job(bits=8, reference="public.csv"), fit_job(bits=8), "a summary"),
        (fit_job(bits=8, schema=SCHEMA), fit_job(bits=8, columns=("dose",)), "a summary"),
    ],
)
def test_a_request_beyond_the_terms_is_refused(stated, asked, excess):
    with pytest.raises(ProtocolError, match=excess):
        under(stated).run(asked)


def test_each_kind_of_job_keeps_to_its_own_terms():
    model = Study(A).fit("y ~ age * ward")
    for job in (
        fit_job(ignore=("cost",)),
        fit_job(bits=16),
        describe_job(TableSpec("y")),
        validate_job(model),
    ):
        assert under(job).run(job)["rows"] == 400


@pytest.fixture(scope="module")
def private():
    """A private run's terms, rows and first request for messages."""
    job, frame = fit_job(bits=8, epsilon=4.0, schema=SCHEMA), with_cell(patients(4000), 3, "dose", "secret")
    study = under(job, frame)
    result = study.run(job)
    kinds = [request.budget.kind for request in study.requests]
    assert kinds[0] is Kind.SURVEY and set(kinds[1:]) == {Kind.STRICT} and result["rows"] == 4000
    return study.sites[0].terms, frame, study.requests[1]


def test_a_private_message_is_repeated_and_never_drawn_again(private):
    terms, frame, request = private
    site, twin = Site(frame, terms=terms), Site(frame, terms=terms)
    first = site.answer(request)
    assert first != twin.answer(request)  # the noise isn't the public seed's
    site.stored = json.loads(json.dumps(site.stored))
    site.restart()
    site.begin("a later job")
    assert site.answer(request) == first
    for changes in ({"seed": 1}, {"budget": replace(request.budget, epsilon=1.0)}):
        with pytest.raises(ProtocolError, match="second message"):
            site.answer(request, **changes)
    site.version = "second"
    site.restart()
    with pytest.raises(ProtocolError, match="second message"):
        site.answer(request)


def test_under_epsilon_nothing_else_leaves(private):
    terms, frame, request = private
    site, budget = Site(frame, terms=terms), request.budget
    screened = msgspec.structs.replace(parse_selection(request.state), every_row=False)
    for changes, cause in [
        ({"budget": replace(budget, epsilon=4.5)}, "ε = 4.5"),
        ({"budget": replace(budget, epsilon=None)}, "no noise"),
        ({"budget": Budget(Kind.SUMMARY)}, "sums"),
        ({"scheme": "moment"}, "the scheme 'moment'"),
        ({"state": {**request.state, **selection_state(screened)}}, "a choice of rows"),
    ]:
        with pytest.raises(ProtocolError, match=cause):
            site.answer(request, **changes)
    assert not site.stored


def test_only_the_owner_hears_of_rows_outside_the_schema(private):
    terms, frame, _ = private
    study = Study(frame.assign(dose=frame.dose.where(frame.index > 0, 99)), terms=terms)
    result = study.fit(bits=8, epsilon=4.0, schema=SCHEMA)
    (remark,) = study.sites[0].responder.take_remarks()
    assert "2 of 4,000 rows" in remark and remark in dry_run(study.sites[0].shard, Policy(), terms)
    assert result["rows"] == 4000 and result["sites"][0]["dropped"] is None


def test_a_scheme_that_has_no_private_messages_is_refused(private):
    _, frame, request = private
    with pytest.raises(ProtocolError):
        Site(frame).answer(request, scheme="moment")


@pytest.mark.parametrize("query", [OutlineQuery(), ContentsQuery(), CohortQuery(), None])
def test_asking_for_every_row_gets_no_sum_past_the_floor(private, query):
    _, frame, request = private
    if query is None:
        study = Study(A)
        study.fit("y ~ dose")
        sums = study.requests[-1]
        request = replace(
            sums, state={**sums.state, **{key: request.state[key] for key in ("selection", "model")}}
        )
    else:
        request = replace(
            request, scheme="", budget=Budget(Kind.SURVEY), state={**request.state, **query.state()}
        )
    with pytest.raises(ProtocolError, match="only row messages may leave"):
        Site(frame).answer(request)


def test_each_question_has_its_words():
    study = Study(A)
    study.fit("y ~ age + ward", bits=16)
    lines = [study.sites[0].responder.in_words(request, 0) for request in study.requests]
    assert lines[0] == f'A survey of the label "y" and "age", "ward": {OutlineQuery.discloses}'
    assert any(line.startswith("Messages of 16 bits from") for line in lines)
    assert not any("makes of them" in line for line in lines)
    assert "can't read" in study.sites[0].responder.in_words(replace(study.requests[0], state={}), 0)


def test_a_dry_run_shows_what_would_leave():
    shard = MemoryShard(with_cell(A, 3, "ward", "annex"))
    text = "\n".join(dry_run(shard, Policy(), Terms.of(fit_job())))
    assert "399 rows would take part, 0 are incomplete, and 1 would be withheld" in text
    assert 'levels "east", "north", "west". These stay here: "annex".' in text
    assert all(kind.discloses in text for kind in (ContentsQuery, *load_scheme("pooled").queries))
    text = "\n".join(dry_run(shard, replace(STANDING, columns=("ward", "y", "sex")), Terms()))
    assert (
        '"age" stays here' in text
        and "of which 1 would be withheld" in text
        and '"sex", which the file' in text
    )
    with pytest.raises(InputError, match="one class"):
        list(dry_run(MemoryShard(A.assign(y=[1] + [0] * 399)), Policy(), Terms.of(fit_job())))


def test_the_privacy_page_lists_what_each_query_declares():
    askers = {job: job_queries(job) for job in JOBS} | {name: load_scheme(name).queries for name in SCHEMES}
    declared = [
        f"| `{asker}` | `{kind.__name__}` | {kind.discloses[0].upper()}{kind.discloses[1:].rstrip('.')} |"
        for asker, kinds in askers.items()
        for kind in kinds
    ]
    page = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text()
    table = page.split("| The answer discloses |\n| --- | --- | --- |\n")[1].split("\n\n")[0]
    assert table.splitlines() == declared, "Put these rows in the page:\n" + "\n".join(declared)
