"""`halo doctor`: show with a few calls whether the models can do what a case needs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from halo_cli.backbone.client import Call
from halo_cli.backbone.completions import Json, estimate_tokens
from halo_cli.backbone.endpoint import Endpoint, Role
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.model import Model
from halo_cli.backbone.native import read_prompt
from halo_cli.backbone.probes import BackboneProbes, ModelProbe, Shortfall, embedding_probe
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.case.endpoints import resolve_endpoints
from halo_cli.case.model import BaseCase, Case, JudgeSettings, Overrides, Settings
from halo_cli.judge.known_pairs import check_judge
from halo_cli.judge.pairs import Judge
from halo_cli.judge.pairwise import PairwiseJudge
from halo_cli.judge.stage import ReferenceChecker, checks_references
from halo_cli.run.subjects import make_code_subject
from halo_cli.subjects.base.subject import RunContext
from halo_plugin.messages import Media

_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort")
# Ollama's usual context is 4,096 tokens, and it drops the rest of a prompt without an error.
_SHORT_PROMPT_TOKENS = 2000
_USUAL_PROMPT_TOKENS = 6000
_LONGEST_PROMPT_TOKENS = 30_000


@dataclass(frozen=True)
class Diagnosis:
    """A `note` is a shortfall that is not known to matter to the case."""

    status: Literal["ok", "note", "FAIL"]
    name: str
    text: str
    fix: str = ""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What an agent asks of its models. If `is_complete`, it is known to need no other probe."""

    probes: frozenset[str] = frozenset({"reply"})
    is_complete: bool = False
    settings: Json = field(default_factory=dict)
    prompt_tokens: int = _USUAL_PROMPT_TOKENS
    embedding_model: str = ""
    dimensions: int | None = None


def examine_case(case: BaseCase, context: RunContext) -> Iterator[Diagnosis]:
    """Rehearse one trial to see what the agent asks for, and try that."""
    if isinstance(case, Case):
        result, calls = make_code_subject(case, context).try_first_item(placeholders=True)
        crossed = {span["name"] for span in result.spans}
        # A recorded call is whole, whichever of the sites it has.
        has_every_site = not case.settings.runs_code or crossed >= set(case.settings.sites)
        is_complete = result.outcome.status == "ok" and has_every_site
        if not is_complete:
            text = "The rehearsed trial ended early or missed a site, so every check is made."
            yield Diagnosis("note", "case", text, "Give the case a `rehearsal:`, or see `halo case check`.")
        needs = _needs_of(calls, is_complete)
        yield from examine_backbone(case.settings.backbone, case.settings.embedder, needs, context)
    if case.has_judge or not case.has_checks:
        yield from examine_judge(case.settings.judge, context)


def examine_flags(flags: Overrides, context: RunContext) -> Iterator[Diagnosis]:
    """With no case, nothing says what an agent needs, so try everything."""
    if not (flags.backbone or flags.judge):
        raise BadInput("Name a case, or a model to try: halo doctor --backbone MODEL.")
    settings = resolve_endpoints(Settings(inputs="none"), flags, lambda *keys: "", [])
    if settings.backbone:
        yield from examine_backbone(settings.backbone, None, Needs(), context)
    yield from examine_judge(settings.judge, context)


def examine_backbone(
    backbone: Endpoint | None, embedder: Endpoint | None, needs: Needs, context: RunContext
) -> Iterator[Diagnosis]:
    if backbone is None:
        yield Diagnosis("FAIL", "backbone", "None is named.", "Pass --backbone MODEL, or set `backbone:`.")
        return
    with _open(backbone, "backbone", context) as model, contextlib.ExitStack() as stack:
        probes = BackboneProbes(model, needs.settings, needs.prompt_tokens).all()
        if embedder:
            embedding_model = stack.enter_context(_open(embedder, "embedder", context))
            probes.append(embedding_probe(embedding_model, needs.dimensions))
        elif not backbone.has_embedders:
            probes.append(ModelProbe("embeddings", _no_embedder, ""))
        else:
            usual = "gemini-embedding-001" if backbone.native_api else "text-embedding-3-small"
            embedding_model = model.embedder_at_same_url(needs.embedding_model or usual)
            probes.append(embedding_probe(embedding_model, needs.dimensions))
        for probe in probes:
            is_needed = probe.name in needs.probes
            if is_needed or not needs.is_complete:
                finding = _run(probe, is_needed)
                yield finding
                # Where a plain request fails, the others would only repeat its error.
                if probe.name == "reply" and finding.status != "ok":
                    return
        yield from _remarks_on(model)


