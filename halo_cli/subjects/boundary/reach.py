"""Make the product that a case describes, and open it with the sole use of its test identity."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.subjects.boundary.by_hand import HandProduct
from halo_cli.subjects.boundary.in_python import PythonProduct
from halo_cli.subjects.boundary.journal import CleanupJournal, journal_path, lock_identity
from halo_cli.subjects.boundary.model import ProductSettings
from halo_cli.subjects.boundary.over_http import HttpProduct
from halo_cli.subjects.boundary.placeholders import variables_used
from halo_cli.subjects.boundary.product import Product


def make_product(settings: ProductSettings, folder: Path, where: str, say: Callable[[str], None]) -> Product:
    if settings.http:
        return HttpProduct(settings.http, variables_used(settings))
    if settings.python:
        return PythonProduct(settings.python, folder, where)
    assert settings.by_hand
    return HandProduct(settings.by_hand, str(folder), say)


@contextlib.contextmanager
def open_product(product: Product, settings: ProductSettings, runs: Path) -> Iterator[CleanupJournal]:
    """Lock the identity, open the product and yield the identity's clean-up journal."""
    with lock_identity(settings, product), contextlib.closing(product):
        journal = CleanupJournal(journal_path(runs, settings, product))
        if unlistable := sorted(set(journal.case.get("lists", ())) - product.lists):
            raise BadInput(
                f'An earlier test left work under "{settings.identity.user}", and this case cannot list '
                f"{unlistable[0]}. Run `halo cleanup` first."
            )
        product.open()
        yield journal
