"""Find the mistakes in the checks of a case of any kind, before any model is called."""

import glob
import shutil
from dataclasses import replace
from typing import Any

from halo_cli.base.records import Item
from halo_cli.case.checks import Check, checks_of, own_checks, parse_check, refuse_bad_syntax, search_path
from halo_cli.case.kinds.command_checks import RUN_AS_CODE, words_run_as_code
from halo_cli.case.kinds.reader import CaseReader, Rows
from halo_cli.case.model import CHECKS, BaseCase, JudgeSettings, in_case
from halo_plugin.language.checks import ARGUMENT, place_of_shell_line

_NOT_SEEN = {
    ("boundary", "called"): "HALO does not see the tool calls of a closed product.",
    ("boundary", "unchanged"): "HALO does not see the files of a closed product.",
    ("calls", "unchanged"): "a recorded call runs no tool, and so changes no file.",
}


class ChecksReader:
    def __init__(self, reader: CaseReader[Any]) -> None:
        self._reader = reader
        flags = reader.overrides
        self._has_judge = reader.document.data.get("judge") is not None or bool(
            flags.judge or flags.judge_url
        )
        # The `file:line` that names each function of a `python` check.
        self._functions: dict[str, str] = {}

    def find_mistakes(self, rows: Rows) -> None:
        reader, shared = self._reader, self._reader.settings.checks
        for name, spec in shared.items():
            for _, item in rows:
                if not self._is_valid(name, spec, item, reader.where(CHECKS, name), f'check "{name}"'):
                    break
            else:
                self._find_program(name, spec, rows)
        unchecked = []
        for place, item in rows:
            try:
                own = own_checks(item)
            except ValueError as error:
                reader.mistakes.add(place, f'item "{item.id}", field "{CHECKS}": {error}')
                continue
            for name, spec in own.items():
                title = f'item "{item.id}", check "{name}"'
                if name in shared:
                    reader.mistakes.add(place, f"{title}: the case has a check of that name. Rename one.")
                self._is_valid(name, spec, item, place, title)
            if not own:
                unchecked.append((place, item))
        if 0 < len(unchecked) < len(rows) and not (shared or self._has_judge or CHECKS in reader.broken):
            place, item = unchecked[0]
            problem = f'item "{item.id}" has no check, so nothing decides it. Give it one, or add a `judge:`.'
            reader.mistakes.add(place, problem)

    def complete(self, case: BaseCase) -> BaseCase:
        """With checks, the judge does not default to the backbone. Its context is still shown on pages."""
        kinds = frozenset(check.kind for item in case.items for check in checks_of(case.settings, item))
        if kinds and not self._has_judge:
            context = case.settings.judge.context if case.settings.judge else []
            case = replace(case, settings=case.settings.changed(judge=JudgeSettings(context=context)))
        return replace(case, check_kinds=kinds, check_functions=self._functions)

    def _is_valid(self, name: str, spec: Any, item: Item, place: str, title: str) -> bool:
        with self._reader.mistakes.at(place, f"{title}: "):
            check = parse_check(name, spec, item)
            self._fit_to_case(check, item)
            if check.kind == "python":
                self._functions.setdefault(check.operands[0], place)
            return True
        return False

    def _find_program(self, name: str, spec: Any, rows: Rows) -> None:
        """A program that all items need must be installed. A trial may make one that is named by a path."""
        reader = self._reader
        for _, item in rows[:1]:
            check = parse_check(name, spec, item)
            if check.kind != "run" or "/" in check.operands[0]:
                continue
            path = search_path(reader.folder, getattr(reader.settings, "env", {}))
            if not shutil.which(check.operands[0], path=path):
                problem = f'there is no program "{check.operands[0]}". Install it, or give its whole path.'
                reader.mistakes.add(reader.where(CHECKS, name), f'check "{name}": {problem}')

    def _fit_to_case(self, check: Check, item: Item) -> None:
        settings = self._reader.settings
        if problem := _NOT_SEEN.get((settings.kind, check.kind)):
            raise ValueError(f"{problem} Check its output.")
        for word in words_run_as_code(check.operands) if check.kind == "run" else ():
            if set(ARGUMENT.findall(word)) - {"case"}:
                example = """[sh, -c, 'grep -q "$1" out.txt', sh, "{item.answer}"]"""
                raise ValueError(f"{RUN_AS_CODE} {example}")
        if check.kind == "run" and (place := place_of_shell_line(check.operands)):
            refuse_bad_syntax(check.operands[0], check.operands[place])
        # Other files are written for each trial, and only the trial can look for those.
        if check.kind == "unchanged" and not (item.fields.get("files") or getattr(settings, "files", None)):
            folder = in_case(self._reader.folder, settings.workdir or ".")
            for path in check.operands:
                if not glob.glob(path, root_dir=folder, recursive=True):
                    raise ValueError(f"there is no {path} in {folder}.")
