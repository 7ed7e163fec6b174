"""The attributes that only built-in spans have."""

OPERATION = "gen_ai.operation.name"
ERROR_TYPE = "error.type"
RECORD_COUNT = "gen_ai.memory.record.count"

# On the root span of a turn: "langgraph" or "langchain".
TURN = "halo.turn"
GRAPH = "halo.graph.name"
NODES = "halo.graph.nodes"
NODE = "halo.node"

# Only where text is kept. Each is JSON that `recording.revive` reads.
REQUEST = "halo.recorded.request"
RESULT = "halo.recorded.result"
HISTORY = "halo.recorded.history"
# Plain JSON: the `words` that started the process, and its `folder`.
COMMAND = "halo.recorded.command"

# On a link: "identity", "content" or "order".
LINK_BASIS = "halo.link.basis"
