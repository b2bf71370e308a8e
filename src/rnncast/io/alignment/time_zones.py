"""Time zone localization, and detection of times that require the `timezone` option."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.io.alignment.rows import TypedRows
from rnncast.io.read_config import ReadConfig

# One zone per common daylight saving time (DST) rule, to suggest in messages.
CANDIDATE_TIME_ZONES = [f"Europe/{city}" for city in ("Berlin", "London", "Athens")]
CANDIDATE_TIME_ZONES += [
    f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")
]
CANDIDATE_TIME_ZONES += [
    "America/Halifax",
    "America/Santiago",
    "America/Sao_Paulo",
    "Asia/Jerusalem",
]
CANDIDATE_TIME_ZONES += ["Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"]


def localize_rows(rows: TypedRows, config: ReadConfig) -> TypedRows:
    """Return `rows` in `config.timezone`; raise if it is unset but the times require it."""
    times, zone = rows.times, config.timezone
    if not isinstance(times, pd.DatetimeIndex):
        return rows
    if not zone:
        was_resampled = config.schema.is_resolved and config.duplicates
        may_shift = not was_resampled and len(times) < 50_000 and len(set(times.time)) == 2
        if may_shift and (
            zone := next(
                (
                    candidate
                    for candidate in CANDIDATE_TIME_ZONES
                    if _are_local_midnights(times, candidate)
                ),
                None,
            )
        ):
            raise InputError(
                f"Times such as {rows.format_time(0)} are local midnights, stored in another zone "
                "across a change of clock. Name the local zone, such as ",
                Option("timezone", zone),
                ".",
            )
        return rows
    if times.tz or _are_local_midnights(times, zone):
        return replace(rows, times=pd.to_datetime(times, utc=True).tz_convert(zone))
    summer, winter = (
        times.tz_localize(zone, np.full(len(times), is_dst), "shift_forward")
        for is_dst in (True, False)
    )
    # When DST ends, the second row of the repeated hour is the later, unless times descend.
    keep = "first" if rows.time_codes[0] <= rows.time_codes[-1] else "last"
    is_repeated = pd.Index(rows.series * len(times) + rows.time_codes).duplicated(keep)
    is_nonexistent = (summer.tz_localize(None) != times)[rows.time_codes] & ~rows.has_target(config)
    codes = (rows.time_codes + np.where(is_repeated, len(times), 0))[~is_nonexistent]
    used_codes, codes = np.unique(codes, return_inverse=True)
    return rows.take(~is_nonexistent).with_times(summer.append(winter)[used_codes], codes)


def _are_local_midnights(times: pd.DatetimeIndex, zone: str) -> bool:
    return pd.to_datetime(times, utc=True).tz_convert(zone).tz_localize(None).is_normalized


def find_ambiguous_time_zone(times: pd.Index) -> str | None:
    """Return a zone in which all `times` are ambiguous (repeated when DST ends), or None."""
    for zone in (
        CANDIDATE_TIME_ZONES if isinstance(times, pd.DatetimeIndex) and times.tz is None else ()
    ):
        if times[:1000].tz_localize(zone, "NaT", "shift_forward").isna().all():
            return zone
    return None
