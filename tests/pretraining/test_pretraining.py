import subprocess
import sys
from itertools import islice

import jax
import numpy as np
import pytest

from pretraining.examples import sample_examples
from pretraining.generator.families import get_families
from pretraining.generator.frequencies import FREQUENCIES
from pretraining.generator.sampler import RandomSampler
from pretraining.optimization import join_rows
from pretraining.shards import generate_shard
from pretraining.stream import stream_rows


@pytest.mark.parametrize("config", FREQUENCIES, ids=lambda config: f"period {config.short_period}")
def test_every_family_is_seeded_finite_and_varied(config):
    for family in filter(lambda family: family.weight, get_families(config)):
        first, second = (
            family.generate(RandomSampler(np.random.default_rng(0), 12, 300), config, 250)
            for _ in range(2)
        )
        np.testing.assert_array_equal(first, second)
        assert np.isfinite(first).all(), family.generate.__name__
        assert len(np.unique(first.std(axis=1))) > 6, family.generate.__name__


def test_sampled_targets_lie_after_their_origin_in_the_same_series():
    row = join_rows(generate_shard((0, 0))[:2])
    batch, origins, steps, targets = jax.jit(sample_examples)(jax.random.key(0), row)
    series = np.repeat(np.arange(len(row.batch.lengths)), row.batch.lengths)
    assert steps.min() == 1
    np.testing.assert_array_equal(series[origins], series[origins + steps])
    assert (row.query_weights[series[origins]] > 0).all()

    # Data errors are in the inputs only, and at most one in a series.
    is_corrupted = ~np.isclose(batch.values, row.batch.values, equal_nan=True)
    assert np.bincount(series[is_corrupted]).max() == 1
    assert 0.003 < is_corrupted[origins].mean() < 0.03
    is_valid = ~np.isnan(targets)
    np.testing.assert_array_equal(targets[is_valid], row.batch.values[origins + steps][is_valid])


@pytest.mark.slow
def test_resumed_stream_yields_the_same_rows():
    whole, resumed = list(islice(stream_rows(3, 0, 16, 1), 6)), next(stream_rows(3, 5, 16, 1))
    np.testing.assert_array_equal(*(join_rows(rows).batch.values for rows in (whole[5], resumed)))


@pytest.mark.slow
def test_command_learns_and_resumes_from_its_checkpoint(tmp_path, pytestconfig):
    def run_command(step_count):
        options = f"--steps {step_count} --rows 1 --learning-rate 0.1 --dimensions 8 1 8 16 1"
        command = [sys.executable, "-m", "pretraining", tmp_path, *options.split()]
        output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
        return [float(line.split()[4].rstrip(",")) for line in output.splitlines()]

    [first], [second] = run_command(20), run_command(60)
    assert second < first - 0.1
    assert run_command(60) == []
