"""Each feature's time on the small and the large input, from the command line and from Python."""

import shutil
import sys
from collections.abc import Callable, Iterator

from benchmarks.speed.bench import SITES, SMALL, Bench, Size
from benchmarks.speed.processes import measure
from benchmarks.speed.races import FITS
from benchmarks.speed.report import Timing
from benchmarks.speed.targets import SCHEMES

Times = Iterator[tuple[str, float]]
FORMATS = ("CSV", "Parquet")
SCORE_OPTIONS = ("--average", "--rows-per-message 16", "--quantiser eden")

TIMED_CALL = """
import time
import numpy as np
import bitlogit
{setup}
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
ARRAYS = """
generator = np.random.default_rng({seed})
X = generator.standard_normal(({rows}, {dim}))
y = generator.logistic(size=len(X)) < X.sum(axis=1) / np.sqrt({dim})
sites = list(zip(np.array_split(X, {sites}), np.array_split(y, {sites})))
"""


def on_both_sizes(interface: str, times: Callable[[Bench, Size], Times], bench: Bench) -> Iterator[Timing]:
    small = dict(times(bench, SMALL))
    for feature, seconds in times(bench, bench.large):
        yield Timing(interface, feature, small[feature], seconds)


def commands(bench: Bench) -> Iterator[Timing]:
    yield from on_both_sizes("Command line", _experiments, bench)
    yield from on_both_sizes("Command line", _files, bench)
    yield from on_both_sizes("Command line", _studies, bench)


def api(bench: Bench) -> Iterator[Timing]:
    return on_both_sizes("Python", _calls, bench)


def _experiments(bench: Bench, size: Size) -> Times:
    for scheme, options in SCHEMES.items():
        yield f"`run`, `{scheme}`", bench.run("run", *options, *size.options).seconds
    for words in SCORE_OPTIONS:
        yield f"`run {words}`", bench.run("run", *SCHEMES["score"], *words.split(), *size.options).seconds
    apart = bench.run("coordinator", "--workers", SITES, *SCHEMES["score"], *size.options, nodes=[[]] * SITES)
    yield f"`coordinator` and {SITES} of `node`, `score`", apart.seconds
    for command in ("audit", "report"):
        yield f"`{command}` of that run", bench.command(command, bench.out).seconds


def _files(bench: Bench, size: Size) -> Times:
    for kind in FORMATS:
        files = bench.files(size, kind.lower())
        for name, options in FITS.items():
            yield f"`fit`, {kind}, {name}", bench.run("fit", *files, "--label", "y", *options).seconds
        yield f"`predict`, one {kind} file", bench.command("predict", bench.out, files[0]).seconds
    files = bench.files(size, "parquet", levels=(5, 5))
    for name, options in FITS.items():
        usage = bench.run("fit", *files, "--label", "y", *options)
        yield f"`fit`, Parquet with two text columns, {name}", usage.seconds
    public = ["--bits", 8, "--reference", bench.files(SMALL._replace(dim=size.dim), "parquet", sites=1)[0]]
    usage = bench.run("fit", *bench.files(size, "parquet"), "--label", "y", *public)
    yield "`fit --reference`, Parquet, `--bits 8`", usage.seconds


def _studies(bench: Bench, size: Size) -> Times:
    for words in ("bounds", "bounds --information", "plan --bits 8"):
        yield f"`{words}`", bench.command(*words.split(), *size.options).seconds
    shutil.rmtree(bench.out, ignore_errors=True)
    sweep = bench.command("sweep", *size.options, "--bits", 4, 8, "--repeats", 2, "--out", bench.out)
    yield "`sweep` of 4 runs", sweep.seconds
    yield "`report` of that sweep", bench.command("report", bench.out).seconds


def _calls(bench: Bench, size: Size) -> Times:
    def timed(call: str, setup: str = "") -> float:
        program = TIMED_CALL.format(setup=setup, call=call)
        return float(measure([sys.executable, "-c", program], cwd=bench.folder).output)

    for scheme in SCHEMES:
        design = "gaussian" if scheme == "score" else "class-conditional"
        call = f"bitlogit.simulate({design!r}, scheme={scheme!r}, rows={size.rows}, dim={size.dim})"
        yield f"`simulate`, `{scheme}`", timed(call)
    for kind in FORMATS:
        paths = list(map(str, bench.files(size, kind.lower())))
        for bits in (None, 8):
            call = f"bitlogit.fit({paths}, 'y', bits={bits}).save('model-{size.rows}-{kind}-{bits}.json')"
            yield f"`fit`, {kind}, `bits={bits}`", timed(call)
        call = f"bitlogit.load('model-{size.rows}-{kind}-8.json').predict_proba({paths[0]!r})"
        yield f"`load` and `predict_proba`, one {kind} file", timed(call)
    arrays = ARRAYS.format(seed=bench.seed, rows=size.rows, dim=size.dim, sites=SITES)
    for bits in (None, 8):
        yield f"`fit`, arrays, `bits={bits}`", timed(f"bitlogit.fit(sites, bits={bits})", arrays)
    setup = f"{arrays}from bitlogit.sklearn import BitlogitClassifier"
    yield "`BitlogitClassifier().fit`", timed("BitlogitClassifier().fit(X, y)", setup)
