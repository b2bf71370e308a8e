"""Check the laws of tests/invariants on the generated table of each seed in a range.

    python bench/invariants.py START STOP [--law NAME] [--checkpoint FILE]

With --checkpoint, results are appended to FILE and a later run skips those that it holds.
The exit code is 1 if a law is violated.
"""

import argparse
import json
import os
import sys
import warnings
from collections import Counter
from pathlib import Path

# Ahead of this script's directory, where the name `invariants` resolves to the script.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from invariants.experiment import Experiment
from invariants.generator import generate_case
from invariants.laws import LAWS


def find_violation(law, experiment):
    """Return the message of a violation or of any other exception, or None."""
    try:
        LAWS[law](experiment)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="one more than the last seed")
    parser.add_argument("--law", action="append", choices=LAWS, help="default: all")
    parser.add_argument("--checkpoint", type=Path, default=Path(os.devnull))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds, violation_counts = range(arguments.start, arguments.stop), Counter()
    with arguments.checkpoint.open("a+", encoding="utf-8") as checkpoint:
        checkpoint.seek(0)
        results = {(seed, law): message for seed, law, message in map(json.loads, checkpoint)}
        for seed in seeds:
            experiment = Experiment(generate_case(seed))
            for law in arguments.law or LAWS:
                if (seed, law) not in results:
                    results[seed, law] = find_violation(law, experiment)
                    print(json.dumps([seed, law, results[seed, law]]), file=checkpoint, flush=True)
                if message := results[seed, law]:
                    violation_counts[law] += 1
                    print(f"seed {seed}, {law}: {message}\n    {experiment.case}", flush=True)
    print(f"{len(seeds)} tables, {violation_counts.total()} violations {dict(violation_counts)}")
    return bool(violation_counts)


if __name__ == "__main__":
    sys.exit(main())
