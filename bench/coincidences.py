"""Count false-positive calendar effects on synthetic data that has none.

    python bench/coincidences.py [SEEDS]

One table of 60 series is generated per seed and process.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import rnncast

# Name -> (frequency, length, function of the random generator and the array shape).
PROCESSES = {
    "noise": ("D", 760, lambda rng, shape: rng.normal(100, 8, shape)),
    "5% of days zero": (
        "D",
        760,
        lambda rng, shape: rng.poisson(100, shape) * (rng.random(shape) > 0.05),
    ),
    "20% of weeks doubled": (
        "W",
        156,
        lambda rng, shape: rng.poisson(100, shape) * (1 + (rng.random(shape) < 0.2)),
    ),
}


def main(seed_count=20):
    warnings.simplefilter("ignore")
    for name, (freq, length, generate_values) in PROCESSES.items():
        times, effect_counts = pd.date_range(end="2025-09-30", periods=length, freq=freq), []
        for seed in range(int(seed_count)):
            values = generate_values(np.random.default_rng(seed), (60, length))
            table = pd.DataFrame({"unique_id": np.arange(60).repeat(length)})
            table = table.assign(ds=np.tile(times, 60), y=values.ravel())
            effect_counts.append(len(rnncast.fit(table, 7, model="pretrained", quiet=True).effects))
        table_count = np.count_nonzero(effect_counts)
        print(f"{name:22} {sum(effect_counts)} effects in {table_count} of {seed_count} tables")


if __name__ == "__main__":
    main(*sys.argv[1:])
