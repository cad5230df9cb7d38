"""Each feature's time on the small and the large input, from the command line and from Python."""

import shutil
import sys
from collections.abc import Callable, Iterator

from benchmarks.speed.bench import BITLOGIT, SITES, SMALL, Bench, Size
from benchmarks.speed.processes import measure, standing
from benchmarks.speed.races import FITS
from benchmarks.speed.report import Timing
from benchmarks.speed.targets import SCHEMES

Times = Iterator[tuple[str, float]]
FORMATS = ("CSV", "Parquet")
FORMULA = "y ~ x1 * x2 + ns(x3, df=4) + site"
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
    small, large = dict(times(bench, SMALL)), dict(times(bench, bench.large))
    for feature, seconds in small.items():
        yield Timing(interface, feature, seconds, large.get(feature))


def commands(bench: Bench) -> Iterator[Timing]:
    for times in (_experiments, _files, _models, _messages_only, _standing_study, _planning):
        yield from on_both_sizes("Command line", times, bench)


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
    seconds = bench.until_it_ends("fit", *bench.files(size, "parquet"), "--label", "y", *public)
    yield "`fit --reference`, Parquet, `--bits 8`", seconds


def _models(bench: Bench, size: Size) -> Times:
    files = bench.files(size, "parquet")
    for option in ("--robust", "--firth"):
        yield f"`fit {option}`, Parquet", bench.run("fit", *files, "--label", "y", option).seconds
    small = bench.folder / "small.json"
    bench.run("fit", *files, "--formula", "y ~ x1 + x2")
    shutil.copy(bench.out / "result.json", small)
    yield f"`fit --formula '{FORMULA}'`, Parquet", bench.run("fit", *files, "--formula", FORMULA).seconds
    yield "`compare`", bench.command("compare", small, bench.out).seconds
    yield "`validate`, Parquet", bench.run("validate", small, *files).seconds
    yield "`describe`, Parquet", bench.run("describe", *files, "--label", "y").seconds


def _messages_only(bench: Bench, size: Size) -> Times:
    files, schema = bench.files(size, "parquet"), bench.folder / "schema.toml"
    drafted = bench.command("schema", files[0], "--label", "y")
    schema.write_text(drafted.output)
    yield "`schema`, one Parquet file", drafted.seconds
    for words in ("--bits 32", "--bits 32 --epsilon 16"):
        yield (
            f"`fit --schema {words}`, Parquet",
            bench.until_it_ends("fit", *files, "--schema", schema, *words.split()),
        )
    yield "`run --unknown-law`", bench.until_it_ends("run", *SCHEMES["score"], "--unknown-law", *size.options)
    if size == SMALL:  # a million devices have a benchmark of their own
        shutil.rmtree(bench.out, ignore_errors=True)
        fleet = [
            "coordinator",
            "--schema",
            schema,
            "--bits",
            64,
            "--devices",
            size.rows // SITES,
            "--out",
            bench.out,
        ]
        devices = ["devices", files[0], "--invite", bench.out / "invite"]
        yield (
            "`coordinator --devices` and `devices`, one file",
            measure([*BITLOGIT, *fleet], [*BITLOGIT, *devices], cwd=bench.folder).seconds,
        )


def _standing_study(bench: Bench, size: Size) -> Times:
    files, study = bench.files(size, "csv"), bench.folder / "study"
    shutil.rmtree(study, ignore_errors=True)
    serve = [*BITLOGIT, "serve", "--sites", ",".join(file.stem for file in files), "--out", study]
    nodes = [
        [*BITLOGIT, "node", file, "--invite", study / "invites" / file.stem, "--state", study / "state"]
        for file in files
    ]
    ask = ["--connect", study / "analyst.invite", "--label", "y"]
    with standing(serve, *nodes, cwd=bench.folder):
        yield "`serve`, its nodes and a first `fit --connect`, CSV", bench.run("fit", *ask).seconds
        yield "A second `fit --connect`", bench.run("fit", *ask, "--ignore", "x1").seconds


def _planning(bench: Bench, size: Size) -> Times:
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
    model = f"bitlogit.load('model-{size.rows}-Parquet-None.json')"
    yield "`validate`, Parquet", timed(f"bitlogit.validate({model}, {paths})")
    yield "`describe`, Parquet", timed(f"bitlogit.describe({paths}, 'y')")
    yield "`schema`, one Parquet file", timed(f"bitlogit.schema({paths[:1]}, 'y')")
    arrays = ARRAYS.format(seed=bench.seed, rows=size.rows, dim=size.dim, sites=SITES)
    for bits in (None, 8):
        yield f"`fit`, arrays, `bits={bits}`", timed(f"bitlogit.fit(sites, bits={bits})", arrays)
    setup = f"{arrays}from bitlogit.sklearn import BitlogitClassifier"
    yield "`BitlogitClassifier().fit`", timed("BitlogitClassifier().fit(X, y)", setup)
