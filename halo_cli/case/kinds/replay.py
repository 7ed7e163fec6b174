"""`kind: replay`: each item is a recorded turn, which the agent's own code runs again."""

from pydantic import Field

from halo_cli.case.code import Code
from halo_cli.case.kinds.python import Entry, PythonReader, PythonSettings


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
