"""Which of a plan's schemes to choose, and why."""

import math
from collections.abc import Sequence

from bitlogit.experiments.plan import Answer, Question, plan
from bitlogit.schemes import load_scheme

TIE = 1.05
"""Predictions are no finer than this, so within it the fewer bytes win."""


def advise(question: Question, answers: Sequence[Answer]) -> tuple[Answer | None, list[str]]:
    """The choice, which is None if no scheme will do, and some sentences."""
    feasible = [answer for answer in answers if answer.feasible]
    budgeted = [answer for answer in feasible if answer.bits]
    best = _best(question, budgeted)
    pooled = next((answer for answer in feasible if answer.scheme == "pooled"), None)
    if best is None:
        if not feasible:
            return None, _out_of_reach(question)
        choice = pooled or feasible[0]
        alone = any(load_scheme(answer.scheme).least_bits for answer in answers)
        return choice, [f"Choose {choice.scheme}{': no scheme with a budget for each row will do' * alone}."]

    named = f"{best.scheme}, {_terms(question, best)}"
    if pooled and pooled.total_bytes < best.total_bytes:
        choice = pooled
        lines = [
            f"Choose pooled, which is cheaper: {size(pooled.total_bytes)} both ways against "
            f"{size(best.total_bytes)} for {best.scheme}, and gives the exact pooled fit.",
            f"If each row must send its own message, choose {named}.",
        ]
    else:
        choice, lines = best, [f"Choose {named}."]
        if pooled and (pooled.uplink_bytes or 0) < (best.uplink_bytes or 0):
            lines.append("If only the uplink counts, pooled is cheaper.")
    if "files" not in load_scheme(best.scheme).takes:
        other = _best(
            question, [answer for answer in budgeted if "files" in load_scheme(answer.scheme).takes]
        )
        instead = f" On files, use {other.scheme}, {_terms(question, other)}." if other else ""
        lines.append(f"{best.scheme} needs a known design.{instead}")
    return choice, lines


def size(count: int | None) -> str:
    """Bytes, in powers of 1,000."""
    if count is None:
        return ""
    rounded = float(f"{count:.3g}")
    power = int(math.log10(max(rounded, 1)) // 3)
    return f"{rounded / 1000**power:g} {' kMGTP'[power].strip()}B"


def _best(question: Question, answers: Sequence[Answer]) -> Answer | None:
    def sought(answer: Answer) -> float:
        if question.error is None:
            return answer.errors[question.loss]
        return (answer.rows if question.rows is None else answer.bits) or 0

    least = min(map(sought, answers), default=0)
    tied = [answer for answer in answers if sought(answer) <= TIE * least]
    return min(tied, key=lambda answer: answer.total_bytes, default=None)


def _terms(question: Question, answer: Answer) -> str:
    if question.error is None:
        return f"for a mean {question.loss.replace('_', ' ')} of {answer.errors[question.loss]:.3g}"
    return f"with {answer.rows:,} rows" if question.rows is None else f"with `bits={answer.bits}`"


def _out_of_reach(question: Question) -> list[str]:
    """With the rows that would do if bits were free."""
    target = question.error or 10.0**12  # with none, any fit that settles will do
    free = Question(question.design, question.signal, question.workers, None, 1, target, question.loss)
    (pooled,) = plan(free, ["pooled"])
    lines = ["The target can't be reached." if question.error else "None of these schemes gives a sound fit."]
    if pooled.rows is None:
        return [*lines, "Even with no limit on bits, it takes more rows than a run can have."]
    if question.rows and pooled.rows > question.rows:
        return [*lines, f"More bits won't help: even with no limit on them, it takes {pooled.rows:,} rows."]
    if question.epsilon:
        return [*lines, f"Without `epsilon`, the pooled scheme would do from {pooled.rows:,} rows on."]
    return [*lines, f"The pooled scheme would do, from {pooled.rows:,} rows on."]
