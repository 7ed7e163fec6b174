"""The kinds of case whose agent is Python code.

With `kind: python`, the default, it is a function that HALO imports and calls with each item.
With `kind: replay`, each item is a recorded turn, which the agent's own code runs again.
"""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from halo_cli.base.records import Item
from halo_cli.case.code import Code, scan_code
from halo_cli.case.kinds.agent import AgentReader
from halo_cli.case.model import Settings, code_name
from halo_cli.case.recorded import origins_of
from halo_plugin.language.span_names import RECORDING

_WRITES_IN_CODE = "`writes:` needs `kind: command`. In Python, skip the function that writes."


Entry = Annotated[str, code_name("module:function", "For run() in agent.py, write agent:run.")]


class PythonSettings(Settings):
    entry: Entry


class PythonReader(AgentReader[PythonSettings]):
    settings_type = PythonSettings
    has_built_in_sites = True
    how_to_add_a_site = (
        "Declare a site under `sites:` (its `channel`, `at` and `value`), or mark one with "
        "halo_plugin.cross. For an agent on LangChain, LangGraph or mem0, `arms: [M->A]` is enough."
    )

    def read_code(self) -> Code:
        return scan_code(self.folder, self.settings.entry, self.mistakes)

    def check_own_keys(self) -> None:
        for name, spec in self.settings.sites.items():
            if "writes" in spec:
                self.mistakes.add(self.where("sites", name, "writes"), _WRITES_IN_CODE)

    def find_origins(self, items: Sequence[Item]) -> tuple[str, ...]:
        if self.settings.kind == "python" and not any(RECORDING in item.fields for item in items):
            return ()
        return origins_of(items, self.where)


class ReplayCaseSettings(PythonSettings):
    kind: str = Field(default="replay", exclude=True)
    # The agent is started by `entry` or by `command`.
    entry: Entry = ""


class ReplayReader(PythonReader):
    settings_type = ReplayCaseSettings

    def read_code(self) -> Code:
        code = super().read_code()
        # The code of a recorded agent lies elsewhere, and may mark sites of its own.
        code.all_named = False
        return code

    def check_own_keys(self) -> None:
        super().check_own_keys()
        if not (self.settings.entry or self.settings.command or self.broken & {"entry", "command"}):
            self.mistakes.add(self.where(), 'say how the agent is started, with "entry" or "command".')
