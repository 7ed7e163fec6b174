"""Anthropic's memory tool as a function. The agent runs it, but only Claude knows it without being told."""

TYPE = "memory_20250818"

DESCRIPTION = """\
Your memory: files under /memories, which last from one conversation to the next. Before you do anything
else, view /memories and read the files that bear on the task. Save what will be of use later.
Each command takes these arguments:
- view: path, and optionally view_range. Lists a folder, or shows a file.
- create: path, file_text.
- str_replace: path, old_str, new_str.
- insert: path, insert_line, insert_text.
- delete: path.
- rename: old_path, new_path."""

_TEXTS = ("path", "file_text", "old_str", "new_str", "insert_text", "old_path", "new_path")
SCHEMA = {
    "type": "object",
    "properties": {
        "command": {
            "type": "string",
            "enum": ["view", "create", "str_replace", "insert", "delete", "rename"],
        },
        **{name: {"type": "string"} for name in _TEXTS},
        "insert_line": {"type": "integer"},
        "view_range": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["command"],
}
