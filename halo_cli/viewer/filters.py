"""What a list is narrowed to. Each filter is a parameter of the page's address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from halo_cli.base.errors import BadInput
from halo_cli.store.conversations import AGENT
from halo_cli.store.engine import literal, moment
from halo_cli.store.query import has_label
from halo_cli.store.times import parse_time
from halo_plugin.language import vocabulary as v
from halo_plugin.language.span_names import CALL, HISTORY, REQUEST, RESULT
from halo_plugin.text import Text, spellings

NAMES = ("q", "label", "agent", "since", "until")

_MOST_WORDS = 12
_LONGEST_QUERY = 500
_WORD_OR_PHRASE = re.compile(r'"([^"]+)"|(\S+)')
_SHORTEST_ID = 4
# Attributes that say what a span is, and not what anyone said or stored.
_BOOKKEEPING = (
    r"^halo\.|^gen_ai\.(operation|provider|request|response|usage|system$|tool\.definitions)|^server\."
    r"|[._](role|type|kind|finish_reason|mime_type)$"
)
_HALOS_TEXTS = (v.VALUE, v.SESSION_LABEL, v.CHANNEL, v.STEP, REQUEST, RESULT, HISTORY, CALL)
# In an attribute that holds JSON: a field that says what a message is, or else any key. What people wrote is
# inside a string, where its quotes are escaped, so this does not match it.
_STRUCTURE = (
    r'[{,]\s*"(role|type|\$halo|class|finish_reason|modality|model|id)"\s*:\s*"[^"\\]*"'
    r'|\{"path": ?"[^"]*", ?"body":'
    r'|[{,]\s*"[^"\\]*"\s*:\s*(null|true|false)?'
)
# The keys of a stored memory are the agent's own, so they are searched too.
_TEXT = f"""concat(regexp_replace(array_to_string([
    pair[2] FOR pair IN list_zip(json_keys(attributes), json_extract_string(attributes, '$.*'))
    IF list_contains({literal(_HALOS_TEXTS)}, pair[1]) OR NOT regexp_matches(pair[1], {literal(_BOOKKEEPING)})
], ' '), {literal(_STRUCTURE)}, ' ', 'g'),
' ', CASE WHEN is_write(channel, step, operation) THEN attributes->>{literal(v.VALUE)} END)"""


@dataclass(frozen=True)
class Filters:
    words: tuple[str, ...] = ()
    label: str = ""
    agent: str = ""
    since: datetime | None = None
    until: datetime | None = None

    def of_spans(self) -> str:
        """The SQL condition of every filter but the words. It chooses the spans that `halo report` counts."""
        conditions = [has_label(self.label or None)]
        if self.agent:
            conditions.append(f"{AGENT} = {literal(self.agent)}")
        if self.since:
            conditions.append(f"start_time >= {moment(self.since)}")
        if self.until:
            conditions.append(f"start_time < {moment(self.until)}")
        return " AND ".join(conditions)

    def of_words(self) -> list[str]:
        """For each word, the SQL condition that a span holds it, in any letter case."""
        return [_holds(word) for word in self.words]

    def of_versions(self) -> str:
        """The SQL condition that a version of a memory passes every filter."""
        text = "concat_ws(' ', value, key, agent, session_id, session_label, memory_id, trace_id, span_id)"
        words = [f"regexp_matches({text}, {_pattern(word)})" for word in self.words]
        return " AND ".join([self.of_spans(), *words])

    def of_groups(self) -> str:
        """The SQL condition that each word is in some span of a group."""
        return " AND ".join(["true", *(f"bool_or({holds})" for holds in self.of_words())])


def read_filters(given: Mapping[str, str]) -> Filters:
    """Raises BadInput."""
    query, label, agent, since, until = (given.get(name, "") for name in NAMES)
    words = tuple(phrase or word for phrase, word in _WORD_OR_PHRASE.findall(query))
    if len(words) > _MOST_WORDS or len(query) > _LONGEST_QUERY:
        raise BadInput(f"Search for at most {_MOST_WORDS} words, of {_LONGEST_QUERY} characters in all.")
    return Filters(
        words=words,
        label=label,
        agent=agent,
        since=parse_time("Since", since) if since.strip() else None,
        until=parse_time("Until", until) if until.strip() else None,
    )


def _pattern(word: str) -> str:
    # The pattern for "ß" also matches "ss".
    characters = re.sub("(?i)ss", "ß", Text(word).decoded)
    return literal("(?i)" + "".join(map(_as_stored, characters)))


def _holds(word: str) -> str:
    pattern = _pattern(word)
    tests = [
        f"regexp_matches(agent, {pattern})",
        # HALO names the spans of calls and crossings itself.
        f"(operation IS NULL AND site IS NULL AND regexp_matches(name, {pattern}))",
        # The first test is quick, and spares most spans the second.
        f"CASE WHEN regexp_matches(attributes, {pattern}) THEN regexp_matches({_TEXT}, {pattern}) END",
    ]
    prefix = word.lower().removeprefix("span:")
    if re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},}}", prefix):
        tests += [f"starts_with({column}, {literal(prefix)})" for column in ("trace_id", "span_id")]
    return f"coalesce({' OR '.join(tests)}, false)"


def _as_stored(character: str) -> str:
    """A pattern for one character, however it is escaped. Each level of JSON doubles the backslashes."""
    if character.isspace():
        return r"(?:\s|\\+[nrt]|%20)+"
    patterns = []
    for spelling in sorted(spellings(character)):
        patterns.append("".join(r"\\+" if sign == "\\" else rf"\x{{{ord(sign):x}}}" for sign in spelling))
    return f"(?:{'|'.join(patterns)})"
