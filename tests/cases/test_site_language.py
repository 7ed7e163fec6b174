import pytest

from halo_plugin.language.sites import SiteError, parse_site


def test_a_built_in_site_is_relabelled_by_its_name_alone():
    site = parse_site("langgraph.store.put/reflect", {"step": "revision"})
    assert (site.at, site.step, site.withhold.how) == ("", "revision", "skip")


@pytest.mark.parametrize("spec", [{"value": "return"}, {"when": {"node": "reflect"}}])
def test_a_built_in_site_refuses_keys_that_it_would_ignore(spec):
    with pytest.raises(SiteError, match="built-in site takes no") as raised:
        parse_site("mem0.search", {"channel": "M->A", **spec})
    assert raised.value.keys == tuple(spec)


def test_any_other_site_needs_its_place():
    with pytest.raises(SiteError, match="`at` must be module:function"):
        parse_site("notes", {"channel": "M->A"})
