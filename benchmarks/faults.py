"""Seeded faults on real processes must change nothing in a result but its bytes on the wire.

A fault strikes when a seeded share of an undisturbed run's bytes has passed the proxy, so it lands inside the
run however fast the machine is.
"""

import json
import random
import signal
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any

from benchmarks.cluster import BITLOGIT, TIMEOUT, Cluster, write_sites
from benchmarks.proxy import Proxy
from bitlogit_cli.flags import as_flags
from bitlogit_coordinator.audit import audit

NODES = ("a", "b", "c")
CASES = {
    "grouped": "--scheme grouped --dim 12 --rows 300000",
    "score": "--scheme score --design gaussian --dim 8 --signal 1 --rows 60000",
    "pooled on files": "--label y",
    "score on files": "--label y --bits 8",
    "pooled": "--scheme pooled --design laplace --dim 8 --signal 1 --rows 60000",
    "standing study": "",
}
STUDY = ("fit --label y", "describe --label y", "fit --label y --columns x0,x1 --bits 8")
FAULTS = ("kill node", "kill coordinator", "freeze node", "freeze coordinator", "cut")
FAULTS_EACH_RUN = 4
LATEST = 0.85  # share of the bytes; the rest may be farewells, after which there is no run to disturb


def strike(fault: str, cluster: Cluster, proxy: Proxy, chance: random.Random) -> None:
    key = chance.choice(NODES) if fault.endswith("node") else fault.split()[-1]
    if fault == "cut":
        proxy.cut()
    elif fault.startswith("kill"):
        cluster.restart(key)
    else:
        cluster.processes[key].send_signal(signal.SIGSTOP)
        Timer(chance.uniform(0.1, 1), cluster.processes[key].send_signal, [signal.SIGCONT]).start()


def run(
    case: str, folder: Path, files: list[Path], plan: list[tuple[float, str]], seed: int
) -> tuple[Any, int]:
    """What must stay the same, and the bytes that passed. `plan` holds (bytes, fault), and is used up."""
    chance = random.Random(seed)

    def watch(total: int) -> None:
        if plan and total >= plan[0][0]:
            strike(plan[0][1], cluster, proxy, chance)
            plan.pop(0)

    with Cluster(folder) as cluster, Proxy(watch=watch) as proxy:
        if case == "standing study":
            folders = study(cluster, proxy, files)
        else:
            folders = [single_run(case, cluster, proxy, files)]
    return [answer(folder) for folder in folders], proxy.uplink_bytes + proxy.downlink_bytes


def single_run(case: str, cluster: Cluster, proxy: Proxy, files: list[Path]) -> Path:
    for key, file in zip(NODES, files, strict=True):
        cluster.node(key, *([file] if "files" in case else []))
    cluster.coordinator("--workers", len(NODES), *CASES[case].split(), *proxy.options)
    for key in ("coordinator", *NODES):
        await_success(cluster, key)
    return cluster.out


def study(cluster: Cluster, proxy: Proxy, files: list[Path]) -> list[Path]:
    """The folder of each job, at the coordinator and at the analyst."""
    policy = cluster.folder / "policy.toml"
    policy.write_text("max_bits = 8\n")
    copies = [cluster.folder / f"job{number}" for number in range(len(STUDY))]
    for job, copy in zip(STUDY, copies, strict=True):
        ask = [*BITLOGIT, *job.split(), "--connect", cluster.out / "analyst.invite", "--out", copy]
        with proxy.standstill:
            cluster.start("analyst", ask)
            if copy == copies[0]:
                cluster.study(dict(zip(NODES, files, strict=True)), *proxy.options, node=["--policy", policy])
        await_success(cluster, "analyst")
    return [*sorted(cluster.out.glob("jobs/*")), *copies]


def await_success(cluster: Cluster, key: str) -> None:
    give_up = time.monotonic() + TIMEOUT
    # One that was only killed has a negative status, and is being replaced.
    while (status := cluster.processes[key].poll()) != 0:
        if (status or 0) > 0 or time.monotonic() > give_up:
            raise RuntimeError("\n".join(cluster.log(each) for each in cluster.processes))
        time.sleep(0.02)


def answer(folder: Path) -> Any:
    """An audited result, but for the bytes on the wire, which repeats add to."""
    if obstacle := audit(folder, wording=as_flags).obstacle:
        raise RuntimeError(obstacle)
    result = json.loads((folder / "result.json").read_text())
    for part in (result, *result["sites"]):
        del part["uplink"]["wire_bytes"], part["downlink"]
    return result


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--case", choices=CASES, help="only this one, in place of each in turn")
    arguments = parser.parse_args()
    calm: dict[str, tuple[Any, int]] = {}
    struck: Counter[str] = Counter()
    same = 0
    with TemporaryDirectory() as scratch:
        files = write_sites(Path(scratch), len(NODES), rows=5000, dim=6)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.runs):
            case, chance = arguments.case or list(CASES)[seed % len(CASES)], random.Random(seed)
            if case not in calm:
                calm[case] = run(case, Path(scratch, case), files, [], seed)
            expected, size = calm[case]
            kinds = [*FAULTS, "kill analyst"] if case == "standing study" else FAULTS
            faults = chance.choices(kinds, k=FAULTS_EACH_RUN)
            plan = list(zip(sorted(chance.uniform(0, LATEST * size) for _ in faults), faults, strict=True))
            found, _ = run(case, Path(scratch, str(seed)), files, plan, seed)
            verdict = "a fault was missed" if plan else "same" if found == expected else "DIFFERENT"
            print(f"seed {seed}, {case}: {', '.join(faults)}: {verdict}", flush=True)
            same += verdict == "same"
            struck.update(faults)
    print(f"{same} of {arguments.runs} runs gave the undisturbed result. Faults: {dict(struck)}")
    return int(same < arguments.runs)


if __name__ == "__main__":
    sys.exit(main())
