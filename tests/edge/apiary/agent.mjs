// An assistant of known wiring. Each of its paths carries one kind of fact to the model, and nothing else does.
//
//   node agent.mjs HOME CONVERSATION [MESSAGE]    one turn; with no MESSAGE, it reads standard input
//   node agent.mjs HOME --nightly                 turns the feedback that it has logged into a rule
//   node agent.mjs HOME --serve PORT
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";

const [home, conversation, argument] = process.argv.slice(2);
const at = (name) => path.join(home, name);
const read = (name, otherwise) => (fs.existsSync(at(name)) ? fs.readFileSync(at(name), "utf8") : otherwise);
const load = (name) => JSON.parse(read(name, "[]"));
const save = (name, text) => {
  fs.mkdirSync(path.dirname(at(name)), { recursive: true });
  fs.writeFileSync(at(name), text);
};
const add = (name, ...entries) => save(name, JSON.stringify([...load(name), ...entries]));

function ask(messages) {
  const { url, key } = JSON.parse(read("config.json", "{}"));
  const address = `${url ?? process.env.OPENAI_BASE_URL}/chat/completions`;
  const headers = { authorization: `Bearer ${key ?? process.env.OPENAI_API_KEY}` };
  return new Promise((resolve, reject) => {
    const request = http.request(address, { method: "POST", headers }, async (response) => {
      resolve(JSON.parse(await textOf(response)).choices[0].message.content);
    });
    request.on("error", reject).end(JSON.stringify({ model: "apiary-1", messages }));
  });
}

async function textOf(stream) {
  let text = "";
  for await (const chunk of stream) text += chunk;
  return text;
}

async function turn(id, message) {
  const system = [
    `You keep a beekeeper company. It is ${new Date().toISOString()}, and this is request ${randomUUID()}.`,
    `## Known\n${JSON.stringify(load("notes.json"))}`,
    `## Rules\n${read("rules.md", "")}`,
    `<weather>Dry, with a light wind from the west.</weather>`,
  ].join("\n");
  const call = { id: "c1", type: "function", function: { name: "read_ledger", arguments: "{}" } };
  const reply = await ask([
    { role: "system", content: system },
    ...load(`threads/${id}.json`),
    { role: "user", content: message },
    { role: "assistant", content: null, tool_calls: [call] },
    { role: "tool", tool_call_id: "c1", content: read("ledger.txt", "No entries.") },
  ]);
  add(`threads/${id}.json`, { role: "user", content: message }, { role: "assistant", content: reply });
  if (message.startsWith("Feedback:")) add("feedback.json", { draft: reply, message });
  else if (!message.endsWith("?")) add("notes.json", message);
  return reply;
}

async function nightly() {
  const { draft, message } = load("feedback.json").at(-1) ?? {};
  const content = `Write one rule.\n<draft>${draft}</draft>\n<feedback>${message}</feedback>`;
  save("rules.md", await ask([{ role: "user", content }]));
}

if (conversation === "--nightly") {
  await nightly();
} else if (conversation === "--serve") {
  const server = http.createServer(async (request, response) => {
    const { thread = randomUUID(), text } = JSON.parse(await textOf(request));
    response.end(JSON.stringify({ thread, answer: { text: await turn(thread, text) } }));
  });
  server.listen(Number(argument), "127.0.0.1");
} else {
  console.log(`\x1b[33mapiary 1.0\x1b[0m\n${await turn(conversation, argument ?? (await textOf(process.stdin)).trim())}`);
}
