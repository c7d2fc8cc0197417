import pytest

from towpath.activities.agent.playback import first_difference


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        ("=== 71 passed in 0.10s ===", "== 71 passed in 10.25s =="),
        ("<Thing object at 0x7f3a12bc90>", "<Thing object at 0x7fe1d2aa10>"),
        ("wrote /tmp/tmp.Xa81", "wrote /tmp/tmp.bQ02"),
    ],
)
def test_what_varies_between_two_runs_of_one_command_is_no_difference(recorded, now):
    assert first_difference(recorded, now) is None


def test_a_difference_is_shown_from_its_first_line():
    assert first_difference("a\n71 passed\nz", "a\n70 passed\nz") == ("71 passed z", "70 passed z")
    assert first_difference("a", "a\nmore") == ("", "more")
