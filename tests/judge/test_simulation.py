"""The simulation behind the figures for verdicts still runs with the rules as they are."""

import numpy as np

from benchmarks.statistics_simulation import assessed


def test_a_control_that_differs_stops_a_simulated_finding():
    wins, ties = np.ones((12, 3), dtype=int), np.zeros((12, 3), dtype=int)
    assert assessed({"arm": wins}, control=ties)["arm"].verdict == "matters"
    assert assessed({"arm": wins}, control=wins)["arm"].doubt == "control"
