"""The one table of the kinds of case, and which of them a case file is."""

from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.case.document import Document
from halo_cli.case.kinds.boundary_checks import BoundaryReader
from halo_cli.case.kinds.calls import CallsReader
from halo_cli.case.kinds.command_checks import CommandReader
from halo_cli.case.kinds.python import PythonReader, ReplayReader
from halo_cli.case.kinds.reader import CaseReader
from halo_cli.case.validation import described
from halo_plugin.language.suggest import nearest, suggest

READERS: dict[str, type[CaseReader[Any]]] = {
    "python": PythonReader,
    "command": CommandReader,
    "replay": ReplayReader,
    "calls": CallsReader,
    "boundary": BoundaryReader,
}


def kind_of(document: Document) -> str:
    """Return the case's `kind:`, or the kind that its other keys show. Raises BadInput.

    The kind decides which keys are known, so a mistake in it is reported alone.
    """
    data = document.data
    stated = data.get("kind")
    if stated is not None:
        if str(stated) not in READERS:
            advice = suggest(str(stated), READERS)
            raise BadInput(f"{document.where('kind')}: no case has the kind {described(stated)}. {advice}")
        return str(stated)
    for key, value in data.items():
        is_kind_misspelt = key != "kind" and (key.lower() == "type" or nearest(key, ["kind"]))
        if is_kind_misspelt and str(value).lower() in READERS:
            raise BadInput(f'{document.where(key)}: unknown key "{key}". Did you mean "kind"?')
    if data.keys() & {"identity", "controls"}:
        return "boundary"
    if data.get("command") or data.get("workdir"):
        return "replay"
    return "python"
