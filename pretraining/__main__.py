"""Pretrain the seasonal RNN on generated series. Run it again to resume after an interruption.

It writes OUTPUT_DIRECTORY/weights.safetensors. The arguments determine every training example.
"""

import argparse
import os
from pathlib import Path

REPORT_INTERVAL = 200  # steps between checkpoints


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m pretraining", description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=16, help="of 16,384 tokens a step: 1, 2, 4...")
    parser.add_argument("--reuse", type=float, default=2, help="steps that use each row")
    parser.add_argument("--learning-rate", type=float, default=0.004)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--init", type=Path, help="weights to continue from")
    start.add_argument("--dimensions", type=int, nargs=5, default=[], help="see Dimensions")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the generator's processes fill the cores themselves
    # Those processes import this module again, and need none of these.
    import numpy as np
    import safetensors.numpy

    from pretraining import optimization
    from pretraining.checkpoints import load_checkpoint, save_checkpoint
    from pretraining.stream import stream_rows
    from rnncast.networks.seasonal_rnn.layers import Dimensions, initialize_parameters

    if arguments.init:
        stored = safetensors.numpy.load_file(arguments.init)
        parameters = {name: array.astype(np.float32) for name, array in stored.items()}
    else:
        parameters = initialize_parameters(Dimensions(*arguments.dimensions), arguments.seed)
    state = optimization.TrainingState(parameters, optimization.build_optimizer().init(parameters))
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    state, first_step = load_checkpoint(arguments.output_directory, state)

    stream, metrics = stream_rows(arguments.seed, first_step, arguments.rows, arguments.reuse), []
    for step, rows in zip(range(first_step, arguments.steps), stream):
        rate = optimization.get_learning_rate(step, arguments.steps, arguments.learning_rate)
        state, metric = optimization.train_step(state, optimization.join_rows(rows), step, rate)
        metrics.append(metric)
        if (step + 1) % REPORT_INTERVAL == 0 or step + 1 == arguments.steps:
            save_checkpoint(arguments.output_directory, state, step + 1)
            score, norm = np.mean(metrics, axis=0)
            print(f"step {step + 1}: log score {score:.4f}, gradient norm {norm:.3f}", flush=True)
            metrics = []


if __name__ == "__main__":
    main()
