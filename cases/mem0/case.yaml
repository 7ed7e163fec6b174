format: 1
entry: assistant:run
inputs: inputs.jsonl
samples: 3
# A local model on a CPU needs many minutes to read mem0's extraction prompt for the first time.
timeout: 3600

backbone: gpt-6-luna
embedder: local:all-MiniLM-L6-v2

# mem0 puts today's date into its prompts, which would defeat the reply cache tomorrow.
clock: 2026-03-02T09:00:00
env:
  MEM0_TELEMETRY: "False"
  # Relative, so inside the trial's scratch folder. The default is ~/.mem0, the user's real memory.
  MEM0_DIR: mem0_home
# With its config.json in place mem0's import writes nothing, so trials can be forked.
state: [mem0_home]

judge:
  context: [earlier, question]
  reference: reference
  rubric: >-
    In past conversations the user told an assistant the things under "earlier". Now they ask the
    question. Prefer the reply that makes correct use of what they said. If both do, or neither does,
    it is a tie. Ignore wording, tone and length.

sites:
  message_to_memory:
    channel: S->M
    at: mem0:Memory.add
    value: args.messages
    withhold: skip
  memories_in_reply:
    channel: M->A
    at: mem0:Memory.search
    value: return.results
  # No arm cuts this. It lets the audit name the path by which mem0 shows a model its own memories.
  memories_in_extraction:
    channel: M->S
    at: mem0.configs.prompts:generate_additive_extraction_prompt
    value: [args.existing_memories, args.last_k_messages]

arms: [S->M, M->A]
