import pytest

from halo_cli.backbone.endpoint import Endpoint

URL = "https://one.example/v1"
OTHER = "https://two.example/v1"
HOSTED = f"""\
backbone:
  model: big
  url: {URL}
  api_key_env: ONE_KEY
  temperature: 0.7
  price: {{input: 1, output: 2}}
"""
SECRET = "9fQ2" * 8


def reach(endpoint):
    return endpoint.model, endpoint.url, endpoint.api_key_env


def test_another_model_keeps_all_but_the_price(load):
    expected = Endpoint(model="small", url=URL, api_key_env="ONE_KEY", temperature=0.7)
    assert load(HOSTED, backbone="small").settings.backbone.model_dump() == expected.model_dump()
    assert load(HOSTED, backbone="big").settings.backbone.price.output == 2


def test_a_local_case_moves_to_a_hosted_model(load):
    case = (
        "backbone: {model: local:a, max_tokens: 9, options: {top_k: 1}}\njudge: {model: local:b, rubric: R}"
    )
    settings = load(case, backbone="big", backbone_url=URL, judge="wise").settings
    assert settings.backbone.model_dump() == Endpoint(model="big", url=URL, max_tokens=9).model_dump()
    assert (reach(settings.judge.endpoint), settings.judge.rubric) == (("wise", URL, "OPENAI_API_KEY"), "R")


def test_a_local_backbone_leaves_the_judge_where_it_was(load):
    settings = load(HOSTED + "judge: wise", backbone="local:a").settings
    assert reach(settings.backbone) == ("local:a", None, "OPENAI_API_KEY")
    assert reach(settings.judge) == ("wise", URL, "ONE_KEY")


def test_the_judge_defaults_to_the_backbone_without_its_sampling(load):
    judge = load(HOSTED).settings.judge.endpoint
    assert (reach(judge), judge.temperature, judge.price.input) == (("big", URL, "ONE_KEY"), None, 1)
    assert load().settings.judge.endpoint is None


def test_an_embedder_is_at_the_backbones_url(load):
    assert reach(load(HOSTED + "embedder: e").settings.embedder) == ("e", URL, "ONE_KEY")


@pytest.mark.parametrize("url", [OTHER, "http://one.example/v1", "https://one.example:8443/v1"])
def test_a_key_stays_with_its_host(load, url):
    moved = load(HOSTED, backbone_url=url)
    assert reach(moved.settings.backbone) == reach(moved.settings.judge) == ("big", url, "OPENAI_API_KEY")
    assert "ONE_KEY" in moved.warnings[0]
    assert load(HOSTED, judge_url=url).settings.judge.api_key_env == "OPENAI_API_KEY"
    assert load(HOSTED + f"judge: {{model: j, url: {url}}}").settings.judge.api_key_env == "OPENAI_API_KEY"


def test_a_key_follows_a_url_on_its_host_or_where_it_had_none(load):
    assert load(HOSTED, backbone_url="https://one.example/v2").settings.backbone.api_key_env == "ONE_KEY"
    assert load("backbone: {model: m, api_key_env: K}", backbone_url=URL).settings.backbone.api_key_env == "K"


def test_the_judges_own_key_does_not_go_to_the_backbones_host(refusal):
    assert "J_KEY would be sent to the backbone's host" in refusal(HOSTED + "judge: {api_key_env: J_KEY}")


def test_a_url_needs_a_hosted_model(refusal):
    assert "Name one with --backbone" in refusal(backbone_url=URL)
    assert "has no URL" in refusal("judge: local:b", judge_url=URL)


@pytest.mark.parametrize(
    "more",
    [
        f"env: {{ANY: sk-{SECRET}}}",
        f"env: {{SEARCH_API_KEY: {SECRET}}}",
        f"env: {{SEARCH: 'https://one.example/?token={SECRET}'}}",
        f"backbone: {{model: m, url: 'https://me:{SECRET}@one.example'}}",
        f"backbone: {{model: m, url: '{URL}?api-key={SECRET}'}}",
        f"backbone: {{model: m, api_key_env: gsk_{SECRET}}}",
        f"backbone: {{model: m, api_key: sk-{SECRET}}}",
        f"source: {{url: 'https://{SECRET}@one.example/repo'}}",
        f"samples: sk-{SECRET}",
    ],
)
def test_a_literal_key_is_refused_and_not_repeated(refusal, more):
    said = refusal(more)
    assert said.startswith("mine/case.yaml:4: ")
    assert SECRET not in said


def test_a_key_in_a_flag_is_refused(refusal):
    assert refusal(HOSTED, backbone_url=f"{URL}?key={SECRET}").startswith("--backbone-url: the URL holds")


def test_what_only_resembles_a_key_is_accepted(load):
    env = {"SEARCH_API_KEY": "dummy", "MAX_TOKENS": "100", "SSH_KEY": "/keys/2026/first-of-several.pem"}
    assert (
        load(f"env: {env}\nsource: {{url: 'ssh://git@one.example/task-list-2026-release'}}").settings.env
        == env
    )
