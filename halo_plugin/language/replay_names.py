"""The names that both sides of a replay share."""

# Fields of an item: its recording, and the mark of a trial that only looks for the graph.
RECORDING = "halo_recording"
PROBE = "halo_probe"

# A trial's metrics.
UNRECORDED_READS = "unrecorded_reads"
UNRECORDED_TOOL_CALLS = "unrecorded_tool_calls"

# On every span of a replay: the session that was replayed.
ORIGIN = "halo.replay.origin"


def is_dropped_write(site: str) -> bool:
    """Whether this built-in site is a memory write, which a replay drops in every arm."""
    return site.startswith(
        ("langgraph.store.put", "langgraph.store.delete", "mem0.add", "mem0.update", "mem0.delete")
    )
