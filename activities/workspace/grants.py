"""What a project may ask of a worker, if its operator has granted it."""

import os

from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Network
from towpath.contracts.text import listing

_NEVER_PASSED = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "TOWPATH_", "TEMPORAL_")


def check_allowed(settings: WorkerSettings, environment: Environment, network: Network) -> None:
    """Refuse a variable, network access or processes that the worker's operator has not granted."""
    refused = [
        name
        for name in environment.pass_env
        if name not in settings.pass_env or name.startswith(_NEVER_PASSED) or name in settings.key_variables
    ]
    if refused:
        raise Refused(
            f"pass_env asks for {listing(refused)}, which the worker does not allow; its operator lists "
            "variables in TOWPATH_PASS_ENV, and those of Towpath, Temporal and the model providers are never passed",
            "not_allowed",
        )
    if network and settings.network not in ("roles", network):
        wanted = "the network" if network is True else "the package registries"
        raise Refused(
            f"a step asks for {wanted}, but the worker has TOWPATH_NETWORK={settings.network}", "not_allowed"
        )
    if environment.processes and not settings.background:
        raise Refused(
            "the project has `processes`, but the worker has TOWPATH_BACKGROUND=false", "not_allowed"
        )


def secrets_of(settings: WorkerSettings, environment: Environment) -> dict[str, str]:
    return {
        name: os.environ[name]
        for name in environment.pass_env
        if name in os.environ and name in settings.pass_env
    }
