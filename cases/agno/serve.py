"""Start Agno's AgentOS on loopback, with one assistant that has memory and its twin that has none."""

import argparse
import os
import socket
import sys
from pathlib import Path

import uvicorn
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS


def assistant(name: str, db: SqliteDb, *, memory: bool) -> Agent:
    # AgentOS ignores these switches in a request, so each setting needs an agent of its own.
    return Agent(
        id=name,
        model=OpenAIChat(id=os.environ["AGNO_MODEL"], base_url=os.environ.get("OPENAI_BASE_URL")),
        db=db,
        instructions="You are a personal assistant. Answer in at most three sentences.",
        add_history_to_context=True,
        update_memory_on_run=memory,
        add_memories_to_context=memory,
        telemetry=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=7777, help="0 takes any free port")
    parser.add_argument("--db", type=Path, default=Path(__file__).with_name("agno.db"))
    arguments = parser.parse_args()
    if unset := [name for name in ("AGNO_MODEL", "OPENAI_API_KEY") if not os.environ.get(name)]:
        sys.exit(f"Set {' and '.join(unset)}. For a server other than OpenAI's, set OPENAI_BASE_URL too.")
    os.environ["AGNO_TELEMETRY"] = "false"

    db = SqliteDb(db_file=str(arguments.db))
    agents = [assistant("assistant", db, memory=True), assistant("forgetful", db, memory=False)]
    app = AgentOS(agents=agents, telemetry=False).get_app()
    with socket.create_server(("127.0.0.1", arguments.port)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
