"""Choose the calls that answered the user: the last of each tool loop, of each kind that may be the reply."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from halo_cli.base.files import digest
from halo_cli.subjects.calls.recorded import RecordedCall
from halo_cli.subjects.prompts.chat import INSTRUCTING, Chat
from halo_cli.subjects.prompts.naming import site_name
from halo_plugin.language.text import parsed
from halo_plugin.text import Text, split_sentences
from halo_plugin.volatile import without_readings

# Texts are compared by their start, since thousands of whole requests would not fit in memory.
_START = 1000
_WORDS_IN_A_NAME = 4
_CALLS_IN_A_TURN = 8


class Chosen(NamedTuple):
    session: str
    # A name for the kind of call, such as "write_a_title".
    kind: str


class _Candidate:
    """What choosing needs of a call. Its texts are folded."""

    def __init__(self, call: RecordedCall) -> None:
        self.start_time = call.start_time
        self.span_id = call.span_id
        self.session = call.session
        self.root_id = call.root_id
        self.agent = call.agent
        self.is_turns_output = call.is_turns_output
        self.request_digest = digest(call.request)

        chat = Chat(call.request)
        # Some tools give each call a trace of its own, and no session.
        session = None if call.session == call.trace_id else call.session
        said = [message.get("content") for message in chat.messages if message["role"] == "user"]
        # All calls of a tool loop share their session and their user messages.
        self.loop_digest = digest([session, said])
        self.follows_a_tool = chat.messages[-1]["role"] == "tool"

        present = chat.passages_outside(["history"])
        message = "\n".join(passage.text.raw for passage in present if passage.role == "user").strip()
        instructions = [passage.text.raw for passage in present if passage.role in INSTRUCTING]
        texts = [text[:_START] for text in instructions or [message.rpartition("\n")[0]]]
        answers = [p.text.raw for p in chat.passages if p.role == "assistant" and p not in present]
        # The sentences around the conversation.
        self.instructions = tuple(map(_folded, split_sentences(without_readings("\n".join(texts)))))
        self.message = _folded(message)
        self.previous_answer = _folded(answers[-1]) if answers else ""
        self.reply = _folded(call.reply)
        # Whether the reply is JSON with no sentence for the user, as when a call extracts memories or routes.
        self.answers_with_data = _is_data(call.reply)


def choose_calls(recorded: Iterable[RecordedCall], left_out: Counter[str]) -> dict[str, Chosen]:
    """Return the chosen calls by their span ids, oldest first. Count the others in `left_out`."""
    calls = sorted(map(_Candidate, recorded), key=lambda call: (call.start_time, call.span_id))
    last_of_loop = _last_of_each(calls, _loops(calls))
    chosen: dict[_Candidate, str] = {}
    others = len(last_of_loop)
    for opening, kind in _that_may_be_the_reply(_kinds(last_of_loop), last_of_loop):
        with_output = {call.root_id for call in kind if call.is_turns_output}
        answering = [call for call in kind if call.is_turns_output or call.root_id not in with_output]
        last_of_turn = _last_of_each(answering, [call.root_id or call.span_id for call in answering])
        distinct = _last_of_each(last_of_turn, [call.request_digest for call in last_of_turn])
        name = site_name(" ".join(opening.split()[:_WORDS_IN_A_NAME]) or "other calls", chosen.values())
        chosen |= dict.fromkeys(distinct, name)
        others -= len(kind)
        left_out["earlier in their turn"] += len(kind) - len(last_of_turn)
        left_out["repeating another"] += len(last_of_turn) - len(distinct)
    left_out["earlier in their turn"] += len(calls) - len(last_of_loop)
    left_out["of another kind or agent"] += others
    return {call.span_id: Chosen(call.session, chosen[call]) for call in calls if call in chosen}


def _folded(text: str) -> str:
    return Text(text[:_START]).folded.strip()


def _is_data(reply: str) -> bool:
    data = parsed(reply.strip("`").removeprefix("json"))
    if isinstance(data, dict):
        return not any(isinstance(value, str) and Text(value).is_distinctive for value in data.values())
    return isinstance(data, list)


def _last_of_each(calls: Sequence[_Candidate], keys: Sequence[str]) -> list[_Candidate]:
    kept = set(dict(zip(keys, calls, strict=True)).values())
    return [call for call in calls if call in kept]


def _loops(calls: Sequence[_Candidate]) -> list[str]:
    """Name each call's tool loop. A call goes on with the latest one that has the same user messages."""
    latest: dict[str, str] = {}
    loops = []
    for call in calls:
        if not call.follows_a_tool or call.loop_digest not in latest:
            latest[call.loop_digest] = call.span_id
        loops.append(latest[call.loop_digest])
    return loops


def _kinds(calls: Sequence[_Candidate]) -> list[tuple[str, list[_Candidate]]]:
    """Group the calls by their first usual instruction that no other call of their turn has."""
    counts = Counter(sentence for call in calls for sentence in set(call.instructions))
    least = min(2, len({call.root_id or call.message for call in calls}))
    usual = {sentence for sentence, number in counts.items() if sentence and number >= least}
    shared: set[str] = set()
    for one, other in _nearby_pairs(calls):
        ones, others = usual.intersection(one.instructions), usual.intersection(other.instructions)
        if _are_of_one_turn(one, other) and ones - others and others - ones:
            shared |= ones & others
    kinds = defaultdict(list)
    for call in calls:
        own = [sentence for sentence in call.instructions if sentence in usual and sentence not in shared]
        most = max((counts[sentence] for sentence in own), default=0)
        opening = next((sentence for sentence in own if 2 * counts[sentence] > most), "")
        kinds[opening, call.agent, call.answers_with_data].append(call)
    return [(opening, kind) for (opening, *_), kind in kinds.items()]


def _nearby_pairs(calls: Sequence[_Candidate]) -> Iterator[tuple[_Candidate, _Candidate]]:
    """Pair each call with the next few of its session, since a turn's calls follow each other."""
    ordered = sorted(calls, key=lambda call: call.session)
    for position, call in enumerate(ordered):
        for later in ordered[position + 1 : position + _CALLS_IN_A_TURN]:
            yield call, later


def _are_of_one_turn(one: _Candidate, other: _Candidate) -> bool:
    if one.root_id or other.root_id:
        return one.root_id == other.root_id
    return one.session == other.session and (one.message in other.message or other.message in one.message)


def _that_may_be_the_reply(
    kinds: list[tuple[str, list[_Candidate]]], calls: Sequence[_Candidate]
) -> list[tuple[str, list[_Candidate]]]:
    """Keep the kinds whose replies reached the user. If no recording shows that, keep all that may."""
    by_answer = defaultdict(list)
    for call in calls:
        by_answer[call.previous_answer].append(call)

    def reached_the_user(call: _Candidate) -> bool:
        later = [other for other in by_answer[call.reply] if other.start_time > call.start_time]
        comes_back = call.reply and any(not _are_of_one_turn(call, other) for other in later)
        return call.is_turns_output or bool(comes_back)

    weights = [sum(map(reached_the_user, kind)) for _, kind in kinds]
    if not any(weights):
        kinds = [(opening, kind) for opening, kind in kinds if not kind[0].answers_with_data] or kinds
        weights = [len({call.session for call in kind}) for _, kind in kinds]
    # A kind that is much rarer than another has too few calls for a verdict.
    return [kind for kind, weight in zip(kinds, weights, strict=True) if 4 * weight > max(weights)]
