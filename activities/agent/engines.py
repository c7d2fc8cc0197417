"""The engines that a worker has, what each can enforce, and whether an agent may run on its own."""

import importlib.util
import shutil
from collections.abc import Iterable
from functools import cache, partial
from typing import Literal, get_args

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.agent.provider import models
from towpath.activities.agent.provider.billing import check_priced, unpriced_for_tenant
from towpath.activities.connections.keys import connection_of
from towpath.activities.runtime.settings import Protocol, WorkerSettings
from towpath.contracts.base import Input
from towpath.contracts.errors import Refused, explain
from towpath.contracts.money import Budget, Tokens
from towpath.contracts.pipeline.engine_needs import unmet
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.roles import Ability, Agent
from towpath.contracts.text import preview, suggest

_MODULES = {
    "openai": "openai",
    "acp": "acp",
    "mcp": "mcp",
    "browser": "playwright",
}


class SessionFiles(Input):
    """Where a program keeps its conversation, as JSON lines, and how it is told to go on with that."""

    folder: str
    """Under its home."""
    main: str
    """A glob in that folder. The first match is the program's own conversation, and not a subagent's."""
    resume: list[str]


class Engine(Input):
    protocols: list[Protocol] = []
    """The protocols of the connections that the engine can use. A program with none brings its own model."""
    connection: str = ""
    model: str = ""
    extra: Literal["openai", "acp"] | None = None
    dialect: Literal["claude-code", "codex", "acp"] | None = None
    """The protocol in which an agent program is driven. None for an engine that is not a program."""
    executable: str = ""
    arguments: list[str] = []
    effort: list[str] = []
    environment: dict[str, str] = {}
    authenticate: str | None = None
    mcp: list[str] = []
    """The arguments that give the program the gateway as an MCP server."""
    session: SessionFiles | None = None

    def keeps_conversation(self, settings: WorkerSettings) -> bool:
        """A program's session holds the workspace's path, which only the sandbox keeps the same."""
        return self.dialect is None or (self.session is not None and settings.sandbox != "none")

    def abilities(self, settings: WorkerSettings) -> list[Ability]:
        if self.dialect is None:
            return list(get_args(Ability))
        confined: list[Ability] = ["read_only"] if settings.sandbox != "none" else []
        metered: list[Ability] = ["token_cap", "cost_cap"] if self.protocols else []
        resumable: list[Ability] = ["steering", "turn_forks"] if self.keeps_conversation(settings) else []
        tools: list[Ability] = ["tools"] if self.mcp else []
        return [*confined, "structured_output", *metered, *resumable, *tools]


def engines_of(settings: WorkerSettings) -> list[str]:
    return list(catalog.table("engines") | settings.engines)


def engine_of(settings: WorkerSettings, name: str) -> Engine:
    if name not in engines_of(settings):
        raise Refused(
            f'the worker has no engine "{name}"; {suggest(name, engines_of(settings))}', "unknown_engine"
        )
    known = catalog.table("engines").get(name, {"dialect": "acp", "extra": "acp"})
    try:
        return Engine.model_validate(known | settings.engines.get(name, {}))
    except ValidationError as invalid:
        raise Refused(f"TOWPATH_ENGINES: {name}: {explain(invalid)}", "unknown_engine") from None


@cache
def require_extra(extra: str) -> None:
    if importlib.util.find_spec(_MODULES[extra]) is None:
        raise Refused(f"this needs Towpath installed with its `{extra}` extra", "missing_extra")


def check_installed(engine: Engine) -> None:
    if engine.extra:
        require_extra(engine.extra)
    if engine.dialect and shutil.which(engine.executable) is None:
        raise Refused(
            f'the worker has no program "{engine.executable}"; put it on its PATH, or give its `executable` '
            "in TOWPATH_ENGINES",
            "missing_program",
        )


