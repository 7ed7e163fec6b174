"""Take the text out of a daily span from another exporter.

Any attribute may hold what a user said, so text stays only under the keys listed here.
"""

import functools
import json
import re
from collections.abc import Callable

from halo_cli.intake.otlp.rows import Row
from halo_plugin.language.secrets import HIDDEN, is_secret_field

_NAMES_AND_IDS = re.compile(
    r"""
    (session|user|enduser|conversation)\.id | (event|span)\.(name|kind) | (exception|error)\.type
    | halo\.(session\.(kind|label)|site|channel|step|labelled_by|cut|case|run|arm|item)
    | (halo|gen_ai)\.[\w.]+\.digest
    | gen_ai\.(system|(operation|provider|workflow)\.name|(request|response)\.model
        |response\.(id|finish_reasons)
        |(agent|conversation|data_source)\.(id|name|version)|tool\.(name|type|call\.id)|output\.type
        |usage\.\w+_tokens)
    | openinference\.span\.kind | llm\.(model_name|provider|system|request\.type) | embedding\.model_name
    | (input|output)\.mime_type | tool[._]name | model | \w+_tokens | duration_ms | success
    | (service|telemetry|deployment|os|process\.runtime)\.[\w.]+
    | http\.(request\.)?method | http\.route | server\.address | (db|rpc)\.system(\.name)?
    """,
    re.VERBOSE,
)
_EVENT_NAME = re.compile(r"[\w.:/-]{1,100}", re.ASCII)


def without_text(row: Row, digest: Callable[[str], str]) -> Row:
    """Return a copy with KEY.size and KEY.digest in place of each text. Numbers and booleans stay."""
    attributes = row["attributes"]
    if row["status_message"]:
        attributes = {**attributes, "status.message": row["status_message"]}
    return {
        **row,
        "status_message": None,
        "attributes": _attributes(attributes, digest),
        "resource": _attributes(row["resource"], digest),
        "events": [
            {
                **event,
                # Logging bridges put a whole message here.
                "name": event["name"] if _EVENT_NAME.fullmatch(event["name"]) else "event",
                "attributes": _attributes(event["attributes"], digest),
            }
            for event in row["events"]
        ],
        "links": [{**link, "attributes": _attributes(link["attributes"], digest)} for link in row["links"]],
    }


def _attributes(attributes: Row, digest: Callable[[str], str]) -> Row:
    kept = {}
    for key, value in attributes.items():
        if _holds_no_text(key) or not isinstance(value, str | list | dict):
            kept[key] = value
        elif is_secret_field(key, value):
            # The digest's key is in the store, so a digest would let its reader guess a password.
            kept[key] = HIDDEN
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            kept[f"{key}.size"] = len(text)
            kept[f"{key}.digest"] = digest(text)
    return kept


@functools.lru_cache(maxsize=4096)
def _holds_no_text(key: str) -> bool:
    return bool(_NAMES_AND_IDS.fullmatch(key))
