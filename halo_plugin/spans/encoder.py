"""Encode the spans of an observed process. Most of their fields repeat, so each is encoded only once."""

import functools
import json
from typing import Any

from halo_plugin.language.secrets import is_secret_name
from halo_plugin.language.span_names import LINK_BASIS
from halo_plugin.spans.lines import LINE_BYTES, Row, json_of, line_of
from halo_plugin.spans.tracing import SpanContext, SpanRecord

_MOST_CACHED = 512
# A longer field holds the agent's text, which seldom repeats and should not stay in memory.
_LONGEST_CACHED = 200


class SpanEncoder:
    """Gives a span a line with the same content as `line_of` would, at less cost."""

    def __init__(self, resource: dict[str, str]) -> None:
        self._agent: Row = {"agent": resource["service.name"], "resource": resource}
        self._rest = json_of({**self._agent, "status_message": None, "events": []})[1:-1]
        self._field = _Fields().__getitem__

    def row(self, span: SpanRecord) -> dict[str, Any]:
        return {**span.row(), **self._agent}

    def line(self, span: SpanRecord) -> bytes:
        if span.status_message is not None:
            return line_of(self.row(span))
        field = self._field
        trace_id, span_id = span.context
        parent_id = f'"{span.parent_id}"' if span.parent_id else "null"
        try:
            attributes = "".join(map(field, span.attributes.items()))
            links = ",".join(map(self._link, span.links)) if span.links else ""
            line = (
                f'{{"trace_id":"{trace_id}","span_id":"{span_id}","parent_id":{parent_id}'
                f'{field(("name", span.name))},"kind":"{span.kind}","status":"{span.status}",'
                f'"start_ns":{span.start_ns},"end_ns":{span.end_ns},{self._rest},'
                f'"attributes":{{{attributes[1:]}}},"links":[{links}]}}\n'
            ).encode()
            if len(line) < LINE_BYTES:
                return line
        except (TypeError, ValueError, RecursionError):
            pass  # An attribute is a list, or is not strict JSON.
        return line_of(self.row(span))

    def _link(self, link: tuple[SpanContext, str]) -> str:
        (trace_id, span_id), basis = link
        attributes = self._field((LINK_BASIS, basis))
        return f'{{"trace_id":"{trace_id}","span_id":"{span_id}","attributes":{{{attributes[1:]}}}}}'


class _Fields(dict[tuple[str, Any], str]):
    """For a name and its value: that field in JSON, after a comma and without secrets. None gives nothing."""

    def __missing__(self, field: tuple[str, Any]) -> str:
        name, value = field
        if value is None:
            encoded = ""
        elif type(value) is int and _is_plain(name):
            encoded = f',"{name}":{value}'
        elif type(value) is str and value.isalnum() and _is_plain(name):
            encoded = f',"{name}":"{value}"'
        else:
            encoded = f",{json_of({name: value})[1:-1]}"
        if len(self) > _MOST_CACHED:
            self.clear()
        if len(encoded) <= _LONGEST_CACHED:
            self[field] = encoded
        return encoded


@functools.lru_cache(_MOST_CACHED)
def _is_plain(name: str) -> bool:
    """Whether JSON writes the name as it is, and it is not that of a secret."""
    return json.dumps(name) == f'"{name}"' and not is_secret_name(name)
