"""Sites behind a floor, and ways to put jobs and single requests to them."""

from dataclasses import replace

from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.engine.disclosed import Disclosed
from bitlogit.engine.job import Job
from bitlogit.engine.policy import Policy, Terms
from bitlogit.engine.responder import Responder
from bitlogit.engine.run import run_job
from bitlogit.errors import BitlogitError
from bitlogit.protocol.ledger import Ledger
from bitlogit.schemes.options import Options


class Site:
    """A node without its sockets. Its state goes through JSON values, as on disk."""

    def __init__(self, frame, name="a", policy=None, terms=None):
        self.frame, self.name, self.policy, self.terms = frame, name, policy or Policy(), terms or Terms()
        self.stored, self.version, self.jobs = [], "first", 0
        self.restart()

    def restart(self):
        self.disclosed, self.shard = Disclosed(), MemoryShard(self.frame, self.name)
        for entry in self.stored:
            self.disclosed.restore(entry)
        self.begin(self.jobs)

    def begin(self, job):
        self.jobs = job
        self.responder = Responder(
            self.shard, self.policy, self.terms, self.disclosed, self.version, str(job)
        )

    def answer(self, request, site=0, **changes):
        frames = list(self.responder.answer(replace(request, **changes), site))
        self.stored += self.disclosed.take_new()
        return frames

    def row_sets(self):
        return [rows.mask(len(self.frame)) for rows in self.disclosed.row_sets]


class Study:
    """A transport that keeps every request, and every byte that left."""

    ended, sizes = False, None

    def __init__(self, *frames, **settings):
        self.names = list("abcdef"[: len(frames)])
        self.sites = [Site(frame, name, **settings) for frame, name in zip(frames, self.names, strict=True)]
        self.ledger, self.lost, self.requests, self.frames = Ledger(), set(), [], []

    def ask(self, request):
        self.requests.append(request)
        answers = {}
        for site in request.spans.keys() - self.lost:
            try:
                answers[site] = self.sites[site].answer(request, site)
            except BitlogitError as error:
                raise error.at(self.names[site]) from None
        for site, index in request.frame_order():
            if site in answers:
                request.check(frame := answers[site][index])
                self.ledger.count(len(self.requests), request, frame)
                self.frames.append(frame)
                yield frame

    def run(self, job):
        self.ledger = Ledger()
        for site in self.sites:
            site.begin(site.jobs + 1)
        return run_job(job, self)

    def fit(self, formula=None, **settings):
        return self.run(fit_job(formula, **settings))


def fit_job(formula=None, bits=None, epsilon=None, seed=0, **spec):
    options = Options("score" if bits else "pooled", bits, epsilon=epsilon)
    return Job(options, TableSpec("y", formula=formula, **spec), seed)
