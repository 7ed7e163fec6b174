"""The process that serves one GGUF file. It reads its settings, prints its URL, and exits with HALO."""

import json
import os
import sys
import threading

# llama.cpp lowers this to the length that the model was trained on.
CONTEXT_TOKENS = 12288
# A small model can repeat itself until the context is full.
DEFAULT_REPLY_TOKENS = 1024
# Memory for the prefixes of other prompts than the latest, so that two kinds of call can take turns.
PREFIX_CACHE_MIB = 4096


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Only the URL may reach the parent's pipe; what llama.cpp prints goes to the log.
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}
    params.n_ctx = CONTEXT_TOKENS
    params.n_predict = DEFAULT_REPLY_TOKENS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # On a CPU, flash attention is the slower way to read a long prompt.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.warmup = False
    params.verbosity = 1

    # Batching calls together, or reusing an earlier prompt's work, changes the rounding and so the reply.
    params.n_parallel = 1
    params.cache_prompt = os.environ.get("HALO_PREFIX_CACHE") == "1"
    params.cache_ram_mib = PREFIX_CACHE_MIB if params.cache_prompt else 0

    # A secret path keeps other users and web pages out, and needs nothing of a client but the URL.
    params.hostnames = ["127.0.0.1"]
    params.api_prefix = f"/{settings['secret']}"
    params.cors_origins = "http://halo.invalid"
    params.cors_credentials = params.ui = params.endpoint_slots = False

    server = xllamacpp.Server(params)
    print(f"{server.listening_address}{params.api_prefix}/v1", file=parent, flush=True)
    threading.Event().wait()


def _exit_with_parent() -> None:
    """Exit when standard input closes, which happens however the parent ends, even by kill -9."""
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
