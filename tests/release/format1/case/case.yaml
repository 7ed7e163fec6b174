format: 1
entry: agent:run
inputs: inputs.jsonl
samples: 1
backbone: {model: scripted, url: "http://127.0.0.1:46231/v1"}
judge: {rubric: Prefer the right code., context: [question]}
sites:
  notes: {channel: M->A, at: agent:recall, value: return}
