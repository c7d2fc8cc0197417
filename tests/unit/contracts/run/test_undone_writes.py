from towpath.contracts.run.agent import Cursor


def test_undone_writes_past_those_that_are_named_are_never_forgotten():
    paths = [f"file  {number}" for number in range(9)]
    cursor = Cursor(head="", workspace={})
    assert cursor.with_dropped(paths[:3]).with_dropped([], written=paths).dropped == []
    assert cursor.with_dropped(paths).with_dropped([], written=paths).dropped == ["other files"]
