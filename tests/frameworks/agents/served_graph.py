"""A graph for `langgraph dev`, which supplies the store. It recalls, answers, and saves with a tool."""

from langchain_openai import ChatOpenAI
from langgraph.graph import END, MessagesState, StateGraph
from langgraph.runtime import Runtime

TOOL = {"name": "upsert_memory", "description": "Save.", "parameters": {"type": "object", "properties": {}}}
model = ChatOpenAI(model="m").bind_tools([TOOL])


async def call_model(state: MessagesState, runtime: Runtime):
    memories = await runtime.store.asearch(("memories",), limit=20)
    system = "\n".join(["<memories>", *(memory.value["content"] for memory in memories), "</memories>"])
    return {"messages": [await model.ainvoke([("system", system), *state["messages"]])]}


async def store_memory(state: MessagesState, runtime: Runtime):
    [call] = state["messages"][-1].tool_calls
    await runtime.store.aput(("memories",), call["args"]["content"], call["args"])
    return {"messages": [{"role": "tool", "content": "Stored.", "tool_call_id": call["id"]}]}


builder = StateGraph(MessagesState).add_node(call_model).add_node(store_memory).set_entry_point("call_model")
builder.add_conditional_edges(
    "call_model", lambda state: "store_memory" if state["messages"][-1].tool_calls else END
)
graph = builder.add_edge("store_memory", "call_model").compile()
