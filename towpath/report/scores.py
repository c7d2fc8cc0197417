"""An evaluation's scores, as rows of text and as a page with a plot."""

from dataclasses import dataclass

from towpath.contracts.evals import EvalReport, Score
from towpath.contracts.money import dollars
from towpath.report.templating import render_template

_LEFT, _TOP, _WIDTH, _HEIGHT = 60, 20, 520, 300
_TICKS = 5


@dataclass(frozen=True)
class Point:
    name: str
    x: float
    y: float
    left: float
    right: float
    top: float
    bottom: float


def rows_of(report: EvalReport) -> list[list[str]]:
    rows = [
        [
            "ENTRANT",
            "SOLVED",
            "95% INTERVAL",
            "COST A RUN",
            "TIME A RUN",
            "COST A SOLUTION",
            "CAPPED",
            "ERRORS",
        ]
    ]
    for one in report.scores:
        rows.append(
            [
                one.entrant,
                f"{one.solved} of {one.tried}",
                f"{one.low:.0%} to {one.high:.0%}",
                dollars(one.cost, 3) + ("" if one.cost_error is None else f" ± {one.cost_error:.3f}"),
                f"{one.seconds:.0f} s" + ("" if one.seconds_error is None else f" ± {one.seconds_error:.0f}"),
                dollars(one.cost * one.tried / one.solved, 3) if one.solved else "",
                str(one.capped),
                str(one.errors),
            ]
        )
    return rows


def render_scores(report: EvalReport) -> str:
    scored = [score for score in report.scores if score.tried]
    dearest = 1.1 * max((one.cost + (one.cost_error or 0) for one in scored), default=0) or 1
    steps = [tick / _TICKS for tick in range(_TICKS + 1)]
    return render_template(
        "scores.html",
        report=report,
        rows=rows_of(report),
        points=[_point(score, dearest) for score in scored],
        costs=[(_x(step), f"${step * dearest:.3g}") for step in steps],
        shares=[(_y(step), f"{step:.0%}") for step in steps],
    )


def _point(score: Score, dearest: float) -> Point:
    error = score.cost_error or 0
    left, middle, right = (
        _x(max(cost, 0) / dearest) for cost in (score.cost - error, score.cost, score.cost + error)
    )
    return Point(
        score.entrant, middle, _y(score.solved / score.tried), left, right, _y(score.high), _y(score.low)
    )


def _x(share: float) -> float:
    return round(_LEFT + share * _WIDTH, 1)


def _y(share: float) -> float:
    return round(_TOP + (1 - share) * _HEIGHT, 1)
