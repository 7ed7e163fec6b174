# What `halo case init --from-command` cannot measure about some released programs. `known.py` reads this.
#
#   command   A pattern for the command line, from the program's name on.
#   values    Texts for $NAME below. Each comes from an option or a variable, or else has its default.
#   case      Keys of case.yaml. "$python" stands for the words that start the program's own Python.
#   resume    A pattern and its replacement, which give the command for later turns. The first that fits counts.
#   model     Where the user's settings name the model's provider, its address and its key's variable.
#   scripts   Files of HALO's that the case needs.

# Telemetry, updates and public lists, which hold nothing of any user's. A trial does without them.
harmless_hosts:
  - models.dev
  - openaipublic.blob.core.windows.net
  - play.googleapis.com
  - raw.githubusercontent.com

# What may come before a program's name: another that starts it, and a folder or an npm scope.
launchers: '((?:(?:\S*/)?(?:env|npx|bunx|uvx|node|(?:uv|pipx|poetry) run|python[\d.]*) (?:--(?:from|with|project) \S+ |-\S+ |\w+=\S* )*)*)(?:\S*/)?'

programs:
  nanobot:
    command: 'nanobot(@\S+)? (.* )?agent\b'
    note: Its Dream job writes its memory, so the scripts run that between conversations.
    values:
      config: {options: [-c, --config], default: ~/.nanobot/config.json}
      workspace: {options: [-w, --workspace], default: ""}
      session: {options: [-s, --session], default: "cli:direct"}
    case:
      state: [~/.nanobot]
      files:
        $config:
          set:
            agents: {defaults: {provider: custom}}
            providers: {custom: {apiBase: "{gateway}/v1", apiKey: "{key}"}}
      jobs:
        dream: [$python, "{case}/dream.py", $session, $config, $workspace]
    scripts: [nanobot/dream.py]
    model: {file: $config, provider: agents.defaults.provider, address: "providers.{}.apiBase"}

  Codex:
    command: 'codex(@\S+)? (.* )?exec\b'
    values:
      home: {variable: CODEX_HOME, default: ~/.codex}
    case:
      state: [$home]
      hide: [$home/auth.json]
      files:
        $home/config.toml:
          set:
            model_provider: halo
            model_providers:
              halo: {name: HALO, base_url: "{gateway}/v1", env_key: OPENAI_API_KEY, wire_api: responses}
            profile: null
            # The hosted search tool runs at OpenAI, so no other backbone has it.
            web_search: disabled
            check_for_update_on_startup: false
            features: {plugins: false}
            analytics: {enabled: false}
            feedback: {enabled: false}
    resume:
      - ['( --)? ''\{message\}''(.*)', '\2 resume --last -- {message}']
    model:
      file: $home/config.toml
      provider: model_provider
      default: openai
      address: model_providers.{}.base_url
      key: model_providers.{}.env_key

  Claude Code:
    command: 'claude(-code)?(@\S+)? (.* )?(-p|--print)\b'
    values:
      home: {variable: CLAUDE_CONFIG_DIR, default: ~/.claude}
    case:
      state: [$home]
      hide: [$home/.credentials.json]
      env: {CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"}
    resume:
      - [' --session-id\b', ' --resume']
      - [' (-p|--print)\b', ' --continue \1']

  Gemini CLI:
    command: 'gemini(-cli)?(@\S+)? '
    case:
      state: [~/.gemini]
      hide: [~/.gemini/oauth_creds.json]
      files:
        ~/.gemini/settings.json:
          set:
            security: {auth: {selectedType: gemini-api-key}}
            privacy: {usageStatisticsEnabled: false}
    resume:
      - [' --session-id\b', ' --resume']
      - ['^((?!.* (-r|--resume)\b).*)$', '\1 --resume latest']

  Qwen Code:
    command: 'qwen(-code)?(@\S+)? '
    case:
      hide: [~/.qwen/oauth_creds.json]
    resume:
      - [' --session-id\b', ' --resume']
      - ['^((?!.* (-c|--continue)\b).*)$', '\1 --continue']

  opencode:
    command: 'opencode(-ai)?(@\S+)? (.* )?run\b'
    case:
      hide: [~/.local/share/opencode/auth.json]
      # At each start it would install its plugin package.
      env: {OPENCODE_DISABLE_AUTOUPDATE: "1", OPENCODE_DISABLE_MODELS_FETCH: "1", npm_config_offline: "true"}
    resume:
      - [' run\b(?!.* (-c|--continue|-s|--session)\b)', ' run --continue']

  Hermes:
    command: 'hermes(@\S+)? '
    case:
      hide: [~/.hermes/auth.json]
      # Each turn would wait for pip, which reaches no index from a trial.
      env: {HERMES_DISABLE_LAZY_INSTALLS: "1"}
