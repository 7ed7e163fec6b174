"""`halo run` as a function. The command and `halo_cli.run_case` both call it."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.model import missing
from halo_cli.base.errors import BadInput
from halo_cli.base.progress import Progress
from halo_cli.case.load import load_any_case
from halo_cli.case.model import BaseCase, Case, Overrides, Texts
from halo_cli.report.html.pages import notebook_table
from halo_cli.report.junit import begin_junit, write_junit
from halo_cli.results import model
from halo_cli.results.expectations import read_expectations
from halo_cli.run.cuts import resolve_cuts, with_rehearsed_joint_arms
from halo_cli.run.pipeline import RunOptions, run_case
from halo_cli.run.preview import forecast
from halo_cli.run.subjects import make_subject
from halo_plugin.language.suggest import suggest

QUIET = Progress(lambda text: None, lambda title, live: contextlib.nullcontext(lambda done, total: None))
_FROM_VARIABLES = ("traces", "runs", "sandbox", "workers")


class Summary(model.Summary):
    """A run's result, with the fields of its summary.json. A notebook shows it as a table."""

    def _repr_html_(self) -> str:
        return notebook_table(self)


def _expectations(given: Any) -> Any:
    """Take `{"M->A": "matters"}` as well as the flag's own `M->A=matters`."""
    if isinstance(given, Mapping):
        return [f"{arm}={each if isinstance(each, str) else ','.join(each)}" for arm, each in given.items()]
    return given


class Flags(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    workers: PositiveInt | None = None
    name: str | None = None
    cut: Texts = []
    pairs: bool = False
    stop_early: bool = False
    dask: str | None = None
    items: PositiveInt | None = None
    samples: PositiveInt | None = None
    seed: int | None = None
    plan: bool = False
    backbone: str | None = None
    backbone_url: str | None = None
    judge: str | None = None
    judge_url: str | None = None
    source: Path | None = None
    sandbox: Literal["auto", "required", "off"] | None = None
    max_calls: NonNegativeInt | None = None
    max_cost: float | None = Field(default=None, ge=0)
    expect: Annotated[Texts, BeforeValidator(_expectations)] = []
    junit: Path | None = None
    traces: Path = Path("traces")
    runs: Path = Path("runs")


def read_flags(given: Mapping[str, Any]) -> Flags:
    """Check the keywords, and fill in those that a variable sets. Raises BadInput."""
    variables = {name: os.environ.get(f"HALO_{name.upper()}") for name in _FROM_VARIABLES}
    stated = {name: value for name, value in given.items() if value is not None}
    try:
        return Flags.model_validate({name: value for name, value in variables.items() if value} | stated)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if name not in Flags.model_fields:
            raise BadInput(f'A run has no option "{name}". {suggest(name, Flags.model_fields)}') from None
        raise BadInput(f"{name}: {first['msg']}.") from None


def plan(path: Path, flags: Flags, progress: Progress) -> list[str]:
    """Return the lines of the plan. No model is called."""
    case, options = prepare(path, flags, progress)
    for warning in case.warnings:
        progress.say(f"Warning: {warning}")
    context = options.context("plan", progress.say)
    case = with_rehearsed_joint_arms(case, context)
    return [*forecast(case, make_subject(case, context), stop_early=flags.stop_early), *refusals(case)]


def refusals(case: BaseCase) -> list[str]:
    problems = dict.fromkeys(filter(None, map(missing, _endpoints(case))))
    return [f"A run would be refused: {problem}" for problem in problems]


def run(path: Path, flags: Flags, progress: Progress) -> Summary:
    if flags.junit:
        begin_junit(flags.junit, path)
    summary = run_case(*prepare(path, flags, progress), progress)
    if flags.junit:
        write_junit(flags.junit, summary)
    return Summary(**dict(summary))


def prepare(path: Path, flags: Flags, progress: Progress) -> tuple[BaseCase, RunOptions]:
    given = {
        **dict(flags),
        "cuts": tuple(flags.cut),
        "traces": flags.traces.resolve(),
        "runs": flags.runs.resolve(),
    }
    overrides = Overrides(**{each.name: given[each.name] for each in fields(Overrides)})
    options = RunOptions(**{each.name: given[each.name] for each in fields(RunOptions) if each.name in given})
    case = resolve_cuts(load_any_case(path, overrides), options.context("plan", progress.say))
    for span, selector in case.spans.items():
        progress.say(f"{span} is {selector}")
    expected, unchecked = read_expectations(case, tuple(flags.expect), own_arms=not overrides.cuts)
    warnings = (*case.warnings, *unchecked, *dict.fromkeys(_withheld_keys(case)))
    return replace(case, warnings=warnings), replace(options, expected=expected)


def _endpoints(case: BaseCase) -> list[Endpoint]:
    others = [case.settings.backbone, case.settings.embedder] if isinstance(case, Case) else []
    return [endpoint for endpoint in (*others, case.settings.judge) if endpoint and endpoint.model]


def _withheld_keys(case: BaseCase) -> Iterator[str]:
    """Warn of each model that is called without the key that the case names for it."""
    for endpoint in _endpoints(case):
        is_named = "api_key_env" in endpoint.model_fields_set
        if is_named and endpoint.why_key_is_withheld and not missing(endpoint):
            yield f'"{endpoint.model}" is called with no key. {endpoint.why_key_is_withheld}'
