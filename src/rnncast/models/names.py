"""Resolution of model names and TOML recipe files to `Recipe` objects."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from rnncast.data.errors import InputError
from rnncast.models.recipe import Recipe
from rnncast.models.registry import METHODS
from rnncast.networks.settings import Network, Preparation, Training
from rnncast.runtime.files import PathLike

ModelSpec = Recipe | PathLike

PAPER_NAME_PATTERN = re.compile(
    r"(nstl-)?(stacked|s2s|s2sd-mw|s2sd-nmw)-(lstm|gru|elman)-(cocob|adam|adagrad)"
)
LEARNING_RATES = {"cocob": 0.0, "adam": 0.003, "adagrad": 0.9}
# With the paper's small initial weights the loss can plateau for hundreds of steps, which the
# stopping rule would take for convergence. Its single target window per series overfits one time
# range.
TRAINING_UNTIL_CONVERGENCE = Training(steps=0, average=True, initial_spread=0, origins="any")

LAGGED_LSTM_RECIPE = Recipe(
    members=2,
    # The paper does not subtract a level, but its fuzzy sets and gates cannot extrapolate a trend.
    preparation=Preparation(stabilise="minmax", deseasonalise="none", level="causal", window=6),
    network=Network(cell="plain-lstm", size=64, head="affine"),
    training=Training(
        optimiser="adam",
        loss="mse",
        learning_rate=0.01,
        steps=2000,
        batch=8,
        chunk=48,
        l2=0,
        noise=0,
        initial_spread=0,
        dropout=0.05,
        patience=12,
        refit=True,
        average=True,
        full_memory=True,
    ),
)
NAMED_RECIPES = {
    "lstm": LAGGED_LSTM_RECIPE,
    "periodic-lstm": LAGGED_LSTM_RECIPE.replace_fields(network={"periods": 1}),
    "fuzzy-lstm": LAGGED_LSTM_RECIPE.replace_fields(network={"membership": "interval"}),
    "cflstm": LAGGED_LSTM_RECIPE.replace_fields(
        network={"cell": "complex-lstm", "size": 32, "membership": "g2", "periods": 1}
    ),
    "ancfis": LAGGED_LSTM_RECIPE.replace_fields(
        preparation={"window": "larger"},
        network={"architecture": "ancfis"},
        training={"steps": 300, "batch": 32, "dropout": 0, "patience": 3, "average": False},
    ),
} | {method: Recipe(method=method) for method in METHODS if method != "network"}
# Ordinary least squares is ill-conditioned where a series has barely more observations than lags.
NAMED_RECIPES |= {
    name: NAMED_RECIPES[name].replace_fields(regression={"ridge": "auto"})
    for name in ("pooled", "unpooled")
}


def named_recipe(model: ModelSpec = "auto", **changes: Any) -> Recipe:
    """Return the recipe of a model name or TOML file, with `changes` applied.

    Args:
        model: A model's name, a recipe file or a `Recipe`.
        changes: Settings to override. A dict overrides individual settings of a section.

    Example:
        >>> rnncast.named_recipe("stacked-gru-adam", network={"layers": 2}).network.cell
        'gru'
    """
    return _resolve_recipe(model).replace_fields(**changes)


def _resolve_recipe(model: ModelSpec) -> Recipe:
    if isinstance(model, Recipe):
        return model
    name = os.fspath(model) if isinstance(model, os.PathLike) else str(model)
    if name.lower() in NAMED_RECIPES:
        return NAMED_RECIPES[name.lower()].replace_fields(name=name.lower())
    if match := PAPER_NAME_PATTERN.fullmatch(name.lower()):
        return _build_paper_recipe(name.lower(), *match.groups())
    if name.lower().endswith(".toml"):
        if not (settings := read_toml(name)):
            raise InputError(f"The recipe file {name} is empty.")
        base = str(settings.pop("base", ""))
        if base.lower().endswith(".toml"):
            raise InputError(f"In {name}, base must be a model name, not another file.")
        return (_resolve_recipe(base) if base else Recipe()).replace_fields(
            **{"name": Path(name).stem} | settings
        )
    raise InputError(
        f"There is no model {name!r}. Give one of {', '.join(NAMED_RECIPES)}; a name of the form "
        "[nstl-]{stacked,s2s,s2sd-mw,s2sd-nmw}-{lstm,gru,elman}-{cocob,adam,adagrad}; "
        "or a recipe file ending in .toml."
    )


def _build_paper_recipe(
    name: str, nstl: str | None, architecture: str, cell: str, optimiser: str
) -> Recipe:
    """Return a recipe of the global RNN paper from the groups of `PAPER_NAME_PATTERN`."""
    preparation: dict[str, Any] = {"moving_window": architecture in ("stacked", "s2sd-mw")}
    # A short window suffices for deseasonalised input; otherwise the paper prefers a long one.
    preparation["window"] = "larger" if nstl else "season"
    if nstl:
        preparation |= {"stabilise": "scaled-log", "deseasonalise": "none", "level": "none"}
    # An Elman cell has no gates to damp large updates.
    learning_rate = 0.1 if (cell, optimiser) == ("elman", "adagrad") else LEARNING_RATES[optimiser]
    return Recipe(name=name).replace_fields(
        preparation=preparation,
        network={"architecture": architecture.split("-")[0], "cell": cell},
        training=TRAINING_UNTIL_CONVERGENCE.replace_fields(
            optimiser=optimiser, learning_rate=learning_rate
        ),
    )


def read_toml(path: PathLike) -> dict[str, Any]:
    """Return the parsed TOML file at `path`. Raise `InputError` if it is unreadable or invalid."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
