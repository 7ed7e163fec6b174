format: 1
entry: assistant:run
inputs: inputs.jsonl
samples: 1

backbone:
  model: local:HuggingFaceTB/SmolLM2-135M-Instruct

judge:
  model: local:google/flan-t5-base
  # The local checker asks whether a reply says what this field says.
  reference: reference
  # A hosted judge compares two replies by the rubric, and sees these fields.
  context: [question, earlier]
  rubric: >-
    The user told an assistant the things under "earlier" and then asked the question.
    Prefer the reply that answers the question correctly, going by what the user said.
    If both do, or neither does, it is a tie. Ignore wording, tone and length.

sites:
  memories_in_reply:
    channel: M->A
    at: assistant:write_reply
    value: args.memories
  memories_in_reading:
    channel: M->S
    at: assistant:interpret
    value: args.memories

arms: [M->A, M->S, M->A + M->S]
