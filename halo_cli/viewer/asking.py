"""What a request's address asks for: a scope, and a page of a list."""

from typing import Any

from starlette.requests import Request

from halo_cli.base.errors import BadInput
from halo_plugin.language.vocabulary import DAILY, TEST


def scope_of(request: Request) -> str:
    return TEST if request.url.path.startswith("/test") else DAILY


def first_row(request: Request, per_page: int) -> int:
    """Return the index of the first row on the page that the request asks for."""
    number = request.query_params.get("page", "1")
    if not (number.isdecimal() and len(number) < 9 and int(number)):
        raise BadInput(f'There is no page "{number}". Pages count from 1.')
    return (int(number) - 1) * per_page


def paging(request: Request, start: int, per_page: int, total: int) -> dict[str, Any]:
    """The addresses of the pages before and after, with the same filters."""
    url, number = request.url.remove_query_params(["span", "turn"]), start // per_page + 1
    return {
        "total": total,
        "previous": f"?{url.include_query_params(page=number - 1).query}" if start else None,
        "next": f"?{url.include_query_params(page=number + 1).query}" if start + per_page < total else None,
    }
