"""Format 3 widened cold-start intervals by statistics over all steps of the requested horizon."""

import pandas as pd

from rnncast.data.ragged import Floats
from rnncast.serialization.migrations.document import Arrays, Document, rewrite_predictors
from rnncast.transforms.cold_start.wrapper import ColdStartWrapper


class WholeHorizonColdStartWrapper(ColdStartWrapper):
    kind: str = "whole_horizon_cold_start"

    def aggregate_steps(self, values: Floats, statistic: str) -> Floats:
        return pd.DataFrame(values.T).agg(statistic).to_numpy()[:, None]


def migrate_cold_start_intervals(old: Document, arrays: Arrays) -> Document:
    return rewrite_predictors(
        old, "cold_start", lambda wrapper: wrapper | {"kind": "whole_horizon_cold_start"}
    )
