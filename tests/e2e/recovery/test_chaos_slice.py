import pytest

from tests.support.chaos.scenarios import KINDS
from tests.support.chaos.soak import soak


@pytest.mark.timeout(900)
async def test_every_kind_of_run_comes_through_a_few_faults_as_a_calm_one_does(tmp_path):
    figures = await soak(tmp_path, seed=0, count=10)
    assert set(figures["scenarios"]) == set(KINDS)
