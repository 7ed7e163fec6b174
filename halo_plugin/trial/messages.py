"""The messages between HALO and a worker process. Each travels as one line of JSON.

HALO sends WorkerSettings, and the worker answers Ready. For each RunTrial it answers Started and, if it
forks, Exited. The trial writes its spans and its TrialEnd to the report file.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from halo_plugin.language.checks import CheckResult

AnyMessage = TypeVar("AnyMessage", bound="WorkerMessage")

# Marks a worker's answers, because a sitecustomize may print before the worker owns standard output.
ANSWER_PREFIX = b"halo: "
# This line, in the place of a RunTrial, makes the worker a template. It answers Started.
BECOME_TEMPLATE = b"template\n"
# Under Seatbelt, this variable has the one port at which a trial can reach a server of its own.
PORT_VARIABLE = "HALO_TRIAL_PORT"


class WorkerMessage:
    def to_json(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def from_json(cls: type[AnyMessage], line: bytes | str) -> AnyMessage:
        return cls(**cls._restore(json.loads(line)))

    @staticmethod
    def _restore(fields: dict[str, Any]) -> dict[str, Any]:
        """Rebuild the values that JSON has no type for."""
        return fields


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    # The folder in which the agent is started, and what its command gives Python.
    folder: str
    arguments: list[str]
    # The libraries that the worker imports before the first trial.
    libraries: list[str]
    # Where all workers share the first copy of each real file.
    originals: str


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    """What the guard leaves to the sandbox."""

    # A file that is older than this was not made by a trial.
    began_ns: int
    has_own_network: bool
    # The paths that a trial may use as it likes.
    paths: list[str]


@dataclass(frozen=True, kw_only=True)
class WorkerSettings(WorkerMessage):
    agent: str
    entry: str
    sites: dict[str, Any]
    builtin: bool
    in_code_labels: list[str]
    import_path: list[str]
    seed: str
    clock: float | None
    isolation: str | None
    replay: ReplaySettings | None = None
    # What the guard allows. A port of None allows every port.
    paths: list[str]
    hosts: list[tuple[str, int | None]]
    # The worker's scratch folder and the places in it, as `Scratch` describes them.
    folder: str
    private: str
    work: str
    report: str
    copies: dict[str, str]
    # The descriptor of a pipe that closes when HALO ends.
    lifeline: int | None = None
    sandbox: SandboxSettings | None = None
    # Whether the system gives no sandbox, so that the guard must stop programs and native drivers.
    lacks_sandbox: bool = False
    # The most bytes that a trial may return.
    output_limit: int
    # Whether each trial imports the agent itself, since the import may read a file that the trial cuts.
    imports_in_trial: bool = False
    # Whether HALO may want to fork other workers from this one.
    may_be_template: bool = False

    @staticmethod
    def _restore(fields: dict[str, Any]) -> dict[str, Any]:
        replay = ReplaySettings(**fields["replay"]) if fields["replay"] else None
        sandbox = SandboxSettings(**fields["sandbox"]) if fields["sandbox"] else None
        hosts = [tuple(host) for host in fields["hosts"]]
        return fields | {"replay": replay, "sandbox": sandbox, "hosts": hosts}


@dataclass(frozen=True, kw_only=True)
class Ready(WorkerMessage):
    forks: bool
    # What the import did that forked trials would share, such as "opens the database notes.db".
    shared: str | None
    reads: list[str]
    can_be_template: bool = False


@dataclass(frozen=True, kw_only=True)
class CheckPlan:
    # The checks that run inside the trial. Each has its `name`, `kind` and `operands`.
    checks: list[dict[str, Any]] = field(default_factory=list)
    # If there are any, the trial only imports these functions of `python` checks, and runs no agent.
    functions_to_try: list[str] = field(default_factory=list)
    # The case's folder, and the paths under which the trial has copies of its own.
    case: str
    copies: list[str] = field(default_factory=list)
    search_path: str = ""
    timeout: float = 0.0
    output_limit: int = 0


@dataclass(frozen=True, kw_only=True)
class RunTrial(WorkerMessage):
    item: dict[str, Any]
    cuts: list[str]
    seed: str
    clock: float | None
    # The trial's test session, and the ids of its root span.
    session_id: str
    label: str | None
    attributes: dict[str, Any]
    parent: dict[str, str]
    # Other items' values, for `withhold: other`.
    others: dict[str, dict[str, str]] | None = None
    # Some `prompt:` sites need to know the trial's turns, and others to ask it for the text of its files.
    reports_turns: bool = False
    is_asked: bool = False
    case_folder: str = ""
    # The trial's copies of files that differ from the snapshot: new content in base64, or None if removed.
    file_edits: dict[str, str | None] = field(default_factory=dict)
    checks: CheckPlan | None = None

    @staticmethod
    def _restore(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"checks": CheckPlan(**fields["checks"]) if fields["checks"] else None}


@dataclass(frozen=True)
class Started(WorkerMessage):
    process: int


@dataclass(frozen=True)
class Exited(WorkerMessage):
    status: int


@dataclass(frozen=True, kw_only=True)
class TrialEnd(WorkerMessage):
    # A trial's status, "mistaken" if the case does not fit the code, or "too_early" if it lacks `others`.
    status: str
    output: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    checks: list[CheckResult] = field(default_factory=list)
    changes: str = ""
    error: str | None = None
    # Each mistake has the keys that lead to it in case.yaml, and a message.
    mistakes: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    # Whether a replayed turn has other texts that could as well be its reply.
    several_replies: bool = False
    # The files that the agent read or did not find.
    reads: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    # The variables that it asked for, and whose values HALO had kept from it.
    variables: list[str] = field(default_factory=list)
    misses: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    # What the trial holds in secret variables, as after `load_dotenv`. HALO then hides these too.
    secrets: list[str] = field(default_factory=list)

    def as_failure(self, status: str, error: str) -> "TrialEnd":
        """Overrule the trial's own account, and drop its result."""
        return replace(self, status=status, error=error, output=None, fields={}, metrics={})

    @staticmethod
    def _restore(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"mistakes": [(tuple(keys), text) for keys, text in fields["mistakes"]]}
