from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_openai import ChatOpenAI
from turns import turns

backend = FilesystemBackend(root_dir="store", virtual_mode=True)
agent = create_deep_agent(ChatOpenAI(model="m"), backend=backend, memory=["/AGENTS.md"])

for _, message in turns():
    print(agent.invoke({"messages": [{"role": "user", "content": message}]})["messages"][-1].content)
