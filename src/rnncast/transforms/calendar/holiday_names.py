"""The holidays package often renames a day, so a saved model identifies holidays by date."""

from collections.abc import Mapping, Sequence

import numpy as np

from rnncast.data.panel import Event
from rnncast.data.ragged import Ints


def restore_holiday_names(
    events: Sequence[Event], saved_days: Mapping[str, Sequence[int]]
) -> tuple[tuple[Event, ...], list[str]]:
    """Return `events` under their saved names, and the saved names that match none of them."""
    public = [event for event in events if event.kind not in ("user", "non-working")]
    listed_days, names, unmatched = np.concatenate([[], *(e.days for e in public)]), {}, []
    for name in sorted(saved_days.keys() - {event.name for event in public}) if public else ():
        days = np.array(saved_days[name], int)
        due_days = days[(days >= listed_days.min()) & (days <= listed_days.max())]
        if len(days) and not len(due_days):  # such as a coronation before this table begins
            continue
        scores = {
            e.name: _compute_jaccard(due_days, e.days) for e in public if e.name not in saved_days
        }
        best = max(scores, key=scores.__getitem__, default="")
        if scores.get(best, 0) > 0.5:
            names[best] = name
            names.setdefault(f"{best} (observed)", f"{name} (observed)")
        else:
            unmatched.append(name)
    renamed = (
        e if e.kind == "user" else e._replace(name=names.get(e.name, e.name)) for e in events
    )
    return tuple(renamed), unmatched


def _compute_jaccard(saved_days: Ints, days: Ints) -> float:
    """Return the Jaccard index of two sets of days, within the span of `saved_days`."""
    if not len(saved_days):
        return 0
    days = days[(days >= saved_days[0]) & (days <= saved_days[-1])]
    return len(np.intersect1d(saved_days, days)) / len(np.union1d(saved_days, days))
