"""Output paths of a run's table and report, validated before any computation."""

from dataclasses import dataclass
from typing import Any, TypeVar

from rnncast.data.errors import InputError
from rnncast.data.messages import Option
from rnncast.data.split import MAX_FORECAST_VALUES
from rnncast.io.write import check_table_output, write_table
from rnncast.runtime.files import PathLike, check_outputs, check_report_path

WritableResult = TypeVar("WritableResult", bound=Any)  # has `frame` and `report`


@dataclass(frozen=True)
class OutputPaths:
    table_path: PathLike | None
    report_path: PathLike | None

    @staticmethod
    def from_arguments(
        table: PathLike | None, report: PathLike | None, *inputs: object
    ) -> "OutputPaths":
        check_outputs([table, report], *inputs)
        check_report_path(report)
        outputs = OutputPaths(table, report)
        outputs.check_row_count(0)
        return outputs

    def check_row_count(self, row_count: int) -> None:
        """Raise `InputError` if `row_count` exceeds the global limit or the output format's."""
        if row_count > MAX_FORECAST_VALUES:
            raise InputError(
                f"The forecasts would take {row_count:,} rows, past the limit of "
                f"{MAX_FORECAST_VALUES:,}. Lower ",
                Option("horizon"),
                ", or predict a directory of Parquet files into another.",
            )
        if self.table_path is not None:
            check_table_output(self.table_path, row_count)

    def write_result(self, result: WritableResult) -> WritableResult:
        if self.table_path is not None:
            write_table(result.frame, self.table_path, result)
        if self.report_path is not None:
            result.report(self.report_path)
        return result
