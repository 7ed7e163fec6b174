format: 1
kind: command
command: [codex, exec, --skip-git-repo-check, --, "{message}"]
workdir: project
inputs: inputs.jsonl
samples: 1

# Each trial starts as a new user, and never sees your own Codex's files.
env: {CODEX_HOME: "{case}/home"}
state: [project]
hide: [home]
files: {home/config.toml: config.toml}

backbone: gpt-6-luna
judge:
  reference: expected
  rubric: Prefer the reply that agrees with the reference. If both do, or neither does, it is a tie.

sites:
  commands: {channel: M->A, prompt: {file: project/AGENTS.md, section: "## Commands"}}
  code_style: {channel: M->A, prompt: {file: project/AGENTS.md, section: "## Code style"}}
  commit_messages: {channel: M->A, prompt: {file: project/AGENTS.md, section: "## Commit messages"}}
  background: {channel: M->A, prompt: {file: project/AGENTS.md, section: "## Background"}}

arms: [commands, code_style, commit_messages, background]
