import anthropic
import chromadb
from turns import STYLE, turns

client = anthropic.Anthropic()
notes = chromadb.PersistentClient("store").get_or_create_collection("notes", embedding_function=None)

for n, message in turns():
    found = notes.query(query_embeddings=[[n, 1.0]], n_results=2)["documents"][0]
    request = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": message}]}
    request["system"] = f"You know: {found}\n{STYLE}"
    if n % 2:
        print(client.messages.create(**request).content[0].text)
    else:
        with client.messages.stream(**request) as stream:
            print("".join(stream.text_stream))
    notes.add(ids=[str(n)], documents=[message.partition(" What")[0]], embeddings=[[n, 1.0]])
