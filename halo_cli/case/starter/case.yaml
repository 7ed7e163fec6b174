# Does this agent's memory matter? Put your own agent, sites and inputs in place of these.
format: 1
entry: agent:run        # run() in agent.py
inputs: inputs.jsonl    # model-written examples
samples: 3

# Or pass --backbone and --backbone-url. The key is read from OPENAI_API_KEY.
# backbone: {model: NAME, url: URL}

judge:                  # the backbone judges too, unless you add a `model`
  rubric: Prefer the reply that is right for this user, given the notes about them.
  context: [question, notes]

sites:
  notes_in_reply:
    channel: M->A       # from memory to the decision
    at: agent:write_reply
    value: args.notes   # a cut hands on an empty list

arms: [M->A]
