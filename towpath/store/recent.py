"""A cache for immutable values."""

from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[str, T] = OrderedDict()

    def get(self, key: str) -> T | None:
        if key in self._values:
            self._values.move_to_end(key)
        return self._values.get(key)

    def put(self, key: str, value: T, replacing: str | None = None) -> T:
        self._values.pop(replacing or "", None)
        self._values[key] = value
        if len(self._values) > self._size:
            self._values.popitem(last=False)
        return value
