"""Detect from their values the series that are sums of others, such as a "Total North" row."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, Mask
from rnncast.io.ids import combine_codes, factorize_column

COMPARISON_WINDOW = 96  # trailing steps that are compared
# Upper bound on (series, candidate part) pairs in the search that does not use the ids.
MAX_CANDIDATE_PAIRS = 60_000
ROUNDING_TOLERANCE = 0.05  # upper bound on |subtotal - sum| / the subtotal's mean absolute change
# Lower bound on the fraction of steps that add up; allows for a few gaps and data errors.
MIN_MATCH_FRACTION = 0.9
# For a subtotal that only approximates the sum of its parts:
MAX_RELATIVE_DIFFERENCE = 0.05  # upper bound on |subtotal - sum| / |subtotal|, beyond rounding
MAX_RESIDUAL_RATIO = 0.35  # upper bound on the residual's changes / the series' changes
MIN_PART_CHANGE_RATIO = 1.25  # lower bound on an informative part's changes / the residual's
MIN_STEPS, MIN_SEARCH_STEPS = 12, 24  # for parts defined by the ids; for parts found by search

SubtotalComponents = dict[int, Ints]  # series index -> other series that contain its values
Subtotal = tuple[int, Ints, Ints]  # series index, its parts, and any second breakdown


def find_subtotals(panel: Panel, end: int | None = None) -> SubtotalComponents:
    """Return the subtotals of `panel`. A second breakdown of one duplicates the first.

    Only values before the calendar position `end` are compared; by default, the panel's end.
    """
    series, end = np.arange(len(panel)), int(panel.ends.max()) if end is None else end
    width = min(COMPARISON_WINDOW, end - panel.starts.min())
    values = np.nan_to_num(panel.extract_windows(series, end - width - panel.starts, width))
    # cleared once a series is known to duplicate others
    is_candidate: Mask = np.count_nonzero(values, axis=1) > 0
    codes = [factorize_column(cells)[0] for _, cells in panel.ids.items()]
    siblings = [combine_codes(codes[:n] + codes[n + 1 :], len(panel)) for n in range(len(codes))]
    searches = [_find_sibling_subtotals(values, is_candidate, groups) for groups in siblings]
    searches += [
        _find_arbitrary_subtotals(values, is_candidate),
        _find_sibling_subtotals(values, is_candidate, 0 * series),
    ]
    components = SubtotalComponents()
    # The searches are lazy, so they see earlier updates of `is_candidate`.
    for subtotal, parts, second_parts in chain(*searches):
        components |= {subtotal: np.r_[parts, second_parts]} | dict.fromkeys(
            second_parts.tolist(), parts
        )
        is_candidate[subtotal] = is_candidate[second_parts] = False
    if components:  # if there are subtotals, a duplicate series is a subtotal of one part
        shortest_first = np.argsort(list(map(len, panel.format_labels())), kind="stable")
        originals: dict[bytes, int] = {}
        for index in shortest_first[is_candidate[shortest_first]].tolist():
            original = originals.setdefault(values[index].tobytes(), index)
            if original != index and _count_distinct(values[index]) > 5:
                components[index] = np.array([original])
    return components


def _find_sibling_subtotals(values: Floats, is_candidate: Mask, groups: Ints) -> Iterator[Subtotal]:
    """Yield the series that equal the sum of all other series of their group in `groups`."""
    members = np.flatnonzero(is_candidate)
    member_values, groups = values[members], groups[members]
    sums = np.zeros((groups.max(initial=0) + 1, values.shape[1]))
    np.add.at(sums, groups, member_values)
    sibling_sums, part_counts = sums[groups] - member_values, np.bincount(groups)[groups] - 1
    is_exact = _is_equal_within_rounding(member_values, sibling_sums)
    is_close = _is_close(member_values, sibling_sums, np.sqrt(part_counts + 1)[:, None] / 2)
    is_close = (is_close.mean(axis=1) >= MIN_MATCH_FRACTION) & (part_counts > 1)
    for row in np.flatnonzero(is_exact | is_close):
        if _count_distinct(member_values[row]) <= 3:
            continue
        parts = members[(groups == groups[row]) & (members != members[row])]
        is_sum = is_exact[row] or _is_approximate_sum(member_values[row], values[parts], MIN_STEPS)
        if is_sum and not _is_fixed_fraction(member_values[row], values[parts]).all():
            yield int(members[row]), parts, parts[:0]


def _find_arbitrary_subtotals(values: Floats, is_candidate: Mask) -> Iterator[Subtotal]:
    """Yield subtotals smallest first, so that nested ones resolve to bottom-level parts."""
    scales, is_signed = np.abs(values).sum(axis=1), (values < 0).any()
    for subtotal in np.argsort(scales)[-max(MAX_CANDIDATE_PAIRS // len(values), 1) :].tolist():
        target = values[subtotal]
        if not is_candidate[subtotal] or _count_distinct(target) < 6:
            continue
        is_smaller = (
            scales < scales[subtotal]
            if is_signed
            else np.mean(values <= target, 1) >= MIN_MATCH_FRACTION
        )
        pool = np.setdiff1d(np.flatnonzero(is_candidate & is_smaller), subtotal)
        is_fraction = _is_fixed_fraction(target, values[pool])
        if len(parts := _find_components_nnls(target, values, pool[~is_fraction])):
            second_parts = _find_components_nnls(
                target, values, np.setdiff1d(pool[~is_fraction], parts)
            )
            if not len(second_parts) and _is_equal_within_rounding(
                target, values[pool[is_fraction]].sum(axis=0)
            ):
                second_parts = pool[is_fraction]
            yield subtotal, parts, second_parts


def _find_components_nnls(target: Floats, values: Floats, pool: Ints) -> Ints:
    """Return the subset of `pool` that sums to `target`, by non-negative least squares.

    The result is empty if the subset is large enough to match by chance.
    """
    from scipy.optimize import nnls

    if len(pool) < 2:
        return pool[:0]
    scale = np.abs(target).max()
    weights = nnls(values[pool].T / scale, target / scale, maxiter=100 * len(pool))[0]
    parts = pool[weights > 0.5]
    if not 0 < 2 * len(parts) <= _count_distinct(target):
        return pool[:0]
    min_steps = max(MIN_SEARCH_STEPS, 6 * len(parts))
    is_exact = _is_equal_within_rounding(target, values[parts].sum(axis=0))
    return parts if is_exact or _is_approximate_sum(target, values[parts], min_steps) else pool[:0]


def _is_close(subtotals: Floats, sums: Floats, rounding_error: Floats | float) -> Mask:
    return np.abs(subtotals - sums) <= MAX_RELATIVE_DIFFERENCE * np.abs(subtotals) + rounding_error


def _is_approximate_sum(subtotal: Floats, parts: Floats, min_steps: int) -> bool:
    """Test whether `subtotal` is the sum of `parts` [part, step] up to a small residual.

    A similar level and a common seasonal pattern are insufficient: `subtotal` must also follow the
    changes that are specific to every part.
    """
    sums = parts.sum(axis=0)
    is_nonzero = (subtotal != 0) | (sums != 0)
    resolution = next((10.0**-n for n in range(4) if (parts == parts.round(n)).all()), 0.0)
    rounding_error = resolution * np.sqrt(len(parts) + 1) / 2
    is_close = is_nonzero & _is_close(subtotal, sums, rounding_error)
    if len(parts) < 2 or is_close.sum() < max(min_steps, MIN_MATCH_FRACTION * is_nonzero.sum()):
        return False
    subtotal, sums, parts = subtotal[is_close], sums[is_close], parts[:, is_close]
    # A nearly constant part can fit any offset, so varying parts must hold most of the level.
    residual_change, levels = np.diff(subtotal - sums).std(), np.abs(parts).sum(axis=1)
    is_varying = np.diff(parts).std(axis=1) > MIN_PART_CHANGE_RATIO * residual_change
    if not subtotal.any() or levels[is_varying].sum() <= levels[~is_varying].sum():
        return False
    tolerance = np.minimum(1.2 * rounding_error, 0.01 * np.abs(subtotal))
    if np.mean(np.abs(subtotal - sums) <= tolerance) >= MIN_MATCH_FRACTION:
        return True

    def compute_residual_change(series: Floats) -> Floats:
        """Mean absolute change of `series` after removing its projection on `subtotal`."""
        residuals = series - np.multiply.outer(series @ subtotal / (subtotal @ subtotal), subtotal)
        return np.abs(np.diff(residuals)).mean(axis=-1)

    scale = min(np.abs(np.diff(subtotal)).mean(), np.linalg.norm(compute_residual_change(parts)))
    return bool(compute_residual_change(sums) < MAX_RESIDUAL_RATIO * scale)


def _is_equal_within_rounding(subtotals: Floats, sums: Floats) -> Mask:
    """Compare along the last axis, up to rounding and ignoring steps where both are zero."""
    change = np.abs(np.diff(subtotals, prepend=subtotals[..., :1])).mean(axis=-1, keepdims=True)
    tolerance = np.minimum(ROUNDING_TOLERANCE * change, 0.01 * np.abs(subtotals))
    is_nonzero = (subtotals != 0) | (sums != 0)
    is_equal = is_nonzero & (np.abs(subtotals - sums) <= tolerance)
    return is_equal.sum(axis=-1) >= MIN_MATCH_FRACTION * is_nonzero.sum(axis=-1)


def _is_fixed_fraction(subtotal: Floats, others: Floats) -> Mask:
    """Return which `others` are proportional to `subtotal`, as in a budget split 50/30/20."""
    fractions = others @ subtotal / (subtotal @ subtotal)
    return _is_equal_within_rounding(others, fractions[:, None] * subtotal)


def _count_distinct(values: Floats) -> int:
    return len(np.unique(values))
