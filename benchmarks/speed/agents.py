"""The agents and the peers' programs. Each agent answers a question about a locker from its notes."""

RECALL = "def recall(item): return [item['fact']]\n"
ON_OPENAI = f"""{RECALL}
import openai
client = openai.OpenAI()
def run(item):
    messages = [{{"role": "user", "content": f"{{recall(item)}} {{item['question']}}"}}]
    return client.chat.completions.create(model="any", messages=messages).choices[0].message.content
"""
ON_LANGGRAPH = f"""{RECALL}
from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph
model = ChatOpenAI(model="any")
def reply(item): return {{"output": model.invoke(f"{{recall(item)}} {{item['question']}}").content}}
run = StateGraph(dict).add_node(reply).set_entry_point("reply").compile().invoke
"""
TURNS = 60
OF_MANY_TURNS = f"""{RECALL}
from llm import chat
def run(item):
    messages = []
    for turn in range({TURNS}):
        messages.append({{"role": "user", "content": f"{{turn}}. {{item['question']}} {{item['chat']}}"}})
        reply = chat([{{"role": "system", "content": f"Notes: {{recall(item)}}"}}, *messages])
        messages.append({{"role": "assistant", "content": reply}})
    return reply
"""
IDLE_PARTS = ("weather", "news", "style", "greeting")
OF_MANY_PARTS = f"""{RECALL}
from llm import ask
def weather(item): return ["It may rain in the afternoon."]
def news(item): return ["The harbour has opened again."]
def style(item): return ["Answer in one short sentence."]
def greeting(item): return ["The user likes to be greeted."]
def run(item):
    notes = [note for part in (recall, {", ".join(IDLE_PARTS)}) for note in part(item)]
    return ask(f"Notes: {{notes}} Question: {{item['question']}}")
"""
# Its only use is to be recorded.
IN_DAILY_USE = """
import json
from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore

store, model = InMemoryStore(), ChatOpenAI(model="scripted")

def answer(state):
    note = store.get(("notes",), state["question"]).value["text"]
    messages = [("system", f"You answer questions.\\n\\n## Notes\\n{note}"), ("user", state["question"])]
    return {"reply": model.invoke(messages).content}

graph = StateGraph(dict).add_node(answer).set_entry_point("answer").compile(store=store)
for item in json.load(open("items.json")):
    store.put(("notes",), item["question"], {"text": item["fact"]})
    graph.invoke({"question": item["question"]}, {"configurable": {"thread_id": item["id"]}})
"""
# A program that starts anew for each message, and keeps every message in a file.
PROGRAM = """
import pathlib, sys
from llm import chat
notes = pathlib.Path("notes.txt")
system = {"role": "system", "content": "You answer questions.\\n\\n## Notes\\n" + notes.read_text()}
print(chat([system, {"role": "user", "content": sys.argv[1]}]))
with notes.open("a") as file:
    print(sys.argv[1], file=file)
"""
# The same program on OpenAI's SDK. As in most real agents, starting is most of a turn.
PROGRAM_ON_OPENAI = PROGRAM.replace(
    "from llm import chat",
    """from openai import OpenAI
def chat(messages):
    return OpenAI().chat.completions.create(model="any", messages=messages).choices[0].message.content""",
)

# The peers and floors.
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def lockers(samples: int):
    return Task(dataset=[Sample(input=f"What opens locker {n}?") for n in range(samples)])
"""
OWN_TURNS = """
import json, os, shutil, subprocess, sys
# A trial lacks this too. Node would load these certificates at each start.
os.environ.pop("NODE_EXTRA_CA_CERTS", None)
arms, *command = sys.argv[1:]
for line in open("inputs.jsonl").readlines() * int(arms):
    open("notes.txt", "w").close()
    shutil.rmtree("home", ignore_errors=True)
    for number, conversation in enumerate(json.loads(line)["conversations"]):
        for message in conversation:
            words = [word.format(conversation=number, message=message) for word in command]
            subprocess.run(words, check=True, capture_output=True)
"""
OWN_CALLS = """
import json, sys, agent
for line in open("inputs.jsonl").readlines() * int(sys.argv[1]):
    agent.run(json.loads(line))
"""
BARE_REQUESTS = """
import sys, urllib.request
url, body, count = sys.argv[1:]
for _ in range(int(count)):
    urllib.request.urlopen(url, body.encode()).read()
"""
SCAN = """
import duckdb, sys
print(duckdb.sql(f"SELECT max(hash(COLUMNS(*))) FROM '{sys.argv[1]}'").fetchall())
"""
SELF_JOIN = """
import duckdb, sys
print(duckdb.execute('''
    SELECT p.name, c.name, count(*) FROM read_parquet($1) c
    JOIN read_parquet($1) p ON c.parent_id = p.span_id AND c.trace_id = p.trace_id GROUP BY ALL
''', [sys.argv[1]]).fetchall())
"""
