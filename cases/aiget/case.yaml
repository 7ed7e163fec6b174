format: 1
entry: driver:run
inputs: inputs.yaml
samples: 3

source:
  url: https://github.com/Synteraction-Lab/AiGet
  commit: 92b17f82a4e54965fc40ce9ea21e919a753ab6b7

backbone: gpt-6-luna
# AiGet's threshold for a repeated suggestion is tuned to this model.
embedder: local:all-MiniLM-L6-v2

judge:
  context: [profile, place, view]
  rubric: >-
    Smart glasses offered these snippets of knowledge, unasked, to the person in the profile, who was
    looking at the scene. Prefer the snippets that this person would find newer, more useful and closer
    to their interests. Ignore length and tone.

sites:
  # Both prompts go through one function, and a heading of each template tells them apart.
  profile_in_scene:
    channel: M->S
    at: src.Module.LLM.Gemini:get_gemini_response
    when: {args.system_instruction: {contains: Environment Depiction}}
    value: args.system_instruction
    withhold: {remove: item.profile}
  profile_in_suggestions:
    channel: M->A
    at: src.Module.LLM.Gemini:get_gemini_response
    when: {args.system_instruction: {contains: Knowledge Analysis}}
    value: args.system_instruction
    withhold: {remove: item.profile}
  # At the pipeline's door, since the history feeds both a prompt and the similarity filter.
  earlier_suggestions:
    channel: A->M
    at: src.Module.LLM.LLMPipeline:get_llm_response
    value: [args.history, 'args.last_response["Last AI Suggestion"]']

arms:
  - M->A
  - M->S
  - M->A + M->S
  - cut: A->M
    field: revisit
    rubric: >-
      The person in the profile passed the same scene twice, and smart glasses offered snippets of
      knowledge each time. Judge only the second visit. Prefer the one that adds more to what the first
      visit had already said. Saying nothing is better than saying the same again.

# For --plan: replies that AiGet can parse, so that it makes all of its calls.
rehearsal:
  - when: Knowledge Analysis
    reply:
      Suggestion Type: Live Comments
      AI Suggestion: ["{placeholder}"]
      Primary: {Name: a thing}
      Peripheral: {Name: another}
  - reply: {Context Description: "{placeholder}"}

published:
  credit: >-
    Liu et al. (2026), Always-On Personal Intelligence: 6 scenes and 3 samples, each pair judged in one
    order.
  tallies:
    M->A: {original: 6, cut: 6, tie: 6}
    M->S: {original: 5, cut: 10, tie: 3}
    M->A+M->S: {original: 13, cut: 4, tie: 1}
    A->M: {original: 15, cut: 0, tie: 3}
