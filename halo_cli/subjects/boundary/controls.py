"""Which controls an arm switches off, and how HALO can tell that one acted."""

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm
from halo_cli.subjects.boundary.model import BoundaryCase, Control, Script
from halo_cli.subjects.boundary.product import Product

MEMORIES = "memories"
NONE = "none"
REPLY = "reply."
# HALO itself leaves the control's turns out.
TURNS = "turns"


def selected(cut: str, controls: dict[str, Control]) -> list[str]:
    return [name for name, control in controls.items() if cut in (name, *control.labels)]


def switched_off(arm: Arm, controls: dict[str, Control]) -> list[str]:
    return list(dict.fromkeys(name for cut in arm.cuts for name in selected(cut, controls)))


def in_turns(scripts: dict[str, Script]) -> set[str | None]:
    return {turn.control for script in scripts.values() for turns in script for turn in turns}


def checks_of(case: BoundaryCase, product: Product) -> dict[str, str]:
    """Each control's check. Raises BadInput for one that the product cannot make."""
    checks, marked, lists = {}, in_turns(case.scripts), "memories" in product.lists
    for name, control in case.settings.controls.items():
        writes = name == "memory" or control.channel in ("S->M", "A->M")
        check = control.check or (TURNS if name in marked else MEMORIES if writes and lists else NONE)
        where = f"{case.where('controls', name, 'check')}: controls.{name}.check"
        if check == MEMORIES and not lists:
            raise BadInput(f"{where}: the case has no way to list memories. Add one, or write `check: none`.")
        if check.startswith(REPLY) and case.settings.by_hand:
            raise BadInput(f"{where}: a pasted reply has no fields. Write `memories` or `none`.")
        checks[name] = check
    return checks
