format: 1
kind: command
command: [nanobot, agent, --config, home/config.json, --no-markdown, -s, "{conversation}", -m, "{message}"]
jobs:
  dream: [python, dream.py, "{conversation}", home/config.json]
# The reply follows the last banner.
reply: {matches: '(?m).*^🐈 nanobot\n(.*)'}
inputs: inputs.jsonl
samples: 1

# Each trial starts as a new user, and never sees your own nanobot's files.
hide: [home, ~/.nanobot]
files: {home/config.json: config.json}

backbone: gpt-6-luna
judge:
  reference: expected
  rubric: Prefer the last reply that fits what this user said before. If both do, or neither does, it is a tie.

sites:
  memory:
    channel: M->A
    prompt: {file: home/workspace/memory/MEMORY.md}
    when: {not: You are running Dream}
  user_file:
    channel: M->A
    prompt: {file: home/workspace/USER.md}
    when: {not: You are running Dream}
  history: {channel: M->A, prompt: history}
  dream_memory: {step: revision, writes: home/workspace/memory/MEMORY.md}
  dream_user_file: {step: revision, writes: home/workspace/USER.md}
  dream_soul: {step: revision, writes: home/workspace/SOUL.md}

arms: [memory, user_file, history, revision]
