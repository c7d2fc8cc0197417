"""Kills and freezes two workers, Temporal and Postgres, and compares every run with a calm one."""

import os

import pytest

from tests.support.chaos.soak import soak

SEEDS = [int(seed) for seed in os.environ.get("SEED", "1,2,3,4").split(",")]
FAULTS = int(os.environ.get("FAULTS", 250))


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("seed", SEEDS)
async def test_chaos(tmp_path, seed):
    figures = await soak(tmp_path, seed, FAULTS)
    print(f"\n{figures}")
    assert sum(figures["faults"].values()) == FAULTS
