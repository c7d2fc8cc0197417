"""A step's call of one of the service's own activities."""

from typing import Literal

from pydantic import JsonValue

from towpath.contracts.base import Model


class ActivityCall(Model):
    activity: str
    task_queue: str
    argument: dict[str, JsonValue]
    timeout: float
    """The seconds that one try may take, and that it may wait for a worker. 0 is no limit."""
    heartbeat_timeout: float
    tries: int


class ActivityResult(Model):
    outcome: Literal["ok", "fail", "timeout", "invalid_output"]
    output: JsonValue = None
    message: str = ""
