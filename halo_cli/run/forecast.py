"""`halo run --plan`: say what a run would take, without calling a model."""

from halo_cli.base.wording import count
from halo_cli.case.model import BaseCase
from halo_cli.judge.power import fewest_items, warn_if_too_few
from halo_cli.judge.stage import CALLS_PER_PAIR
from halo_cli.subjects.base.cost import ASSUMED_REPLY_TOKENS, describe_cost
from halo_cli.subjects.base.plan import all_arms, plan_trials
from halo_cli.subjects.base.subject import Subject

_JUDGE_PROMPT_TOKENS = 300 + 2 * ASSUMED_REPLY_TOKENS
_JUDGE_REPLY_TOKENS = 80


def forecast(case: BaseCase, subject: Subject) -> list[str]:
    """Return the plan as lines to print."""
    arms = all_arms(case)
    sizes = f"{count(len(case.items), 'item')} x {count(case.settings.samples, 'sample')} x {len(arms)} arms"
    return [
        f"{case.name}: {count(len(plan_trials(case)), 'trial')} ({sizes})",
        f"Arms: {', '.join(arms)}",
        *subject.forecast(),
        _describe_judging(case),
        _describe_power(case),
        f"No model was called. Costs assume replies of {ASSUMED_REPLY_TOKENS} tokens, "
        "none of them shared or cached.",
    ]


def _describe_judging(case: BaseCase) -> str:
    judge = case.settings.judge
    assert judge
    pairs = len(case.items) * case.settings.samples * (len(case.arms) + 1)
    calls = pairs * CALLS_PER_PAIR
    cost = describe_cost(judge.endpoint, calls * _JUDGE_PROMPT_TOKENS, calls * _JUDGE_REPLY_TOKENS)
    return f"Judge: up to {count(calls, 'call')} for {count(pairs, 'pair')}; {cost}."


def _describe_power(case: BaseCase) -> str:
    items, arms = len(case.items), len(case.arms)
    return warn_if_too_few(items, arms) or (
        f"Items: {items} are enough to show a strong effect (at least {fewest_items(arms)} are needed). "
        "A weak effect, or showing that there is none, takes many more."
    )
