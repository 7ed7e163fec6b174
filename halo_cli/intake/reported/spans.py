"""A reported step as rows of the trace store."""

import os
from collections.abc import Sequence
from typing import Any

from halo_cli.intake.reported.steps import KIND, Label, Reference, Step
from halo_plugin.language import vocabulary as v
from halo_plugin.spans.segments import Row
from halo_plugin.spans.sessions import Session

# What these say is what crossed. An action's text is not what came to it, so its crossings are children.
_ARE_CROSSINGS = ("remembered", "outcome", "revised")


def rows_of(
    step: Step, crossings: dict[Label, list[Reference]], said: dict[str, Any], session: Session, agent: str
) -> list[Row]:
    """The step's own span, which holds `said`, and a child for each crossing that it is not itself."""

    def row(span_id: str, label: Label | None, attributes: Row, links: Sequence[Reference]) -> Row:
        site = f"mcp.{step.kind}"
        attributes = {**session.attributes(), v.LABELLED_BY: v.REPORTED, **attributes}
        if label:
            attributes |= {v.SITE: site, v.CHANNEL: label.channel, v.STEP: label.step}
            attributes[v.OCCURRENCE] = session.next_occurrence(site)
        return {
            "trace_id": step.trace_id,
            "span_id": span_id,
            "parent_id": None if span_id == step.span_id else step.span_id,
            "name": site,
            "kind": "internal",
            "start_ns": step.start_ns,
            "end_ns": step.start_ns,
            "agent": agent,
            "status": "unset",
            "status_message": None,
            "attributes": {key: value for key, value in attributes.items() if value is not None},
            "resource": {"service.name": agent},
            "events": [],
            "links": [
                {"trace_id": to.trace_id, "span_id": to.span_id, "attributes": {KIND: to.kind}}
                for to in {link.span_id: link for link in links}.values()
            ],
        }

    own = next(iter(crossings), None) if step.kind in _ARE_CROSSINGS else None
    # A recall gets no operation: the report counts a read where it is used, and would count it twice.
    operation = {"gen_ai.operation.name": "upsert_memory"} if step.kind == "remembered" else {}
    return [
        row(step.span_id, own, {KIND: step.kind, **operation, **said}, step.used),
        *(row(os.urandom(8).hex(), label, {}, links) for label, links in crossings.items() if label != own),
    ]
