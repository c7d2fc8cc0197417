"""Reading a failed command's output."""

import pytest

from towpath.contracts.run import failure_signatures


def test_a_fingerprint_ignores_noise_but_not_the_failure():
    def output(folder, time, address, got):
        return (
            f'File "/tmp/{folder}/t.py", line {len(folder)}\n<Thing at {address}>\nassert '
            f"{got} == 6\n== 1 failed in {time} =="
        )

    assert failure_signatures.fingerprint(output("a", "0.1s", "0x7f1", 5)) == failure_signatures.fingerprint(
        output("bb", "12.3s", "0x9e2", 5)
    )
    assert failure_signatures.fingerprint(output("a", "0.1s", "0x7f1", 5)) != failure_signatures.fingerprint(
        output("a", "0.1s", "0x7f1", 4)
    )


@pytest.mark.parametrize(
    ("line", "blamed"),
    [
        ("botocore.exceptions.NoCredentialsError: Unable to locate credentials", True),
        ("npm error code E401", True),
        ("run.sh: line 3: DEPLOY_TOKEN: unbound variable", True),
        ("Error: environment variable DATABASE_URL is not set", True),
        ("KeyError: 'name'", False),
        ("E   AssertionError: assert 200 == 401", False),
        ('>       raise ValueError("API_KEY is not set")', False),
    ],
)
def test_only_the_environments_faults_are_blamed_on_it(line, blamed):
    assert (failure_signatures.environment_fault(f"collected 3 items\n{line}\n") is not None) == blamed


def test_failures_are_alike_when_only_what_passes_beside_them_differs():
    base = "..F\nFAILED test_a.py::test_old - KeyError\n1 failed, 2 passed in 0.1s"
    more_passes = "...F\nFAILED test_a.py::test_old - KeyError\n1 failed, 3 passed in 0.2s"
    assert failure_signatures.fails_alike(base, more_passes)
    assert not failure_signatures.fails_alike(base, more_passes + "\nFAILED test_a.py::test_new")
