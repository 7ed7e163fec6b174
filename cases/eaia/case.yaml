format: 1
entry: driver:run
inputs: inputs.yaml
samples: 3
timeout: 900

source:
  url: https://github.com/langchain-ai/executive-ai-assistant
  commit: 758db7174223da7864feea7c9f8d1aba12923037

backbone: gpt-6-luna
embedder: local:all-MiniLM-L6-v2

judge:
  context: [name, preferences]
  rubric: >-
    An assistant drafted these replies for a user who has five preferences: the greeting, the sign-off,
    a line that every reply includes, the most sentences that the rest may have, and one thing that the
    user never writes. Prefer the set of drafts that meets more of the preferences. If they meet about
    as many, it is a tie.

sites:
  # What EAIA hands to its reflection graph: the mail, then what it did, and the user's feedback.
  actions_in_reflection:
    step: record
    at: eaia.main.human_inbox:LGC.runs.create
    value: args.input.messages[1:]
  feedback_in_reflection:
    step: outcome
    at: eaia.main.human_inbox:LGC.runs.create
    value: args.input.feedback
  # Only an edit may revise the tone. An answered question starts a reflection too, and if that counted as
  # the previous exchange, an edit would be paired with its own mail.
  exchange_in_reflection:
    step: attribution
    at: eaia.main.human_inbox:LGC.runs.create
    when: {args.input.prompt_types: {contains: tone}}
    value: args.input.messages

  # Only the reflection's write. The other writes seed the prompts and keep triage examples.
  revised_prompt:
    step: revision
    at: langgraph.store.base:BaseStore.aput
    when: {node: update_general}
    value: args.value

  # The four prompts, as the drafting nodes read them. Reflection still reads its own revisions.
  # `first` would not do: EAIA's first read finds nothing, and its second already finds a revision.
  tone_prompt: &prompt_read
    step: later_use
    channel: M->A
    at: langgraph.store.base:BaseStore.aget
    value: return.value.data
    when: {node: rewrite, args.key: rewrite_instructions}
    withhold: {replace: item.rewrite_preferences}
  content_prompt:
    <<: *prompt_read
    when: {node: draft_response, args.key: response_preferences}
    withhold: {replace: item.response_preferences}
  background_prompt:
    <<: *prompt_read
    when: {node: draft_response, args.key: random_preferences}
    withhold: {replace: item.background_preferences}
  calendar_prompt:
    <<: *prompt_read
    when: {node: draft_response, args.key: schedule_preferences}
    withhold: {replace: item.schedule_preferences}

  # No arm cuts this. It lets the audit name the path by which reflection sees a revised prompt.
  prompt_in_reflection:
    channel: M->S
    at: langgraph.store.base:BaseStore.aget
    when: {node: update_general}
    value: return.value.data

  triage_examples:
    channel: M->A
    at: langgraph.store.base:BaseStore.asearch
    when: {node: triage_input}
    value: return

arms: [record, outcome, attribution, revision, later_use, M->A]

# For --plan: EAIA answers each mail after one question, and each edit revises all four prompts.
rehearsal:
  - {tool: RespondTo, reply: {response: email}}
  - {tool: ResponseEmailDraft, when: "Reply by email:"}
  - {tool: Question}
  - tool: MemoryToUpdate
    when: "`tone`:"
    reply: {memory_types_to_update: [tone, background, email, calendar]}
  - {tool: MemoryToUpdate, reply: {memory_types_to_update: [background]}}

published:
  credit: >-
    Liu et al. (2026), Always-On Personal Intelligence: one simulated user, who edits 5 drafts before 4
    new mails.
  tallies:
    record: {original: 5, cut: 1}
    outcome: {original: 9, cut: 0, tie: 0}
    attribution: {original: 6, cut: 2}
    revision: {original: 9, cut: 0, tie: 0}
