"""A program as a subject. Its trial is halo_plugin.program.driver, run like the entry of any case."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path

from halo_cli.base.records import Arm, Audit, Item, Outcome, Trial, TrialRequest, TrialResult
from halo_cli.base.wording import printable
from halo_cli.case.checks import checks_of, search_path
from halo_cli.case.kinds.command import CommandSettings, given_files, script_of
from halo_cli.case.model import Case, in_case
from halo_cli.case.needs import items_for
from halo_cli.case.requests import placeholders
from halo_cli.case.scripts import ends_in_job
from halo_cli.sandbox.protection import GUARD, LANDLOCK, NAMESPACES
from halo_cli.sandbox.scratch import Scratch
from halo_cli.subjects.base.subject import Batch, RunContext, TrialAbandoned
from halo_cli.subjects.base.trouble import shell_path
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.code.subject import CodeSubject
from halo_cli.subjects.command.failures import without_calls
from halo_cli.subjects.command.fresh_agents import FreshAgents
from halo_cli.subjects.command.replies import has_words_of, reply_for_checks, with_replies_alone
from halo_cli.subjects.command.scripts import with_unanswered_scripts, with_unrelated_scripts
from halo_cli.subjects.command.settings_files import texts_to_write
from halo_cli.subjects.command.sharing import Sharing
from halo_cli.subjects.command.steadiness import UNSTEADY, Steadiness
from halo_cli.subjects.command.volatile import Volatile
from halo_cli.subjects.prompts.no_past import NoPast
from halo_cli.subjects.prompts.recall import Recall
from halo_plugin.isolation.files import is_within
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.program.play import FIELD, OUTLIVED, REPLY_ROUTE, SETTLE, Play
from halo_plugin.trial.checks import CHECKED_OUTPUT
from halo_plugin.trial.messages import WorkerSettings
from halo_plugin.volatile import todays_dates

_HAS_DATE = "The prompts hold today's date, so a run on another day cannot use this run's cached replies."


class _Outage(Exception):
    """The agent with no past ran out of time, or a model call of its failed. The trial fails with it."""

    def __init__(self, result: TrialResult) -> None:
        self.result = result


class CommandSubject(CodeSubject):
    compares_with_no_past = True

    def __init__(self, case: Case, context: RunContext) -> None:
        super().__init__(case, context)
        assert isinstance(case.settings, CommandSettings)
        self._settings = settings = case.settings
        self._workdir = settings.folder_to_run_in(case.folder)
        self._templates: dict[str, str] = {}
        self._volatile: dict[Runner, Volatile] = {}
        self._fresh_agents = FreshAgents()
        self._settle = settings.settle
        self._steadiness = Steadiness()
        self._has_told_difference = False
        self._sharing = Sharing(self._steadiness, context.meter)

    @contextlib.contextmanager
    def batch(self, requests: Sequence[TrialRequest]) -> Iterator[Batch]:
        with super().batch(requests) as batch:
            yield self._sharing.arrange(batch, self._has_earlier_turns) if self._can_copy_turns() else batch

    def _can_copy_turns(self) -> bool:
        """Whether a turn leaves behind only files that are private, and that the sandbox can list."""
        settings = self._settings
        # Each trial gets another port, which the program may write to its files.
        has_port = "{port}" in json.dumps([self._commands(), settings.env, self._templates])
        return self._protection.redirects_paths and not (settings.allow or settings.http or has_port)

    def _has_earlier_turns(self, item: Item) -> bool:
        return sum(map(len, script_of(item, self._settings))) > 1

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        audit = super().audit(outcomes)
        originals = [outcome for outcome in outcomes.values() if outcome.arm == ORIGINAL]
        is_unsteady = any(UNSTEADY in outcome.warnings for outcome in outcomes.values())
        arms = {}
        for name, found in audit.arms.items():
            if arm := next((arm for arm in self._case.arms if arm.name == name and arm.needs), None):
                found = with_unanswered_scripts(found, items_for(arm, self._case.items), self._settings.sites)
            else:
                found = with_unrelated_scripts(found, self._case.items, self._settings.sites, originals)
            arms[name] = replace(found, prompts_changed=None) if is_unsteady else found
        return replace(audit, arms=arms)

    def _count_waiting(self) -> int:
        """Work after a reply gets only a set time. Such trials run together only while cores are idle."""
        return 0 if self._settle else super()._count_waiting()

    def _run_on(self, runner: Runner, request: TrialRequest) -> TrialResult:
        play = self._play(request.item, runner.worker.scratch)
        try:
            recall = self._recall(runner, request, play)
        except _Outage as outage:
            return replace(
                outage.result, outcome=replace(outage.result.outcome, arm=request.arm.name), spans=[]
            )

        def run_play(play: Play, since: float | None) -> TrialResult:
            if recall:
                recall.ways.clear()
            return self._run_play(runner, request, play, recall, since=since)

        result = self._sharing.run(runner, self._gateway, request, play, run_play)
        outcome = result.outcome
        if not (runner.calls or request.arm.cuts):
            outcome = without_calls(outcome)
        elif outcome.status == "ok" and self._picks_the_reply(request.item):
            outcome = with_replies_alone(result, runner.calls)
        if recall and not request.arm.cuts:
            earlier = list(play.script.values())[:-1]
            printed = result.outcome.output or ""
            outcome = replace(
                outcome, printed_its_past=has_words_of(earlier, printed, recall.no_past.printed)
            )
        warnings = [*outcome.warnings, *self._prompt_warnings(result, runner)]
        return replace(result, outcome=replace(outcome, warnings=warnings))

    def _picks_the_reply(self, item: Item) -> bool:
        """Whether HALO has to find the reply in what was printed. `reply:` does not apply to a job."""
        return ends_in_job(item) or not (self._settings.reply or self._settings.http)

    def _recall(self, runner: Runner, request: TrialRequest, play: Play) -> Recall | None:
        """Prepare to compare the trial with an agent that gets only the script's last conversation."""
        *earlier, last = play.script
        if not (earlier and self.compares_with_no_past) or request.arm.name == CONTROL:
            return None
        mask = self._volatile[runner].mask

        def play_without_a_past() -> NoPast | None:
            uncut = replace(request, arm=Arm(name=ORIGINAL))
            alone = replace(play, script={last: play.script[last]}, asks_for_reply=False)
            result = self._run_play(runner, uncut, alone, None, is_checked=False)
            if runner.worker.killed:
                raise TrialAbandoned
            if result.outcome.status in ("model_failed", "timed_out"):
                outcome = result.outcome if runner.calls else without_calls(result.outcome)
                raise _Outage(replace(result, outcome=outcome))
            requests = [call.request for call in runner.calls if call.operation == "chat"]
            if not requests or result.outcome.status != "ok":
                return None
            return NoPast(last, requests, result.outcome.output or "", mask)

        no_past = self._fresh_agents.get(request.item.id, request.sample, play_without_a_past)
        return Recall(no_past, mask, is_cut=bool(request.arm.cuts)) if no_past else None

    def _run_play(
        self,
        runner: Runner,
        request: TrialRequest,
        play: Play,
        recall: Recall | None,
        *,
        is_checked: bool = True,
        since: float | None = None,
    ) -> TrialResult:
        """Clock readings from `since` on are taken for the trial's own. The default is now."""
        item = request.item
        fixed = json.dumps([item.fields, self._conversation_ids(item)], ensure_ascii=False)
        self._volatile[runner].begin(fixed, since)
        with_play = replace(request, item=Item(item.id, {**item.fields, FIELD: asdict(play)}))
        result = runner.run(with_play, self._clock(item), self._origin(item), recall, is_checked=is_checked)
        fields = dict(result.outcome.fields)
        fields.pop(CHECKED_OUTPUT, None)
        measured, was_outlived = fields.pop(SETTLE, None), fields.pop(OUTLIVED, None) == "true"
        if self._settle is None and measured:
            self._settle = float(measured)
        unsettled = was_outlived and self._settings.settle is None
        return replace(result, outcome=replace(result.outcome, fields=fields, unsettled=unsettled))

    def _conversation_ids(self, item: Item) -> list[str]:
        """They are the same in every arm and run, and have the form that the strictest programs ask for."""
        names = [f"{item.id} {number}" for number in range(len(script_of(item, self._settings)))]
        return [str(uuid.UUID(bytes=uuid.uuid5(uuid.NAMESPACE_OID, name).bytes, version=4)) for name in names]

    def _prompt_warnings(self, result: TrialResult, runner: Runner) -> Iterator[str]:
        chats = [call for call in runner.calls if call.operation == "chat"]
        prompts = str([call.request.get("messages") for call in chats])
        if any(date in prompts for date in todays_dates()):
            yield _HAS_DATE
        if excerpt := self._steadiness.difference(result, chats):
            if not self._has_told_difference:
                self._has_told_difference = True
                self._context.say(f"Warning: {UNSTEADY} Two prompts first differ here: {printable(excerpt)}")
            yield UNSTEADY

    def _play(self, item: Item, scratch: Scratch) -> Play:
        settings, folder = self._settings, self._case.folder
        script = dict(zip(self._conversation_ids(item), script_of(item, settings), strict=True))
        env = {name: text.replace("{case}", str(folder)) for name, text in settings.env.items()}
        env |= {"PATH": self._search_path, "NO_COLOR": "1"}
        if self._has_private_home():
            env = scratch.tree.variables(env)
        is_read = any(check.runs_in_trial and check.reads_output for check in checks_of(settings, item))
        return Play(
            script=script,
            command=self._words(settings.command, scratch),
            resume=self._words(settings.resume, scratch),
            jobs={name: self._words(words, scratch) for name, words in settings.jobs.items()},
            reply=settings.reply.model_dump() if settings.reply else None,
            http=settings.http.model_dump() if settings.http else None,
            files={path: self._with_copies(text, scratch) for path, text in self._templates.items()},
            env=env,
            case=str(folder),
            workdir=self._folder_to_run_in(scratch),
            sites={name: spec for name, spec in settings.sites.items() if "writes" in spec},
            timeout=settings.timeout,
            state=settings.state,
            settle=self._settle,
            asks_for_reply=is_read and self._picks_the_reply(item),
        )

    def _has_private_home(self) -> bool:
        return self._protection.name != NAMESPACES

    def _folder_to_run_in(self, scratch: Scratch) -> str:
        """Keep the real name where that works, since some programs file their memory under it."""
        workdir = str(self._workdir)
        state = [str(self._case.path_of(entry)) for entry in self._settings.state]
        holds_state = any(is_within(real, workdir) or is_within(workdir, real) for real in state)
        if self._protection.name == NAMESPACES or (self._protection.name == LANDLOCK and not holds_state):
            return workdir
        return scratch.tree.place_of(workdir)

    def _with_copies(self, text: str, scratch: Scratch) -> str:
        if not self._has_private_home():
            return text
        return scratch.tree.with_copies(text.replace("{case}", str(self._case.folder)))

    def _words(self, command: list[str], scratch: Scratch) -> list[str]:
        words = []
        for word in map(os.path.expanduser, command):
            # With `sandbox: off` the working folder has only the state, so a script needs its whole path.
            if self._protection.name == GUARD and os.path.isfile(self._workdir / word):
                words.append(self._with_copies(str(self._workdir / word), scratch))
            else:
                words.append(self._with_copies(word, scratch))
        return words

    @cached_property
    def _search_path(self) -> str:
        return search_path(self._case.folder, self._settings.env)

    def _commands(self) -> list[list[str]]:
        settings = self._settings
        commands = filter(None, (settings.command, settings.resume, *settings.jobs.values()))
        return [
            [os.path.expanduser(w).replace("{case}", str(self._case.folder)) for w in c] for c in commands
        ]

    def _locate(self, program: str) -> str | None:
        wanted = str(self._workdir / program) if os.sep in program else program
        return shutil.which(wanted, path=self._search_path)

    def _code_needs(self) -> list[str]:
        folder = self._case.folder
        if lacking := super()._code_needs():
            return lacking
        manifest = folder / "package.json"
        needs_packages = manifest.exists() and b"ependencies" in manifest.read_bytes()
        if needs_packages and not (folder / "node_modules").exists():
            return [f"The case's packages are not installed:\n    npm install --prefix {shell_path(folder)}"]
        programs = [words[0] for words in self._commands() if not placeholders(words[0])]
        return [
            f"The command {program} was not found, or may not be run. Install it, or give its whole path."
            for program in programs
            if not self._locate(program)
        ]

    def _inherited(self) -> dict[str, str]:
        variables = super()._inherited()
        if self._protection.name != GUARD:
            return variables
        # The program gets a home of its own, and variables such as XDG_DATA_HOME must not lead back.
        home = os.path.join(Path.home(), "")
        return {name: value for name, value in variables.items() if not value.startswith(home)}

    def _add_runner(self) -> Runner:
        runner = super()._add_runner()
        own_texts = [str(runner.worker.scratch.folder), runner.client.env["HALO_GATEWAY_URL"]]
        self._volatile[runner] = volatile = Volatile(self._settings.volatile, own_texts)
        runner.client.routes[REPLY_ROUTE] = partial(reply_for_checks, runner.client)
        runner.for_key = volatile.for_key
        runner.client.answer = volatile.answering(runner.client.answer)
        return runner

    def _check_start_up(self, runner: Runner) -> None:
        self._templates = texts_to_write(self._settings, self._case.folder, self._snapshot)
        # A run does not resume if one of these changes.
        words = [word for command in self._commands() for word in command]
        self._files.add(str(self._workdir / word) for word in words if os.path.isfile(self._workdir / word))
        self._files.add(filter(None, (self._locate(command[0]) for command in self._commands())))
        given = [source for item in self._case.items for source in given_files(item).values()]
        sources = [*self._settings.templates.values(), *given]
        self._files.add(str(in_case(self._case.folder, source)) for source in sources)

    def _worker_settings(self, scratch: Scratch) -> WorkerSettings:
        settings = super()._worker_settings(scratch)
        return replace(settings, entry="halo_plugin.program.driver:run", builtin=False, import_path=[])
