"""Plot one model's loss curves and its last forecasts, from the output of a completed study.

python bench/plot_study.py STUDY.toml DATA_FOLDER OUT_FOLDER MODEL IMAGE.png DATA_SET...
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import rnncast
from rnncast.networks.training.loop import CHECK_INTERVAL

PLOTTED_STEP_COUNT = 170

if __name__ == "__main__":
    study_path, data_directory, output_directory, model, image_path, *names = sys.argv[1:]
    fits = rnncast.run_study(study_path, output_directory, data=data_directory).fits
    figure, axes = plt.subplots(
        len(names),
        2,
        figsize=(10, 2.2 * len(names)),
        width_ratios=[1, 3],
        squeeze=False,
        layout="constrained",
    )
    for name, (loss_axes, forecast_axes) in zip(names, axes):
        seed_fits = [fit for fit in fits if (fit["data"], fit["model"]) == (name, model)]
        for fit in seed_fits:
            steps = CHECK_INTERVAL * np.arange(1, len(fit["curve"]) + 1)
            loss_axes.semilogy(steps, fit["curve"], color="tab:blue", linewidth=0.5)
        loss_axes.set(title=f"{name}: training MSE by step")
        for label, colour in ("actual", "black"), ("forecast", "tab:blue"):
            forecast_axes.plot(
                seed_fits[0]["example"][label][-PLOTTED_STEP_COUNT:],
                color=colour,
                linewidth=1,
                label=label,
            )
        forecast_axes.set(title=f"{name}: the last one-step forecasts")
    axes[0, 1].legend()
    figure.savefig(image_path, dpi=80)
