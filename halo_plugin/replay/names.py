"""The names that both sides of a replay share."""

# Fields of an item: its recording, and the mark of a trial that only looks for the graph.
RECORDING = "halo_recording"
PROBE = "halo_probe"

# A trial's metrics.
UNRECORDED_READS = "unrecorded_reads"
UNRECORDED_TOOL_CALLS = "unrecorded_tool_calls"

# On every span of a replay: the session that was replayed.
ORIGIN = "halo.replay.origin"
