from llm import ask


def recall(item):
    return [item["fact"]]


def run(item):
    return ask(f"Notes: {recall(item)} Question: {item['question']}")
