"""What a tool gives back to the model."""

from dataclasses import dataclass, field


class ToolError(Exception):
    """A mistake that the model is told of, and can put right."""


@dataclass(frozen=True)
class ToolResult:
    text: str
    images: list[bytes] = field(default_factory=list)
    """As their files have them."""
    failed: bool = False
