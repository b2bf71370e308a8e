"""A row of `Model.effects`."""

from rnncast.data.frozen_model import FrozenModel


class Effect(FrozenModel):
    """The estimated effect of a covariate or event on a typical series, with a 95% interval."""

    name: str  # of the column or the event
    change: str  # the contrast, such as "10% lower" or "the day before"
    size: float
    low: float
    high: float
    unit: str = "%"  # or "units" (of the target), if the target can be negative

    def format_size(self) -> str:
        """Return `size` as signed text, such as "+21%" or "-1,200"."""
        return f"{self.size:+{self._format_spec}}" + "%" * (self.unit == "%")

    def format_effect(self) -> str:
        """Return text such as "price 10% lower: +21% (17 to 25)" or "rain: -4% (-7 to -1)"."""
        interval = f"{self.low:{self._format_spec}} to {self.high:{self._format_spec}}"
        return f"{self.name} {self.change}".strip() + f": {self.format_size()} ({interval})"

    @property
    def _format_spec(self) -> str:
        if self.unit == "%":
            return ".1f" if abs(self.size) < 3 else ",.0f"
        return ".3g" if abs(self.size) < 100 else ",.0f"
