"""The search alone, on simulated trials."""

from statistics import fmean

import pytest

from halo_cli.run.trim.search import ENOUGH_UNITS, ROUND, Search, StandIn
from tests.support.wired import WIRINGS, draw_needs
from tests.support.wired import SimulatedAgent as Agent


def make_search(agent, parts, seed=0, units=None, try_all=None, **options):
    units = units or {item: item for item in agent.needs}
    return Search([str(part) for part in range(parts)], units, try_all or agent, seed=seed, **options)


def searched(agent, parts, **options):
    search = make_search(agent, parts, **options)
    search.run()
    return search


@pytest.mark.parametrize("wiring", WIRINGS)
def test_noisy_trials_give_the_needed_parts_in_full_rounds(wiring):
    missed, dead, widths = 0, 0, []
    for seed in range(3):
        agent = Agent(draw_needs(wiring, seed), passing=0.85, seed=seed)
        kept = searched(agent, 40, seed=seed).kept
        choices = {frozenset(choice) for sets in agent.needs.values() for choice in sets}
        met = sum(bool(choice & kept) for choice in choices)
        missed, dead = missed + len(choices) - met, dead + len(kept) - met
        widths += map(len, agent.rounds)
    assert missed + dead <= 1
    assert sum(widths) / 3 < 600
    assert fmean(widths) > ROUND * 0.6


@pytest.mark.parametrize(
    ("parts", "needs", "kept"),
    [
        (1, [[{0}]], {"0"}),
        (1, [[]], set()),
        (9, [[]] * 5, set()),
        (9, [[{part} for part in range(9)]] * 5, set("012345678")),
        (9, [[], [{2}, {7}], [{7}]], {"2", "7"}),
    ],
)
def test_none_one_or_all_parts_may_be_needed(parts, needs, kept):
    assert searched(Agent(needs), parts).kept == kept


def test_a_rare_part_has_all_its_items_and_a_common_one_enough():
    search = searched(Agent([[{1}]] * 2 + [[{4}]] * 20 + [[]] * 5), 12)
    assert sorted(search.needed_by["1"]) == ["0", "1"]
    assert search.common() == ["4"]
    assert len(search.needed_by["4"]) >= ENOUGH_UNITS
    assert all(2 <= int(item) < 22 for item in search.needed_by["4"])


def test_items_of_one_unit_do_not_make_a_part_common():
    search = searched(Agent([[{1}]] * 6), 4, units=dict.fromkeys("012345", "0"))
    assert (len(search.needed_by["1"]), search.common()) == (6, [])


@pytest.mark.parametrize("seed", range(4))
def test_one_of_three_twins_stays_and_the_others_are_its_stand_ins(seed):
    search = searched(Agent([[{2, 5, 8}]] * 10), 12, seed=seed)
    [kept] = search.kept
    assert {kept, *(part for _, [part] in search.stand_ins[kept])} == {"2", "5", "8"}


def test_two_parts_may_stand_in_together():
    agent = Agent([[{0, 1}, {0, 2}]])
    search = searched(agent, 6, used={"0": ["0"]})
    assert (search.kept, search.stand_ins["0"]) == ({"0"}, [StandIn("0", ("1", "2"))])


@pytest.mark.parametrize("seed", range(4))
def test_a_part_goes_again_if_a_later_one_serves_its_items(seed):
    assert searched(Agent([[{0, 1}]] * 9 + [[{1}]]), 5, seed=seed).kept == {"1"}


def test_an_item_that_never_passes_keeps_nothing():
    search = searched(Agent([[set()], [{3}]]), 8)
    assert (search.kept, search.hopeless) == ({"3"}, {"0"})


def test_what_the_original_used_is_tried_first():
    needs = [[{part}] for part in range(0, 100, 10)]
    blind, told = Agent(needs), Agent(needs)
    used = {str(item): [str(item * 10)] for item in range(10)}
    assert searched(blind, 100).kept == searched(told, 100, used=used).kept
    assert sum(map(len, told.rounds)) < sum(map(len, blind.rounds))


@pytest.mark.parametrize("rounds", range(0, 16, 3))
def test_an_interrupted_search_leaves_every_item_served(rounds):
    agent = Agent(draw_needs("rare", 0, parts=16, items=8))

    def until_spent(probes):
        if len(agent.rounds) == rounds:
            raise TimeoutError
        return agent(probes)

    search = make_search(agent, 16, try_all=until_spent)
    with pytest.raises(TimeoutError):
        search.run()
    assert all(agent.serves(item, search.kept | search.undecided()) for item in agent.needs)


def test_a_part_that_helps_every_item_a_little_is_found_on_all_together():
    agent = Agent([[{6}]] * 30, passing=1.0, lucky=1.0)
    search = searched(agent, 10)
    assert search.kept == set()
    agent.passing, agent.lucky = 0.9, 0.6
    search.reconsider_together(0.9, 0.6)
    assert search.needed_by == {"6": []}