def examine_judge(settings: JudgeSettings | None, context: RunContext) -> Iterator[Diagnosis]:
    endpoint = settings.endpoint if settings else None
    if not (settings and endpoint):
        yield Diagnosis("FAIL", "judge", "None is named.", "Pass --judge MODEL, or set `judge:`.")
        return
    with _open(endpoint, "judge", context) as model:
        judge: Judge = PairwiseJudge(model, context.cache, seed=0, workers=1, origins=())
        if checks_references(settings):
            judge = ReferenceChecker(endpoint, context.cache, context.meter, ())
        finding = _run(
            ModelProbe("judge", lambda: check_judge(judge), "Choose a stronger model with --judge."), True
        )
        yield finding
        if finding.status == "ok":
            yield from _remarks_on(model)


def _needs_of(calls: list[Call], is_complete: bool) -> Needs:
    chats = [call.request for call in calls if call.operation == "chat" and call.request]
    embeddings = [call for call in calls if call.operation == "embeddings"]
    longest = max(map(estimate_tokens, chats), default=0)
    # Real replies are longer than placeholders, and so are the prompts that quote them.
    likely_tokens = min(longest * 3 // 2, _LONGEST_PROMPT_TOKENS)
    wanted = {
        "reply": True,
        "tools": any("tools" in chat for chat in chats),
        "second turn": any("tools" in chat for chat in chats),
        "schema": any("response_format" in chat for chat in chats),
        "image": any(map(_has_image, chats)),
        "long prompt": longest > _SHORT_PROMPT_TOKENS,
        "embeddings": bool(embeddings),
    }
    # The lowest token limit is the one that a reasoning model runs into.
    tightest = min(chats, key=lambda chat: chat.get("max_tokens", float("inf")), default={})
    return Needs(
        probes=frozenset(name for name, is_wanted in wanted.items() if is_wanted),
        is_complete=is_complete,
        settings={name: tightest[name] for name in _SETTINGS if name in tightest},
        prompt_tokens=likely_tokens if wanted["long prompt"] else _USUAL_PROMPT_TOKENS,
        embedding_model=embeddings[0].asked_model if embeddings else "",
        dimensions=embeddings[0].request.get("dimensions") if embeddings else None,
    )


def _has_image(chat: Json) -> bool:
    parts = [part for message in read_prompt(chat) for part in message.all_parts()]
    return any(isinstance(part, Media) and part.modality == "image" for part in parts)


def _no_embedder() -> str:
    raise Shortfall("This backbone makes no embeddings.", 'Add `embedder: "local:all-MiniLM-L6-v2"`.')


def _open(endpoint: Endpoint, role: Role, context: RunContext) -> Model:
    return Model(endpoint, role=role, cache=context.cache, meter=context.meter, seed=0)


def _run(probe: ModelProbe, is_needed: bool) -> Diagnosis:
    status: Literal["FAIL", "note"] = "FAIL" if is_needed else "note"
    try:
        return Diagnosis("ok", probe.name, probe.run())
    except Shortfall as shortfall:
        return Diagnosis(status, probe.name, str(shortfall), shortfall.fix or probe.fix)
    except ModelError as error:
        return Diagnosis(status, probe.name, str(error), probe.fix)
    except Stopped as error:
        # It says what to do. But an embedder that is not found is more often absent than misspelt.
        return Diagnosis(status, probe.name, str(error), probe.fix if probe.name == "embeddings" else "")


def _remarks_on(model: Model) -> Iterator[Diagnosis]:
    for warning in model.warnings:
        yield Diagnosis("note", model.role, warning)
    if date := model.caller.shutdown_date():
        text = f'"{model.endpoint.model}" closes on {date}.'
        yield Diagnosis("note", model.role, text, "Choose a newer model for runs that you want to repeat.")
