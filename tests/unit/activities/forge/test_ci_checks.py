import pytest

from towpath.activities.forge.ci_checks import summarize
from towpath.activities.forge.protocol import Check


@pytest.mark.parametrize(
    ("checks", "standing"),
    [
        ("unit:cancelled unit:passed", "passed"),
        ("unit:cancelled lint:passed", "pending"),
        ("linux:failed windows:cancelled", "failed"),
        ("build:failed build:passed", "failed"),
        ("unit:failed lint:pending", "pending"),
    ],
)
def test_a_cancelled_check_neither_fails_nor_passes(checks, standing):
    assert summarize([Check(*one.split(":")) for one in checks.split()], [])[0] == standing
