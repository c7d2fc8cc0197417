"""Run ids and branch names."""

import subprocess

from hypothesis import given, reject
from hypothesis import strategies as st

from towpath.contracts import names


@given(st.text("aA0._-/@{ lock", min_size=1, max_size=8) | st.just("a.lock"))
def test_an_accepted_run_id_makes_a_branch_that_git_accepts(run_id):
    try:
        names.check_run_id(run_id)
    except ValueError:
        reject()
    else:
        for one in (run_id, names.linked_id(run_id, "fork", "request")):
            assert (
                subprocess.run(["git", "check-ref-format", f"refs/heads/{names.branch_of(one)}"]).returncode
                == 0
            )
