# For each agent: its package, the line for one turn, the files of a user's home, and its wiring.
# $url is the scripted model. `wiring` has the verdict that each arm must get, and no other arm may appear.
llm:
  package: llm==0.36
  command: llm -c {message}
  wiring: {recalled: matters, S->M: matters, history: matters}
sgpt:
  package: shell-gpt==1.5.1
  command: sgpt --chat {conversation} {message}
  wiring: {recalled: absent, history: matters}
aider:
  package: aider-chat==0.86.2
  command: >-
    aider --model gpt-4o --restore-chat-history --no-pretty --no-git --yes-always --no-check-update
    --no-analytics --no-show-release-notes --message {message}
  wiring: {recalled: matters, S->M: matters, history: matters}
hermes:
  package: hermes-agent==0.19.0
  command: hermes -z {message}
  home:
    .hermes/config.yaml: |
      model:
        default: scripted
        provider: custom
        base_url: $url
        api_key: the-users-own-key
        context_length: 128000
  wiring: {recalled: matters, S->M: matters, outcome: matters, revision: matters, later_use: matters}
nanobot:
  package: nanobot-ai==0.3.5
  command: nanobot agent -s {conversation} -m {message}
  home:
    .nanobot/config.json: |
      {"agents": {"defaults": {"model": "scripted", "provider": "custom"}},
       "providers": {"custom": {"apiBase": "$url", "apiKey": "the-users-own-key"}}}
  wiring: &every_step
    recalled: matters
    S->M: matters
    history: matters
    record: matters
    attribution: matters
    outcome: matters
    revision: matters
    later_use: matters
claude:
  package: "@anthropic-ai/claude-code@2.1.358"
  command: claude -p --session-id {conversation} {message}
  wiring: *every_step
gemini:
  package: "@google/gemini-cli@0.72.0"
  command: gemini --yolo --skip-trust -m gemini-2.5-pro -p {message}
  # It would start Node twice for each turn.
  env: {GEMINI_CLI_NO_RELAUNCH: "true"}
  wiring: *every_step
qwen:
  package: "@qwen-code/qwen-code@0.15.10"
  command: qwen --yolo -p {message}
  env: {QWEN_CODE_NO_RELAUNCH: "true"}
  home:
    .qwen/settings.json: |
      {"security": {"auth": {"selectedType": "openai"}}, "model": {"name": "scripted"},
       "privacy": {"usageStatisticsEnabled": false}}
  wiring: *every_step
opencode:
  package: opencode-ai@1.19.5
  command: opencode run {message}
  home:
    .config/opencode/opencode.json: |
      {"model": "own/scripted", "autoupdate": false, "share": "disabled",
       "provider": {"own": {"npm": "@ai-sdk/openai-compatible", "models": {"scripted": {}},
                            "options": {"baseURL": "$url", "apiKey": "the-users-own-key"}}}}
  wiring: {recalled: absent, history: matters}
codex:
  package: "@openai/codex@0.177.4"
  command: codex exec --skip-git-repo-check {message}
  home:
    .codex/config.toml: model = "scripted"
  wiring: {recalled: absent, history: matters}
pi:
  package: "@mariozechner/pi-coding-agent@0.73.1"
  command: pi --offline --provider own --model scripted -p {message}
  flags: [--resume, "pi --offline --provider own --model scripted --continue -p {message}"]
  home:
    .pi/agent/models.json: |
      {"providers": {"own": {"baseUrl": "$url", "api": "openai-completions", "apiKey": "the-users-own-key",
                             "models": [{"id": "scripted"}]}}}
  wiring: {recalled: absent, history: matters}
gptme:
  package: gptme==0.35.1
  command: gptme --non-interactive --name {conversation} --model local/scripted {message}
  wiring: {recalled: absent, history: matters}
