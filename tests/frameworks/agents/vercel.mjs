// The same agent on Vercel's AI SDK, traced in the conventions that the first argument names.
import { openai } from "@ai-sdk/openai";
import * as otel from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, jsonSchema, registerTelemetry, stepCountIs, tool } from "ai";

const [conventions, first, last] = process.argv.slice(2);
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new otel[conventions]());

const look_up = tool({
  description: "Find a code.",
  inputSchema: jsonSchema({ type: "object", properties: { locker: { type: "integer" } } }),
  execute: async ({ locker }) => `kiwi${locker}x`,
});
for (let n = Number(first); n <= Number(last); n++) {
  const { text } = await generateText({
    model: openai.chat("m"),
    system: "You are a porter.\n\n## Manner\nSpeak as briefly as you can.",
    prompt: `The code of locker ${n} is kiwi${n}x. What opens locker ${n - 1}?`,
    tools: { look_up },
    stopWhen: stepCountIs(3),
  });
  console.log(text);
}
await provider.shutdown();
