"""Put the built-in sites in place. To support another library, add its module to INTEGRATIONS."""

from collections.abc import Iterable, Sequence

from halo_plugin.integrations import (
    chroma,
    crewai,
    deepagents,
    google_adk,
    google_genai,
    langchain,
    langgraph,
    langgraph_store,
    mem0,
    openai_agents,
    other_clients,
    pydantic_ai,
    stainless,
    threads,
)
from halo_plugin.language.sites import Site
from halo_plugin.tracking.labels import Labels
from halo_plugin.tracking.observer import Observer

# The module for each library has `install(observer)`. It never imports the library, which may be absent.
INTEGRATIONS = (
    *(threads, stainless, google_genai, other_clients),
    *(langchain, langgraph, langgraph_store, deepagents, openai_agents, pydantic_ai, google_adk, crewai),
    *(mem0, chroma),
)


def install_built_in(declared: Sequence[Site], in_code_labels: Iterable[str] = ()) -> Observer:
    """Install every integration. They do nothing without an active gate; `patches.undo()` removes them."""
    observer = Observer(Labels(declared, in_code_labels))
    for integration in INTEGRATIONS:
        integration.install(observer)
    return observer
