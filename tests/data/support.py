"""Small tables, ways to fit them, and statsmodels' answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from bitlogit.data.selection import select
from bitlogit.data.shard import FileShard, MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, survey_sites
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.policy import Policy
from bitlogit.engine.run import run_job
from bitlogit.protocol import Budget, Kind, Request
from bitlogit.schemes.options import Options

OPTIONS = {"pooled": {}, "score": {"bits": 32}}


def patients(rows=600, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 80, rows),
            "ward": random.choice(["east", "north", "west"], rows),
            "dose": random.normal(0, 2, rows).round(2),
            "cost": random.uniform(500, 3000, rows).round(1),
        }
    )
    logits = (frame.age - 50) / 30 + frame.dose / 3 + (frame.ward == "west") - 0.5
    return frame.assign(y=(random.logistic(size=rows) < logits).astype(int))


def shard_of(site, name=""):
    return FileShard(site, name=name) if isinstance(site, str | Path) else MemoryShard(site, name)


def transport_to(sites, min_rows=10):
    named = {f"site-{letter}": site for letter, site in zip("abcdef", sites, strict=False)}
    return LocalTransport({name: shard_of(site, name) for name, site in named.items()}, Policy(1, min_rows))


def fit(*sites, scheme="pooled", l2=0.0, transport=None, label="y", **spec):
    job = Job(Options(scheme, l2=l2, **OPTIONS[scheme]), TableSpec(label, **spec))
    return run_job(job, transport or transport_to(sites))


def open_rows(shard, survey, seed=0):
    return shard.open(Request("", Budget(Kind.SUMS), {}, seed, survey.state), 0)


def surveyed(site, label="y", **spec):
    """One site's survey, and its matrix."""
    shard = shard_of(site, "site")
    survey = survey_sites(select(TableSpec(label, **spec)), Sites(LocalTransport({"site": shard}), 0, [0]))
    return survey, shard.matrix(survey.state, shard.sample(survey.state))


def model_matrix(site, label="y", **spec):
    """A site's survey, with its standardised features and labels side by side, in the file's order."""
    survey, matrix = surveyed(site, label, **spec)
    chunks = [np.column_stack([chunk.matrix.dense(np.float32), chunk.labels]) for chunk in matrix.chunks()]
    return survey, np.concatenate(chunks)


def save(folder, content, name="site.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def with_cell(frame, row, column, value):
    changed = frame.astype({column: object})
    changed.loc[row, column] = value
    return changed


def dummies(frame):
    return pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", drop_first=True, dtype=float)


def statsmodels_fit(*frames):
    pooled = pd.concat(frames).dropna()
    return sm.Logit(pooled.y, dummies(pooled).assign(intercept=1.0)).fit(disp=0)


def by_name(result, field="estimate"):
    return {coefficient["name"]: coefficient[field] for coefficient in result["coefficients"]}


def assert_pooled_fit(result, *frames):
    expected = statsmodels_fit(*frames)
    assert result["converged"], result["reason"]
    assert result["rows"] == expected.nobs
    found = {entry["name"]: entry for entry in result["coefficients"] if entry["estimate"] is not None}
    assert found.keys() == set(expected.params.index)
    for name, entry in found.items():
        error = expected.bse[name]
        if result["scheme"] == "pooled":
            assert abs(entry["estimate"] - expected.params[name]) < 0.01 * error
            assert abs(entry["std_error"] / error - 1) < 0.01
        else:
            assert (
                abs(entry["estimate"] - expected.params[name]) < 5 * entry["quantisation_error"] + 0.1 * error
            )
            assert 0.8 < entry["std_error"] / error < 2
