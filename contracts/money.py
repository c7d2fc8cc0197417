"""Prices, usage and budgets."""

from typing import Literal, Self

from pydantic import Field

from towpath.contracts.base import Input, Model, added_field
from towpath.contracts.durations import Seconds
from towpath.contracts.text import counted

DEFAULT_MAX_COST = 25.0
_SUMMED = (
    "model_calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "active_seconds",
    "cache_saved_usd", "cache_misses",
)  # fmt: skip


def dollars(amount: float, places: int = 2) -> str:
    return f"${amount:,.{places}f}"


class Tokens(Model):
    """One call's tokens. As on the wire, `input` leaves out the cached ones."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Price(Input):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0, description="A tenth of `input` if left out.")
    cache_write: float | None = Field(default=None, ge=0, description="1.25 times `input` if left out.")

    def cost(self, tokens: Tokens) -> float:
        read = self.input * 0.1 if self.cache_read is None else self.cache_read
        write = self.input * 1.25 if self.cache_write is None else self.cache_write
        fresh = tokens.input * self.input + tokens.output * self.output
        return (fresh + tokens.cache_read * read + tokens.cache_write * write) / 1e6


class Usage(Model):
    """Totals over every physical model call, failed ones too."""

    model_calls: int = 0
    input_tokens: int = 0
    """Input tokens that were neither read from the cache nor written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cached_share: float | None = None
    cost_usd: float | None = None
    """Null until a call's cost is known."""
    lower_bound: bool = False
    """Some call's cost is unknown, and is not in the totals."""
    active_seconds: float = 0
    cache_saved_usd: float = added_field(0.0)
    """What the calls would have cost with no cache, less what they did cost."""
    cache_misses: int = added_field(0)
    cache_miss: str | None = added_field(None)
    """The cause of one of those, which for one run is the latest."""

    @property
    def of_the_cache(self) -> str:
        said = [f"saved {dollars(self.cache_saved_usd)}"] if self.cache_saved_usd > 0 else []
        if self.cache_misses:
            said.append(f"missed {counted(self.cache_misses, 'time')}, as {self.cache_miss}")
        return "; ".join(said)

    def __str__(self) -> str:
        if not self.model_calls:
            return "no model calls"
        parts = [counted(self.model_calls, "model call")]
        if self.cost_usd is None:
            parts.append("cost unknown")
        elif self.lower_bound:
            parts.append(f"at least {dollars(self.cost_usd)}")
        else:
            parts.append(dollars(self.cost_usd))
        if self.cached_share:
            parts.append(f"{self.cached_share:.0%} of input cached")
        return ", ".join(parts)

    @property
    def dollars(self) -> str:
        """The cost for a table. It is empty while none is known."""
        if self.cost_usd is None:
            return ""
        return f"{'≥' if self.lower_bound else ''}{dollars(self.cost_usd)}"

    def __add__(self, other: "Usage") -> "Usage":
        counts = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        costs = [one.cost_usd for one in (self, other) if one.cost_usd is not None]
        return Usage(
            **counts,
            cost_usd=sum(costs) if costs else None,
            lower_bound=self.lower_bound or other.lower_bound,
            cache_miss=other.cache_miss or self.cache_miss,
        )

    def latest(self, other: Self) -> Self:
        """Give the later of two reports. Totals only grow, but reports of them may arrive out of order."""
        return max(other, self, key=lambda it: (it.model_calls, it.output_tokens, it.active_seconds))


class Budget(Input):
    """Caps over a whole run. One that is left out is inherited."""

    max_cost: float | Literal["unlimited"] | None = Field(default=None, description="In US dollars.")
    max_tokens: int | None = Field(default=None, gt=0, lt=2**53)
    max_time: Seconds | None = Field(default=None, description="Active time: waits and outages are free.")

    def model_post_init(self, _: object) -> None:
        if isinstance(self.max_cost, float) and self.max_cost <= 0:
            raise ValueError('max_cost must be above 0, or "unlimited"')

    @property
    def cost_cap(self) -> float | None:
        return None if self.max_cost == "unlimited" else self.max_cost or DEFAULT_MAX_COST

    def explicit(self) -> Self:
        """Spell out the default cap, so that a later release's default cannot change this run's."""
        return self.but(max_cost=self.cost_cap or "unlimited")

    @property
    def in_words(self) -> str:
        """The caps that are given, such as "a cap of $5.00"."""
        cost = self.max_cost if self.max_cost in (None, "unlimited") else dollars(self.cost_cap or 0)
        tokens = f"{self.max_tokens:,} tokens" if self.max_tokens else None
        seconds = f"{self.max_time:g} s" if self.max_time else None
        given = " and ".join(filter(None, (cost, tokens, seconds)))
        return given and f"a cap of {given}"

    def over(self, lower: Self) -> Self:
        return lower.but(**self.model_dump(exclude_none=True))


class Charge(Model):
    """What counts against a budget. A call of unknown cost counts at the most it could have cost."""

    cost: float = 0
    tokens: int = 0
    seconds: float = 0


def shortfall(budget: Budget, spent: Charge, wanted: Charge) -> str | None:
    """Why `wanted` does not fit in the budget, if it does not."""
    cap = budget.cost_cap
    if cap is not None and spent.cost + wanted.cost > cap:
        return (
            f"{dollars(spent.cost)} of the {dollars(cap)} cost cap is used, "
            f"and the next call could cost {dollars(wanted.cost)}"
        )
    if budget.max_tokens and spent.tokens + wanted.tokens > budget.max_tokens:
        return (
            f"{spent.tokens:,} of the cap of {budget.max_tokens:,} tokens are used, "
            f"and the next call could take {wanted.tokens:,}"
        )
    return out_of_time(budget, spent.seconds)


def affordable_output(budget: Budget, spent: Charge, call: Charge, output: int, output_cost: float) -> int:
    """Say how many tokens of output fit in the budget, for a `call` that has `output` of them at that cost."""
    fitting = float(output)
    if budget.cost_cap is not None and output_cost > 0:
        excess = spent.cost + call.cost - budget.cost_cap
        # One token less, so that no rounding can take it over the cap.
        fitting = min(fitting, output - excess / output_cost * output - 1)
    if budget.max_tokens:
        fitting = min(fitting, output - (spent.tokens + call.tokens - budget.max_tokens))
    return max(int(fitting), 0)


def out_of_time(budget: Budget, seconds: float) -> str | None:
    if budget.max_time and seconds >= budget.max_time:
        return f"{seconds:.0f} s of active time are used, and the cap is {budget.max_time:g} s"
    return None


def cap_named_in(reason: str) -> Literal["cost", "tokens", "time"]:
    """Read back which cap `shortfall` spoke of. A stored budget wait has only this text to tell by."""
    if "active time" in reason:
        return "time"
    return "tokens" if "tokens" in reason else "cost"
