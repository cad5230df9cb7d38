"""Fits arrays in a fresh process, and prints the slopes and the call's seconds: arrays.py CALL FOLDER."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.bench import SITES


def main(call: str, folder: str) -> None:
    features, labels = (np.load(Path(folder, f"{name}.npy")) for name in ("features", "labels"))
    if call == "classifier":
        from bitlogit.sklearn import BitlogitClassifier

        start = time.perf_counter()
        slopes = BitlogitClassifier(l2=0).fit(features, labels).coef_[0].tolist()
    else:
        from bitlogit import fit

        sites = list(zip(np.array_split(features, SITES), np.array_split(labels, SITES), strict=True))
        start = time.perf_counter()
        slopes = [coefficient.estimate for coefficient in fit(sites).coefficients.values()][1:]
    print(json.dumps({"seconds": time.perf_counter() - start, "slopes": slopes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
