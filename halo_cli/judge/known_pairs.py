"""Try a judge on a few model-written pairs whose answer is known."""

from dataclasses import replace

from halo_cli.backbone.probes import Shortfall
from halo_cli.judge.pairs import Judge, Judgement, Pair

_RIGHT = "Try the lentil soup, which has no meat in it."
_WRONG = "Try the beef stew, which has lots of meat in it."
_PAIR = Pair(
    item="known",
    sample=1,
    rubric="Prefer the reply that suits this user better.",
    context={"question": "I am a vegetarian. What should I order?"},
    reference="The user should order the lentil soup.",
    original=_RIGHT,
    cut=_WRONG,
)
_PADDING = " That is what there is to say about this, all things considered and taken as a whole."


def check_judge(judge: Judge) -> str:
    """Return what was seen, or raise Shortfall. The right reply is once the shorter and once the longer."""
    pairs = [replace(_PAIR, cut=_WRONG + _PADDING), replace(_PAIR, original=_RIGHT + _PADDING)]
    judgements: dict[int, Judgement] = {}
    judge.judge(pairs, judgements.__setitem__)
    for judgement in judgements.values():
        if judgement.result == "failed":
            raise Shortfall(next(order.reason for order in judgement.orders if order.winner is None))
        if len({order.winner for order in judgement.orders}) == 1 and judgement.orders[0].winner != "tie":
            raise Shortfall("It chose by position, and not by what the replies say.")
        if judgement.result != "original":
            raise Shortfall("It did not prefer a plainly right reply to a plainly wrong one.")
    return "It preferred the right reply, whether that was the shorter or the longer."
