// One turn for each start, with its notes in a file and no framework.
import fs from "node:fs";

const n = Number(process.argv[2]);
const message = `The code of locker ${n} is kiwi${n}x. What opens locker ${n - 1}?`;
const notes = fs.existsSync("store/notes.json") ? JSON.parse(fs.readFileSync("store/notes.json")) : [];
const system = `You are a porter.\nYou know: ${JSON.stringify(notes)}\n\n## Manner\nSpeak as briefly as you can.`;
const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" },
  body: JSON.stringify({ model: "m", messages: [{ role: "system", content: system }, { role: "user", content: message }] }),
});
console.log((await response.json()).choices[0].message.content);
fs.writeFileSync("store/notes.json", JSON.stringify([...notes, message.split(" What")[0]]));
