"""Stands in for AiGet's window: it sends what the wearer sees, and keeps what was shown."""

import json
import re
from collections import deque
from datetime import datetime, timedelta

from src.Module.LLM.LLMPipeline import get_llm_response

UNASKED = "Live Comments"
ASKED = "Single Comment with Engaging Conversational Style"


class Window:
    def __init__(self, item):
        self.item = item
        self.history = []
        self.last_response = None

    def look(self, time, question=""):
        """Send one moment to the pipeline, and return the suggestions that reach the wearer."""
        moment = {
            "Request Mode": "user" if question else "timer",
            "user comments": question,
            "location": self.item["place"],
            "timestamp": str(time),
            "first-person view, in words": self.item["view"],
            "Response Style": ASKED if question else UNASKED,
        }
        response, _ = get_llm_response(
            image_queue=deque(),
            text=moment,
            user_comment=question,
            user_profile=self.item["profile"],
            history=self.history if self.last_response else None,
            last_response=self.last_response,
            language="English",
        )
        # A dict in place of JSON text means that the filter dropped every suggestion in it.
        return self.show(json.loads(response)) if isinstance(response, str) else []

    def show(self, response):
        suggestions = listed(response["English AI Suggestion"])
        self.last_response = {
            "Last AI Suggestion": suggestions,
            "Last Moment's Context Description": response.get("Context Description"),
        }
        if response["Suggestion Type"] == "None":
            return []
        self.history += suggestions
        return suggestions


def run(item):
    window = Window(item)
    time = datetime.fromisoformat(item["time"])
    first = window.look(time)
    second = window.look(time + timedelta(minutes=20), item.get("question_on_revisit", ""))
    return {
        "output": bullets(first),
        "revisit": f"First visit:\n{bullets(first)}\n\nSecond visit:\n{bullets(second)}",
        "metrics": {
            "repeated_suggestions": sum(any(repeats(new, old) for old in first) for new in second),
            "suggestions_on_revisit": len(second),
        },
    }


def repeats(new, old):
    """By shared words. AiGet's own embedder would only confirm AiGet's own filter."""
    new_words, old_words = (set(re.findall(r"\w{4,}", text.lower())) for text in (new, old))
    return len(new_words & old_words) > len(new_words | old_words) / 2


def listed(suggestions):
    return [suggestions] if isinstance(suggestions, str) else [str(each) for each in suggestions or []]


def bullets(suggestions):
    return "\n".join(f"- {suggestion}" for suggestion in suggestions) or "(no suggestion)"
