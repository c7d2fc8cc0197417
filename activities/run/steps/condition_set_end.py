"""Steps that only compute."""

import json

from towpath.activities.run.context import Visit
from towpath.contracts.pipeline.steps import ConditionStep, EndStep, SetStep
from towpath.contracts.run.journal import Detail, Result


async def condition(visit: Visit, step: ConditionStep) -> Result:
    return visit.result("true" if await visit.evaluate(step.test) else "false", step.test)


async def assign(visit: Visit, step: SetStep) -> Result:
    variables = await visit.fill(step.values)
    assert isinstance(variables, dict)
    return visit.result(
        "ok",
        ", ".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)[:200]}" for name, value in variables.items()
        ),
        Detail(output=variables, variables=variables),
    )


async def end(visit: Visit, step: EndStep) -> Result:
    message = await visit.render(step.message)
    return visit.result(step.outcome, message, Detail(output=message))
