"""The condition, set and end steps, which only compute."""

import json

from towpath.activities.run.context import StepContext
from towpath.contracts.pipeline.steps import ConditionStep, EndStep, SetStep
from towpath.contracts.run.journal import Detail, Result


async def condition(context: StepContext, step: ConditionStep) -> Result:
    return context.result("true" if await context.evaluate(step.test) else "false", step.test)


async def assign(context: StepContext, step: SetStep) -> Result:
    variables = await context.fill(step.values)
    assert isinstance(variables, dict)
    return context.result(
        "ok",
        ", ".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)[:200]}" for name, value in variables.items()
        ),
        Detail(output=variables, variables=variables),
    )


async def end(context: StepContext, step: EndStep) -> Result:
    message = await context.render(step.message)
    return context.result(step.outcome, message, Detail(output=message))
