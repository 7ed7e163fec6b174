"""Put the built-in sites in place."""

from collections.abc import Iterable, Sequence

from halo_plugin.integrations import langchain, langgraph, langgraph_store, mem0, openai
from halo_plugin.language.sites import Site
from halo_plugin.tracking import threads
from halo_plugin.tracking.labels import Labels
from halo_plugin.tracking.observer import Observer


def install_built_in(declared: Sequence[Site], in_code_labels: Iterable[str] = ()) -> Observer:
    """They do nothing while no gate is active. `observer.patches.undo()` takes them away."""
    observer = Observer(Labels(declared, in_code_labels))
    threads.install(observer.patches)
    for library in (langchain, langgraph, langgraph_store, mem0, openai):
        library.install(observer)
    return observer
