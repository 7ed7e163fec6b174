"""What may be a case's entry."""

import pytest

from halo_plugin.trial.agent import CaseMismatch, load_agent


def reply(question, note): ...


def run(item, verbose=False): ...


def test_an_entry_must_take_one_item():
    assert load_agent(f"{__name__}:run", {}) is run
    with pytest.raises(CaseMismatch) as wrong:
        load_agent(f"{__name__}:reply", {})
    [(keys, message)] = wrong.value.mistakes
    assert keys == ("entry",)
    assert "takes (question, note), but an entry takes one item" in message
