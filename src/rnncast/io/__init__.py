"""Table input and output. `dataset` runs `readers`, `parsing` and `alignment` to build a Panel."""
