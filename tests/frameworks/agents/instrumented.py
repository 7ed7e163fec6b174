"""An agent with a tool, traced by the instrumentation that the first argument names."""

import importlib
import json
import sys

from openai import OpenAI
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from turns import STYLE, turns

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
importlib.import_module(sys.argv[1]).OpenAIInstrumentor().instrument(tracer_provider=provider)

schema = {"type": "object", "properties": {"locker": {"type": "integer"}}}
tools = [
    {"type": "function", "function": {"name": "look_up", "description": "Find a code.", "parameters": schema}}
]
create = OpenAI().chat.completions.create
for _, message in turns():
    messages = [{"role": "system", "content": STYLE}, {"role": "user", "content": message}]
    while (reply := create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
        [call] = reply.tool_calls
        result = f"kiwi{json.loads(call.function.arguments)['locker']}x"
        messages += [
            reply.model_dump(exclude_none=True),
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
    print(reply.content)
provider.shutdown()