def fit_agents(
    settings: WorkerSettings, pipeline: Pipeline, agents: dict[str, Agent], budget: Budget
) -> dict[str, Agent]:
    fitted = {}
    for path, agent in agents.items():
        if pipeline.step(path).enabled:
            fitted[path] = agent.each(partial(fit_agent, settings, path, budget=budget))
        else:
            fitted[path] = agent.but(tools=[], delegates={}, panel=[])
    return fitted


def fit_agent(settings: WorkerSettings, path: str, agent: Agent, budget: Budget) -> Agent:
    """Fill in the engine's defaults, and refuse an agent that asks for more than its engine can do."""
    engine = engine_of(settings, agent.engine)
    agent = agent.but(model=agent.model or engine.model, connection=agent.connection or engine.connection)
    where = f'step "{path}" has the engine {agent.engine}'
    lacking = unmet(agent, budget, engine.abilities(settings))
    if lacking:
        advice = ""
        if agent.tools or agent.delegates or agent.browser or "delegation" in agent.requires:
            advice = "; give that role `engine: anthropic` or `openai`"
        raise Refused(f"{where}, which cannot {' or '.join(lacking)}{advice}", "engine_cannot")
    if agent.effort and engine.dialect and not engine.effort:
        raise Refused(f"{where}, which takes no `effort`", "engine_cannot")
    if engine.protocols or agent.connection:
        protocol = connection_of(settings, agent.connection).protocol
        if protocol not in engine.protocols:
            message = (
                f'{where}, which cannot use the {protocol} protocol of `connection` "{agent.connection}"'
            )
            raise Refused(f"{message}; name another `engine` or connection", "engine_cannot")
        if not agent.model:
            raise Refused(f"{where}, which has no default `model`; name one", "engine_cannot")
        for model in filter(None, (agent.model, agent.escalate_to) if protocol == "bedrock" else ()):
            if models.facts_of(settings, agent.connection, model).on_bedrock is False:
                raise Refused(
                    f"on Bedrock, Towpath can use Claude 4.7 and later, and not {model}", "engine_cannot"
                )
        check_priced(settings, agent, budget)
        if not engine.dialect:
            agent = agent.but(model=models.name_at(settings, agent.connection, agent.model))
            check_window(settings, agent)
    return agent


def check_window(settings: WorkerSettings, agent: Agent) -> None:
    """A compatible server's window may be tiny, and some cut a longer request short without a word."""
    connection = connection_of(settings, agent.connection)
    if connection.protocol == "openai" and connection.url:
        for model in filter(None, (agent.model, agent.escalate_to)):
            if models.known_window(settings, agent.connection, model) is None:
                raise Refused(
                    f'the window of "{preview(model)}" on the connection "{agent.connection}" is not known; '
                    "its operator gives that connection a `context_window` in TOWPATH_CONNECTIONS",
                    "engine_cannot",
                )


def assumed_windows(settings: WorkerSettings, agents: Iterable[Agent]) -> list[str]:
    """Give a notice for each model whose window Towpath's own loop has to guess."""
    notices = []
    for agent in agents:
        is_ours = agent.connection and agent.model and not engine_of(settings, agent.engine).dialect
        if (
            is_ours
            and agent.engine == "openai"
            and not models.known_window(settings, agent.connection, agent.model)
        ):
            window = models.window_of(settings, agent.connection, agent.model)
            notices.append(
                f'the window of "{preview(agent.model)}" is taken to be {window:,} tokens, and a server with a smaller '
                "one may cut requests short; give its `context_window` in TOWPATH_MODELS"
            )
    return list(dict.fromkeys(notices))


def check_metered(settings: WorkerSettings, agent: Agent, tenant: str) -> None:
    """Refuse an agent whose calls could not be held to its tenant's cap."""
    if "cost_cap" not in engine_of(settings, agent.engine).abilities(settings):
        raise Refused(
            f"{agent.engine} calls a model of its own, so the cap of tenant {tenant} cannot hold; name another engine",
            "unpriced_model",
        )
    if agent.model and models.cost_of(settings, agent.connection, agent.model, Tokens()) is None:
        raise unpriced_for_tenant(agent.model, tenant)
