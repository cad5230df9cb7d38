"""How long a further model takes in a standing study, beside `bitlogit fit` from launch on the same files."""

import statistics
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import bitlogit
from benchmarks.cluster import BITLOGIT, Cluster
from bitlogit.data.site_names import name_files

FORMULAS = (
    "late ~ dep_delay + hour + distance",
    "late ~ dep_delay + hour + distance + carrier + weekday",
    "late ~ dep_delay + ns(hour, df=3) + visib + carrier + site",
    "late ~ dep_delay * weekday + temp + humid",
)
"""Each brings columns that the earlier ones lack, so that no answer is one that a node has made before."""


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure(files: list[Path], folder: Path) -> dict[str, tuple[float, float]]:
    """For each model after the first, its time in the study and from launch."""
    models: dict[str, tuple[dict[str, str], list[str]]] = {
        formula: ({"formula": formula}, ["--formula", formula]) for formula in FORMULAS
    }
    models["every column"] = {"label": "late"}, ["--label", "late"]
    with Cluster(folder) as cluster:
        cluster.study(name_files(files))
        fit = partial(bitlogit.connect(cluster.out / "analyst.invite", deadline=60).fit)
        asked = {name: seconds(partial(fit, **keywords)) for name, (keywords, _) in models.items()}
    launch = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return {
        name: (asked[name], seconds(partial(launch, [*BITLOGIT, "fit", *files, *flags])))
        for name, (_, flags) in list(models.items())[1:]
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the flights table of each airport")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        files = [file.absolute() for file in arguments.files]
        runs = [measure(files, Path(scratch, str(repeat))) for repeat in range(arguments.repeats)]
    for name in runs[0]:
        asked, launched = (statistics.median(run[name][side] for run in runs) for side in (0, 1))
        print(
            f"{name}: {asked:.2f} s in the study, {launched:.2f} s from launch, ratio {asked / launched:.2f}"
        )


if __name__ == "__main__":
    main()
