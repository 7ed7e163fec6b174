"""Cut what crossed inside a tool or a memory call, which a replay answers without running it."""

from collections.abc import Mapping
from typing import Any

from halo_plugin.integrations.mem0 import memories_in
from halo_plugin.language import span_names as names
from halo_plugin.language import vocabulary as v
from halo_plugin.language.sites import BUILT_IN_PREFIXES, Site, build_site
from halo_plugin.language.text import parsed
from halo_plugin.language.values import plain
from halo_plugin.replay.rewriting import Rewriting
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.recording import untagged


def cross_inside(call: InterceptedCall, crossings: list[dict[str, Any]], sites: Mapping[str, Site]) -> None:
    """Pass each recorded value through the gate, and take what is withheld out of the call's answer."""
    recorded = call.answer
    for entry in crossings:
        site, value = _site(call, entry, sites), _value(entry)
        attributes = {**call.session.attributes(), names.OPERATION: entry["operation"]}
        span = call.gate.recorder.start(site.name, attributes, parent=call.spans[0].context)
        _, [handed] = call.cross(span, site, [value], text=entry["text"])
        if span.attributes.get(v.CUT_CHANGED):
            rewriting = Rewriting(value, handed, recorded)
            call.answer = rewriting.apply(call.answer)
            if entry["reworded"] or not rewriting.is_complete:
                span.attributes[names.CUT_MISSED] = True
            if plain(rewriting.apply(recorded)) == plain(recorded):
                span.attributes |= {v.CUT_CHANGED: False, v.CUT_WITHHELD: []}
        span.end()


def _site(call: InterceptedCall, entry: dict[str, Any], declared: Mapping[str, Site]) -> Site:
    name = entry["site"]
    if name.startswith(BUILT_IN_PREFIXES):
        family, _, place = name.partition("/")
        is_read = entry["operation"] in ("search_memory", "retrieval")
        label = "M->A" if is_read else entry["channel"] or entry["step"]
        return call.observer.labels.site(family, place, label, in_trial=True)
    # A site that is marked in the tool's own code is known only from the recording.
    return declared.get(name) or build_site(name, {"channel": entry["channel"], "step": entry["step"]})


def _value(entry: dict[str, Any]) -> Any:
    """What the site would pass through the gate if the tool ran."""
    family = entry["site"].partition("/")[0]
    found = untagged(entry["result"] or "null")
    if found and family == "langgraph.store.get":
        return found["value"]
    if found and family == "langgraph.store.search":
        return [item["value"] for item in found]
    if found and family == "langchain.retriever":
        return [document["page_content"] for document in found]
    if found and family.startswith("mem0."):
        return memories_in(found, family.removeprefix("mem0."))
    if entry["text"].startswith(("[", "{")) or entry["text"] == "null":
        return parsed(entry["text"])
    return entry["text"]
