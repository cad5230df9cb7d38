import json
import os
import shutil

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as CPU_FEATURES

from bitlogit.arrays import sigmoid
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.errors import BitlogitError
from bitlogit.journal.log import Damaged
from bitlogit.journal.rounding import agree
from bitlogit.schemes.options import Options
from bitlogit_coordinator.audit import audit
from network.support import experiment, forge, last_line, reseal, run_node, serving


def finish(folder, job):
    with serving(folder, job) as (_, future):
        run_node(folder)
        return future.result()


def test_the_journal_alone_gives_the_result(tmp_path):
    result = finish(tmp_path / "run", experiment("score", bits=8, rows=5000))
    shutil.copy(tmp_path / "run/journal", tmp_path)
    assert audit(tmp_path).result == result


def test_any_changed_byte_fails(tmp_path):
    finish(tmp_path, experiment(rows=200))
    for name, step in [("journal", 1), ("result.json", 97), ("ledger.csv", 7)]:
        content = (tmp_path / name).read_bytes()
        for place in range(0, len(content), step):
            (tmp_path / name).write_bytes(
                content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
            )
            with pytest.raises(BitlogitError, match="changed"):
                audit(tmp_path)
        (tmp_path / name).write_bytes(content)
    assert audit(tmp_path).checked == ["ledger.csv", "result.json"]


@pytest.mark.parametrize(
    ("scheme", "cause"), [("grouped", "another coefficients"), ("score", "not the request")]
)
def test_forged_frames_fail_the_recomputation(tmp_path, scheme, cause):
    finish(tmp_path, experiment(scheme, bits=8, rows=5000))

    def reverse(record):
        if record.HasField("frame"):
            record.frame.payload = bytes(octet ^ 1 for octet in record.frame.payload)

    forge(tmp_path, reverse)
    with pytest.raises(BitlogitError, match=cause):
        audit(tmp_path)


def test_a_forged_bit_count_fails_the_recount(tmp_path):
    result = finish(tmp_path, experiment())
    result["uplink"]["message_bits"] -= 1
    reseal(tmp_path, result)
    with pytest.raises(BitlogitError, match="gives messages, bits and bytes as"):
        audit(tmp_path)


def numbers(value):
    """Each container that holds a number, with that number's key."""
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(part, dict | list):
            yield from numbers(part)
        elif type(part) in (int, float):
            yield value, key


@pytest.fixture
def fitted(tmp_path, sites):
    with serving(tmp_path, Job(Options("pooled"), TableSpec("y", columns=("x0",)))) as (_, future):
        run_node(tmp_path, file=sites[0])
        future.result()
    return json.loads((tmp_path / "result.json").read_text())


def test_every_number_of_a_resealed_result_is_checked(tmp_path, fitted):
    places = list(numbers(fitted))
    assert {"p", "ci_low", "odds_ratio_high", "step"} <= {key for _, key in places}
    for holder, key in places:
        honest = holder[key]
        holder[key] = honest + 1 if isinstance(honest, int) else honest + 1e-3 * honest + 1e-6
        reseal(tmp_path, fitted)
        with pytest.raises(Damaged, match=r"result\.json"):
            audit(tmp_path)
        holder[key] = honest
    reseal(tmp_path, fitted)
    assert not audit(tmp_path).obstacle


def test_on_another_platform_a_difference_counts_only_if_no_rounding_explains_it(tmp_path, fitted):
    def move(record):
        if record.platform:
            record.platform = "elsewhere"

    forge(tmp_path, move)
    slope = fitted["coefficients"][1]
    slope["estimate"] += 1e-4 * slope["std_error"]
    reseal(tmp_path, fitted)
    assert not audit(tmp_path).obstacle
    slope["estimate"] += 0.03 * slope["std_error"]
    reseal(tmp_path, fitted)
    assert "rounds otherwise" in audit(tmp_path).obstacle
    slope["p"] = 0.5
    reseal(tmp_path, fitted)
    with pytest.raises(Damaged, match=r"coefficients\[1\]\.p"):
        audit(tmp_path)


def test_another_revision_is_verified_but_not_recomputed(tmp_path, monkeypatch):
    result = finish(tmp_path, experiment())
    monkeypatch.setattr("bitlogit_coordinator.settings.revision", lambda scheme, files: f"{scheme} 99")
    found = audit(tmp_path)
    assert "not grouped 99" in found.obstacle
    assert found.ledger.total().message_bits == result["uplink"]["message_bits"] == 3003


@pytest.mark.skipif(not CPU_FEATURES.get("AVX2"), reason="needs two of OpenBLAS's kernels")
@pytest.mark.slow
def test_a_fit_under_other_kernels_is_audited_and_resumed(tmp_path, bitlogit):
    generator = np.random.default_rng(0)
    for name in ("site", "public"):
        years = generator.integers(1990, 2024, 4000)
        labels = generator.random(4000) < sigmoid(0.05 * (years - 2007) - 0.003 * (years - 2007) ** 2)
        rows = np.column_stack([years, years**2, labels])
        np.savetxt(tmp_path / f"{name}.csv", rows, "%d", ",", header="year,year2,y", comments="")
    fit = ["fit", "site.csv", "--label", "y", "--bits", "32", "--reference", "public.csv", "--out", "out"]
    first, second = (
        {"env": os.environ | {"OPENBLAS_CORETYPE": kernels}}
        for kernels in ("Haswell", "SkylakeX" if CPU_FEATURES.get("AVX512_SKX") else "Sandybridge")
    )
    assert "--max-uplink" in bitlogit(*fit, "--max-uplink", 9000, **first).stderr
    resumed = bitlogit(*fit, **second)
    assert resumed.returncode in (0, 3) and "Resuming" in resumed.stderr, resumed.stderr
    audited = bitlogit("audit", "out", **first)
    assert audited.returncode == 0 and "Recomputed" in audited.stderr, audited.stderr


def test_rounding_is_tolerated_and_no_more():
    values = np.array([1, -2, 0, np.inf], np.float32)
    assert agree(values, values * np.float32(1 + 1e-6))
    assert not agree(values, values * np.float32(1.01))
    assert not agree(10**6, 10**6 + 1)


@pytest.mark.slow
def test_a_changed_reference_is_noticed(bitlogit, sites, tmp_path):
    fit = ("fit", sites[0], "--label", "y", "--bits", 16, "--reference", "site1.csv", "--out", "out")
    assert bitlogit(*fit).returncode == 0
    shutil.copy(sites[1], tmp_path / "kept.csv")
    sites[1].write_text(sites[1].read_text() + "0,0,0,1\n")
    assert "reference content is" in last_line(bitlogit(*fit).stderr)
    command = bitlogit("audit", "out")
    assert command.returncode == 1 and "not the reference file" in last_line(command.stderr)
    command = bitlogit("audit", "out", "--reference", "kept.csv")
    assert command.returncode == 0 and "24,000" in command.stdout
