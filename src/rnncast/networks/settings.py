"""Network settings: preprocessing, architecture and training. Field names are recipe keys."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rnncast.data.frozen_model import FrozenModel

NonNegativeFloat = Annotated[float, Field(ge=0)]
WindowRule = Annotated[int, Field(ge=1, le=20_000)] | Literal["horizon", "season", "larger"]


class Preparation(FrozenModel):
    """Preprocessing of a series into network inputs. Defaults follow the global RNN paper."""

    impute: Literal["median", "zero", "mask"] = "median"
    stabilise: Literal["log", "scaled-log", "scaled", "minmax"] = "log"
    shift: NonNegativeFloat | Literal["auto"] = "auto"  # log(y + shift); auto: 1 if any y is 0
    deseasonalise: Literal["stl", "causal", "none"] = "stl"
    level: Literal["trend", "causal", "last", "none"] = "trend"
    local_scale: bool = False  # divide by recent volatility, and add series features as inputs
    moving_window: bool = True  # otherwise one value per step, and one level per sequence
    window: WindowRule = "larger"  # a length, or 1.25 times the horizon, the season or the larger
    stride: int = Field(1, ge=1, le=1000)
    calendar: bool = False

    @model_validator(mode="after")
    def _check_trend_has_stl(self) -> Self:
        if self.level == "trend" and self.deseasonalise != "stl":
            raise ValueError('level = "trend" needs deseasonalise = "stl"')
        return self


class Network(FrozenModel):
    """The architecture of a network."""

    architecture: Literal["stacked", "s2s", "s2sd", "ancfis"] = "stacked"
    cell: str = "lstm"
    size: int = Field(32, ge=1, le=2048)
    parameters: int = Field(0, ge=0, le=10**7)  # if set, `size` is chosen to match this count
    layers: int = Field(1, ge=1, le=8)
    head: Literal["dense", "affine", "modulus", "centroid", "residual"] = "dense"
    head_size: int = Field(96, ge=1, le=4096)
    membership: Literal["none", "sinusoid", "g1", "g2", "g3", "g4", "interval"] = "none"
    sets: int = Field(3, ge=1, le=64)
    activation: str = "split-tanh"
    periods: int = Field(0, ge=0, le=16)  # k
    period: int = Field(0, ge=0, le=20_000)  # 0: the data's season
    period_window: int = Field(1, ge=1, le=99)  # Δw

    @model_validator(mode="after")
    def _check_compatibility(self) -> Self:
        if self.period_window % 2 == 0:
            raise ValueError("period_window must be odd")
        if self.head in ("modulus", "centroid") and self.cell != "complex-lstm":
            raise ValueError(f'head = "{self.head}" needs cell = "complex-lstm"')
        return self


class Training(FrozenModel):
    """The optimisation settings of a network."""

    optimiser: Literal["cocob", "adam", "adagrad", "clipped-adam", "muon"] = "cocob"
    learning_rate: NonNegativeFloat = 0.003
    anneal: bool = False  # linear warm-up, then linear decay to zero
    loss: Literal["l1", "mse"] = "l1"
    steps: int = Field(400, ge=0, le=10**7)  # 0: until the training loss converges
    batch: int = Field(16, ge=1, le=8192)  # sequences per step
    chunk: int = Field(96, ge=1, le=100_000)  # maximum recurrent steps per sequence
    # Training origins of a network with one forecast per sequence: a series' last one, or any.
    origins: Literal["last", "any"] = "last"
    full_memory: bool = False  # prepend k warm-up periods to a chunk, to fill the periodic memory
    l2: NonNegativeFloat = 1e-4
    weight_decay: NonNegativeFloat = 0  # decoupled, as in AdamW
    noise: NonNegativeFloat = 4e-4
    stretch: NonNegativeFloat = 0  # sigma of a log-normal factor that scales every sequence
    initial_spread: NonNegativeFloat = 4e-4  # standard deviation of initial weights; 0: Glorot
    dropout: float = Field(0, ge=0, lt=1)
    patience: int = Field(0, ge=0)  # if positive, stop after this many checks without improvement
    refit: bool = False  # after early stopping, continue with the validation range included
    average: bool = False  # use a polynomial-decay average of the weights


def resolve_window_length(rule: WindowRule, horizon: int, season: int, median_length: int) -> int:
    """Return the input window length for `rule`; a named rule is capped for short series."""
    if isinstance(rule, int):
        return rule
    span = {"horizon": horizon, "season": season, "larger": max(horizon, season)}[rule]
    return max(min(max(round(1.25 * span), 4), median_length * 2 // 3), 1)
