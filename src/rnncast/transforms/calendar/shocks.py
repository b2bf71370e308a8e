"""Isolated days that fell towards their Sunday's level, and that no selected effect explains."""

import numpy as np

from rnncast.data.ragged import Mask
from rnncast.transforms.calendar.day_table import DayTable
from rnncast.transforms.calendar.decomposition import Decomposition
from rnncast.transforms.calendar.features import YEAR_END_LABELS

MIN_DROP = 4  # in noise units, of both the day and its Sunday from the day's baseline
MIN_GAP_FRACTION = 0.6  # of the difference between the baselines of the day and its Sunday
MIN_AGE_DAYS = 270  # more recent shocks stay, since they inform the level and the interval
MAX_NEARBY_SHOCKS = 2  # within 4 days either side; more are a shutdown, which recurs in its week
UNMASKED_LABELS = "1 day before Black Friday", "Black Friday", *YEAR_END_LABELS


def find_shocks(table: DayTable, state: Decomposition) -> Mask:
    """Return [row, series]: the days to mask in the history.

    Most are fixed-date holidays that have occurred once. The network reads the same weekday a year
    ago, and would repeat them a day or two off their date. It repeats Monday holidays and
    Thanksgiving correctly, and at the year's end adjacent days are low too, so those stay.
    """
    indicators = table.indicators
    if not indicators.is_daily or table.row_count <= MIN_AGE_DAYS:
        return np.zeros(state.values.shape, bool)
    rows, min_drops = np.arange(table.row_count), MIN_DROP * state.noise
    gaps = state.baseline - state.baseline[(rows - (table.weekdays + 1) % 7).clip(0)]
    is_shock = (gaps > min_drops) & ~state.is_sparse
    is_shock &= -state.residuals > np.maximum(MIN_GAP_FRACTION * gaps, min_drops)
    padded = np.pad(is_shock, [(4, 4), (0, 0)]).astype(np.int8)
    is_shock &= sum(padded[shift:][: len(rows)] for shift in range(9)) <= MAX_NEARBY_SHOCKS
    is_shock[table.weekdays == 0] = False
    for label in indicators.indices.keys() & UNMASKED_LABELS:
        is_shock[indicators.get_rows(indicators.indices[label])] = False
    return is_shock & (rows[:, None] < table.last_rows - MIN_AGE_DAYS)
