import pytest

from towpath.activities.watch.commands import parse


@pytest.mark.parametrize(
    ("comment", "meant"),
    [
        ("/approve", ("approve", "")),
        ("  /Approve!\n", ("approve", "")),
        ("/towpath reject: not now", ("reject", "not now")),
        ("> Which?\n> Say.\n\n/changes\nOne\nTwo", ("request-changes", "One\nTwo")),
        ("> /approve", (None, "> /approve")),
        ("Please do not /approve", (None, "Please do not /approve")),
        ("/approved", (None, "")),
        ("/assign @ada", (None, "")),
        ("/etc/hosts is wrong", (None, "/etc/hosts is wrong")),
    ],
)
def test_a_command_is_the_first_word_that_is_not_quoted(comment, meant):
    assert parse(comment) == meant
