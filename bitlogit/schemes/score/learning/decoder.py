"""The coordinator's reading of the answers to one question."""

from typing import NamedTuple

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.protocol.blocks import Messages
from bitlogit.protocol.packing import from_bits
from bitlogit.schemes.score.learning.encoder import Scramble, Tickets, codebooks, draw_lots
from bitlogit.schemes.score.learning.plan import STAGE_BITS, Plan, Question
from bitlogit.schemes.score.learning.response import sum_words


class Answers(NamedTuple):
    """Those that weren't "zero". Any pattern of bits reads as some answer."""

    asked: int  # all the rows that answered
    tickets: Tickets  # (answers,)
    cells: Integers  # (answers,) the named levels, with the first factor as the most significant digit
    rungs: Integers  # (answers,)
    directions: Floats  # (answers, dim) unit vectors; ±1 for a scalar


def read_answers(plan: Plan, question: Question, messages: Messages) -> Answers:
    tickets = messages.numbers
    lots = draw_lots(messages.seed, tickets)[0]
    rows = np.flatnonzero((question.lots.start <= lots) & (lots < question.lots.stop))
    bits = messages.bits[rows, question.bits]
    cells, words = np.divmod(from_bits(bits[:, : question.width]) - plan.favoured, question.first_words[-1])
    sent = np.flatnonzero((cells >= 0) & (cells < np.prod(plan.frame.cells(question.factors))))
    rungs = np.searchsorted(question.first_words, words[sent], "right") - 1
    first = (words[sent] - question.first_words[rungs]) * 2 // question.subject.signs
    later = from_bits(bits[sent, question.width :].reshape(len(sent), question.stages, STAGE_BITS))
    dim, tickets = 1 if question.subject.scalar else len(plan.frame.centres), tickets[rows[sent]]
    directions = np.empty((len(sent), dim))
    for group, axes in codebooks(question, dim, messages.seed, tickets):
        directions[group] = sum_words(np.column_stack([first[group], later[group]]), axes, plan.step)
    return Answers(
        len(rows), tickets, cells[sent], rungs, Scramble(messages.seed, tickets, dim).undo(directions)
    )
