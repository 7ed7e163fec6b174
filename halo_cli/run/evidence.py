"""The stages of a run that need the subject: run the trials that the folder lacks, and audit them all."""

import contextlib
import threading
from dataclasses import asdict, dataclass
from typing import Any

from halo_cli.base.progress import progress_bar, say
from halo_cli.base.records import Audit, Outcome, Trial
from halo_cli.case.model import BaseCase, Case
from halo_cli.judge.power import warn_if_too_few
from halo_cli.results.folder import RunFolder
from halo_cli.results.manifest import make_manifest
from halo_cli.run.trouble import describe_failure
from halo_cli.subjects.base.plan import plan_trials
from halo_cli.subjects.base.subject import RunContext, Subject
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_cli.subjects.boundary.subject import open_boundary_subject
from halo_cli.subjects.code.subject import open_code_subject
from halo_plugin.language.vocabulary import TEST
from halo_plugin.spans.segments import SegmentWriter

_UPGRADED = "HALO, Python or the agent's installed packages changed while this run was paused."


@dataclass(frozen=True, kw_only=True)
class Evidence:
    outcomes: dict[Trial, Outcome]
    audit: Audit
    notes: list[str]
    warnings: list[str]


def gather_evidence(case: Case | BoundaryCase, folder: RunFolder, setup: RunContext) -> Evidence:
    with _open_subject(case, setup) as subject:
        current = make_manifest(case, setup.name, subject.files_read())
        manifest = folder.begin(current, case.items, case.folder)
        # The replay of one turn claims nothing of other inputs.
        one_turn = case.is_replay and len(case.items) == 1
        too_few = None if one_turn else warn_if_too_few(len(case.items), len(case.arms))
        for warning in filter(None, [*case.warnings, *subject.warnings(), too_few]):
            say(f"Warning: {warning}")
        outcomes = _run_trials(case, subject, folder, manifest, setup)
        audit = subject.audit(outcomes)
        warnings = [
            *subject.warnings(),
            *sorted({text for each in outcomes.values() for text in each.warnings}),
        ]
        if manifest["versions"] != current["versions"]:
            warnings.append(_UPGRADED)
        return Evidence(outcomes=outcomes, audit=audit, notes=subject.notes(), warnings=warnings)


def _open_subject(case: Case | BoundaryCase, setup: RunContext) -> contextlib.AbstractContextManager[Subject]:
    if isinstance(case, BoundaryCase):
        return open_boundary_subject(case, setup)
    return open_code_subject(case, setup)


def _run_trials(
    case: BaseCase, subject: Subject, folder: RunFolder, manifest: dict[str, Any], setup: RunContext
) -> dict[Trial, Outcome]:
    stored, planned = folder.outcomes(), plan_trials(case)
    # An outage says nothing of the agent, so those trials get another go. A crash is the agent's result.
    outages = ("model_failed", "product_failed")
    outcomes = {
        each: stored[each] for each in planned if each in stored and stored[each].status not in outages
    }
    if stored:
        say(f"{setup.name}: {len(outcomes)} of {len(planned)} trials are done already.")
    writer, lock, statuses = SegmentWriter(setup.traces / TEST), threading.Lock(), {"ok"}
    # A live bar would draw over the prompts of a test by hand.
    live = not (isinstance(case, BoundaryCase) and case.settings.by_hand)
    with progress_bar("Trials", live=live) as progress, contextlib.closing(writer):

        def record(outcome: Outcome, spans: list[dict[str, Any]]) -> None:
            with lock:
                if not (files := subject.files_read()).keys() <= manifest["code"].keys():
                    manifest["code"] = dict(sorted((files | manifest["code"]).items()))
                    folder.write("manifest.json", manifest)
                # Spans first: a trial that counts as finished can always be audited.
                writer.append(spans)
                folder.outputs.append(asdict(outcome))
                outcomes[outcome.trial] = outcome
                if outcome.status not in statuses:
                    # At once, so that nobody waits for a whole run of the same failure.
                    statuses.add(outcome.status)
                    say(describe_failure(case, outcome))
                progress(len(outcomes), len(planned))

        progress(len(outcomes), len(planned))
        subject.run([trial for trial in planned if trial not in outcomes], record)
    return outcomes
