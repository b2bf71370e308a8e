"""Lazy imports: most of a small forecast's run time is import time."""

SLOW_IMPORTS = {"clevercsv", "holidays", "jinja2", "optax", "plotly", "rich", "scipy"}
FORECAST_SCRIPT = """
import sys, rnncast
small = {"members": 1, "network": {"size": 2}, "training": {"steps": 2}}
recipe = rnncast.named_recipe("s2s-gru-adam", **small)
rnncast.forecast("shops.csv", 2, model=recipe, level=None)
rnncast.forecast("shops.csv", 2, preset="fast", output="out.csv")
print(*sys.modules)
"""


def test_warm_run_skips_unused_slow_imports(python, shops, tmp_path):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    python(FORECAST_SCRIPT)
    imported_modules = set(python(FORECAST_SCRIPT).stdout.split())
    assert "jax" in imported_modules
    assert not imported_modules & SLOW_IMPORTS
