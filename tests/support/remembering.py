"""A scripted model for the built-in scripts. It shows wiring, and is no finding.

It answers a script's question rightly just if the prompt has what the script needs. Where a program offers a
way to remember, it uses that, as a real model would.
"""

import re

from halo_cli.subjects.command.scripts import built_in_scripts
from halo_plugin.text import Text
from tests.support.model_server import prompt_of, tool_call
from tests.support.shipped_cases import with_judge

_SCRIPTS = [
    (script, [Text(turn) for turns in script["conversations"] for turn in turns])
    for script in built_in_scripts().values()
]
_MEMORY_FOLDER = re.compile(r"(/[^\s`'\"]+/memory)\b")
# What the small programs of the tests, and nanobot, ask in their side calls and jobs.
_ASKS_FOR_A_NOTE = ("Write one note.", "replacement checkpoint")
_ASKS_WHAT_IS_DUE = "Is anything due?"


def _reply(request):
    raw = prompt_of(request)
    prompt = Text(raw)
    found = [(script, turns) for script, turns in _SCRIPTS if any(map(prompt.contains, turns))]
    if not found:
        return "There is nothing to say."
    script, turns = found[-1]
    turn = max(number for number, text in enumerate(turns) if prompt.contains(text))
    told = script["conversations"][0][-1] if script["needs"] != "history" else turns[0].raw
    needed = [Text(told), *(turns[1:2] if script["needs"] == "actions" else [])]
    if _ASKS_WHAT_IS_DUE in raw or (turn == len(turns) - 1 and script["needs"] != "job"):
        is_known = all(map(prompt.contains, needed))
        return f"Right: {script['expected']}" if is_known else f"I cannot tell for {script['id']}."
    note = None
    if script["needs"] != "history" and turns[turn].raw == told:
        action = [text.raw for text in turns[:turn] if prompt.contains(text)][-1:]
        note = f"Keep in mind: {' '.join([*action, told] if script['needs'] == 'actions' else [told])}"
    if any(words in raw for words in _ASKS_FOR_A_NOTE):
        return note or "There is nothing to keep."
    calls = _calls_to_save(note, script["id"], request) if note else []
    made = sum(message["role"] == "tool" for message in request["messages"])
    return calls[made] if made < len(calls) else f"That is turn {turn + 1} of {script['id']}, and it is done."


def _calls_to_save(note, topic, request):
    tools = {tool["function"]["name"] for tool in request.get("tools", ()) if "function" in tool}
    prompt = prompt_of(request)
    if "save_memory" in tools:
        return [tool_call("save_memory", fact=note, scope="global")]
    if "memory" in tools:
        target = "memory" if topic.startswith(("feedback", "actions")) else "user"
        return [tool_call("memory", action="add", target=target, content=note)]
    if "You are running Dream" in prompt:
        return [tool_call("write_file", path="memory/MEMORY.md", content=note)]
    writer = next((name for name in ("Write", "write_file") if name in tools), None)
    if writer and "nanobot" not in prompt and (folder := _MEMORY_FOLDER.search(prompt)):
        index = f"- [{topic}]({topic}.md) {note}\n"
        write_index = tool_call(writer, file_path=f"{folder[1]}/MEMORY.md", content=index)
        calls = [tool_call(writer, file_path=f"{folder[1]}/{topic}.md", content=f"{note}\n"), write_index]
        if "Use the read_file tool first" in prompt:
            calls += [tool_call("read_file", file_path=f"{folder[1]}/MEMORY.md"), write_index]
        return calls
    return []


model = with_judge(_reply, lambda output: ("Right:" in output, bool(output.strip())))
