"""The coordinator's half of `score`: rounds of messages, with a Newton step after each."""

import math
from dataclasses import replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.newton import minimise
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.channel import WhitenedScores
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.objective import Objective
from bitlogit.schemes.score.parts import Channel, FeatureLaw
from bitlogit.schemes.score.site_law import SiteLaw
from bitlogit.schemes.score.verdict import broken_down, hopeless, judge
from bitlogit.schemes.task import Task

INTERIM_STEPS, FINAL_STEPS = 3, 20
INTERIM_TOLERANCE, FINAL_TOLERANCE = 2.0, 0.25
"""A step is taken unchecked once it is under this many errors of a coordinate, in root mean square.
Between rounds that is the whole error, and at the end the error from quantising alone."""


def estimate(task: Task) -> Fit:
    if task.messages_only or task.options.epsilon is not None:
        from bitlogit.schemes.score.learning.setup import parts

        return fit(task, *parts(task))
    law = DesignLaw(task.design, task.seed) if task.design else SiteLaw(task)
    return fit(task, law, WhitenedScores(task, law))


def fit(task: Task, law: FeatureLaw, channel: Channel) -> Fit:
    objective = Objective(task, law, channel)
    try:
        return hopeless(objective) or _search(objective)
    except np.linalg.LinAlgError:
        return broken_down(objective)


def _search(objective: Objective) -> Fit:
    task, channel = objective.task, objective.channel
    theta: Floats = np.zeros(len(objective.kept))
    scale, asked = math.sqrt(len(theta)), 0
    for spans in channel.schedule:
        channel.ask(objective.full(theta), objective.floored_hessian(theta), spans)
        evaluate = objective.interim(theta)
        theta = minimise(
            evaluate, theta, INTERIM_TOLERANCE * scale, INTERIM_STEPS, objective.metric(theta), radius=1
        ).theta
        asked += sum(map(len, spans.values()))
        task.report(objective.full(theta), asked / sum(task.rows.values()))
        if task.ended:
            break

    sites = None
    while sites != task.sites:  # a site that is lost meanwhile changes the objective
        sites, evaluate = task.sites, objective.final(theta)
        tolerance = FINAL_TOLERANCE * scale * math.sqrt(objective.noise_share)
        solution = minimise(evaluate, theta, tolerance, FINAL_STEPS, objective.metric(theta), radius=1)
        result = judge(objective, solution, theta)
    if result.failure:  # the last steps may have run off, where the interim estimate was held by its prior
        result = replace(result, theta=objective.full(theta))
    task.report(result.theta, 1.0)
    return result
