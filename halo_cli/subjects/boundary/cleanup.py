"""`halo cleanup`: finish what an interrupted boundary test left undone."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.subjects.boundary.cleaner import Keeper
from halo_cli.subjects.boundary.journal import Ledger, ledger_path, ledger_paths
from halo_cli.subjects.boundary.model import KINDS, BoundaryCase, Reach
from halo_cli.subjects.boundary.product import Product
from halo_cli.subjects.boundary.reach import make_product, opened
from halo_cli.subjects.boundary.messages import OTHER_OWNERS

Say = Callable[[str], None]


def clean_all(runs: Path, say: Say, report: Say) -> bool:
    """Whether nothing remains. One product's trouble does not keep the others from being cleaned."""
    paths, clean = ledger_paths(runs), True
    if not paths:
        report(f"Nothing to clean up in {runs}.")
    for path in paths:
        try:
            clean &= _clean_journalled(path, runs, say, report)
        except (BadInput, Stopped) as error:
            say(str(error))
            clean = False
    return clean


def clean_case(case: BoundaryCase, runs: Path, say: Say, report: Say) -> bool:
    """With the case's requests as they are now, so that one that was wrong can be corrected."""
    product = make_product(case.settings, case.folder, case.where("python"), say)
    if not ledger_path(runs, case.settings, product).exists():
        report(f"Nothing to clean up in {runs} for this product and identity.")
        return True
    return _clean(case.name, product, case.settings, runs, say, report)


def _clean_journalled(path: Path, runs: Path, say: Say, report: Say) -> bool:
    if not (case := Ledger(path).case):
        return True  # Its run has not got as far as a first line.
    try:
        name, folder, reach = case["name"], Path(case["folder"]), Reach.model_validate(case["reach"])
    except (ValidationError, KeyError, TypeError):
        raise BadInput(f"{path} does not say how to reach the product. Run `halo cleanup CASE`.") from None
    product = make_product(reach, folder, str(folder), say)
    if ledger_path(runs, reach, product) != path:
        raise BadInput(
            f"{name}: http.url leads to another address than in the test. Set its variable as it was."
        )
    return _clean(name, product, reach, runs, say, report)


def _clean(name: str, product: Product, reach: Reach, runs: Path, say: Say, report: Say) -> bool:
    with opened(product, reach, runs) as ledger:
        keeper = Keeper(product, ledger, reach, say)
        remains = keeper.finish()
    if keeper.saw_other_owners:
        say(f"Warning: {OTHER_OWNERS}")
    if remains:
        report(f"{name}: not clean. Remove what remains in the product, then run `halo cleanup` again.")
    elif unseen := [kind for kind in KINDS if kind not in product.lists]:
        report(f"{name}: nothing listed remains, but the case cannot list {' or '.join(unseen)}.")
    else:
        report(f"{name}: clean. The product lists nothing that the test made.")
    return not remains
