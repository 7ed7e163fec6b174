"""Opening a product with the sole use of its test identity."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.subjects.boundary.by_hand import HandProduct
from halo_cli.subjects.boundary.in_python import PythonProduct
from halo_cli.subjects.boundary.journal import Ledger, holding_identity, ledger_path
from halo_cli.subjects.boundary.model import Reach
from halo_cli.subjects.boundary.over_http import HttpProduct
from halo_cli.subjects.boundary.product import Product
from halo_cli.subjects.boundary.secrets import variables_used


def make_product(reach: Reach, folder: Path, where: str, say: Callable[[str], None]) -> Product:
    if reach.http:
        return HttpProduct(reach.http, variables_used(reach))
    if reach.python:
        return PythonProduct(reach.python, folder, where)
    assert reach.by_hand
    return HandProduct(reach.by_hand, str(folder), say)


@contextlib.contextmanager
def opened(product: Product, reach: Reach, runs: Path) -> Iterator[Ledger]:
    """Yields the identity's journal, with whatever an earlier test left unfinished."""
    with holding_identity(reach, product), contextlib.closing(product):
        ledger = Ledger(ledger_path(runs, reach, product))
        if blind := sorted(set(ledger.case.get("lists", ())) - product.lists):
            raise BadInput(
                f'An earlier test left work under "{reach.identity.user}", and this case cannot list '
                f"{blind[0]}. Run `halo cleanup` first."
            )
        product.open()
        yield ledger
