"""Runs inside the sandbox: `drive_browser.py {"browser", "prefix", "url", "steps", "width"}`.

It saves each screenshot at PREFIX-N.png, and prints a report.
"""

import json
import os
import sys
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Error, Page, sync_playwright

_PATIENCE_MS = 10_000
_MOST_PROBLEMS = 50
_STATE = "/tmp/towpath-browser.json"


def _do(page: Page, step: dict[str, str]) -> object:
    target, value = step["target"], step["value"]
    match step["do"]:
        case "click":
            page.locator(target).click()
        case "fill":
            page.locator(target).fill(value)
        case "select":
            page.locator(target).select_option(value)
        case "hover":
            page.locator(target).hover()
        case "wait_for":
            page.locator(target).first.wait_for()
        case "press":
            (page.locator(target) if target else page.keyboard).press(value)
        case "goto":
            page.goto(urljoin(page.url, value))
        case "evaluate":
            return page.evaluate(value)
    return None


def _watch(page: Page) -> list[str]:
    problems: list[str] = []
    page.on(
        "console", lambda said: problems.append(f"console: {said.text}") if said.type == "error" else None
    )
    page.on("pageerror", lambda error: problems.append(f"uncaught: {error}"))
    page.on("requestfailed", lambda request: problems.append(f"{request.failure}: {request.url}"))
    page.on(
        "response", lambda got: problems.append(f"{got.status}: {got.url}") if got.status >= 400 else None
    )
    return problems


def main(plan: dict[str, Any]) -> int:
    os.makedirs(os.path.dirname(plan["prefix"]), exist_ok=True)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=plan["browser"]).new_context(
            viewport={"width": plan["width"], "height": 800},
            storage_state=_STATE if os.path.exists(_STATE) else None,
        )
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        problems = _watch(page)
        failed = False
        steps = [{"do": "goto", "target": "", "value": plan["url"]}, *plan["steps"]]
        for number, step in enumerate(steps):
            try:
                if step["do"] == "screenshot":
                    page.screenshot(path=f"{plan['prefix']}-{number:02}.png")
                gave = _do(page, step)
                if step["do"] == "evaluate":
                    print(f"Step {number} gave {json.dumps(gave, ensure_ascii=False, default=str)}")
            except Error as error:
                print(
                    f"Step {number} ({step['do']}) failed, and no later one was done: {error.message[:1000]}"
                )
                failed = True
                break
        # What the last step set off needs a moment to show.
        page.wait_for_timeout(300)
        page.screenshot(path=f"{plan['prefix']}-end.png")
        context.storage_state(path=_STATE)
        print(*problems[:_MOST_PROBLEMS], f"Now at {page.url}, titled {page.title()!r}:", sep="\n")
        print(page.locator(":root").aria_snapshot())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
