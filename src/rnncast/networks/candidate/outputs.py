"""The columns of the pretrained network's forecast."""

from rnncast.data.forecast import QUANTILE_GRID

QUANTILE_COLUMNS, DESEASONALISED_MEDIAN_COLUMN, MEAN_COLUMN = (
    slice(len(QUANTILE_GRID)),
    len(QUANTILE_GRID),
    len(QUANTILE_GRID) + 1,
)
LOW_COLUMN, MEDIAN_COLUMN, HIGH_COLUMN = (QUANTILE_GRID.index(each) for each in (0.1, 0.5, 0.9))
