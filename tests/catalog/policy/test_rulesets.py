"""Which rules reach which assets and pipelines."""

import pytest

OWNER = "policy:house:asset-has-owner"


@pytest.fixture
def estate(bench):
    bench.asset("live.orders", "prod/sales", tags=["daily", "critical"])
    bench.asset("live.returns", "prod/sales", tags=["daily"])
    bench.asset("Stage.orders", "dev/staging", tags=["critical"])
    bench.asset("stage.Returns", "dev/staging")
    return bench


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ([], "live.orders live.returns Stage.orders stage.Returns"),
        ([{"path": ".*/prod/.*"}], "live.orders live.returns"),
        ([{"path": "prod/.*"}], ""),
        ([{"pipeline": "staging"}], "Stage.orders stage.Returns"),
        ([{"pipeline": "stag"}], ""),
        ([{"asset": r"^live\.orders$"}], "live.orders"),
        ([{"asset": "orders"}], ""),
        ([{"asset": "live|Stage.orders"}], "Stage.orders"),
        ([{"tag": "crit"}], "live.orders Stage.orders"),
        ([{"tag": "^critical$"}], "live.orders Stage.orders"),
        ([{"tag": "daily critical"}], "live.orders"),
        ([{"path": ".*/prod/.*"}, {"tag": "critical"}], "live.orders"),
        ([{"path": ".*/prod/.*", "tag": "critical"}], "live.orders"),
    ],
)
def test_selectors(estate, selector, selected):
    estate.policy("asset-has-owner", selector=selector)
    assert estate.broken() == {(name, OWNER) for name in selected.split()}


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ([{"asset": "none"}, {"tag": "none"}], {"sales", "staging"}),
        ([{"pipeline": "sales"}, {"tag": "none"}], {"sales"}),
        ([{"path": ".*/dev/.*"}], {"staging"}),
    ],
)
def test_pipeline_rules_ignore_asset_and_tag(estate, selector, selected):
    estate.policy("pipeline-has-retries", selector=selector)
    assert {issue["pipeline"] for issue in estate.issues()} == selected


def test_a_path_selects_several_rules_at_once(estate):
    rules = ["asset-has-owner", "asset-name-is-lowercase", "asset-has-description"]
    estate.asset("live.Bad", "finance/books")
    estate.asset("live.good", "finance/books", owner="finance", description="Ledger.")
    estate.policy(*rules, selector=[{"path": ".*/finance/.*"}])
    assert estate.broken() == {("live.Bad", f"policy:house:{rule}") for rule in rules}


def test_several_rulesets_with_a_custom_rule_in_place_of_a_built_in(estate):
    estate.write(
        "policy.yml",
        """
        custom_rules:
          - name: asset-has-owner
            description: somebody must answer for it
            criteria: asset.Owner != ""
        rulesets:
          - name: live
            selector:
              - path: .*/prod/.*
              - tag: critical
            rules: [asset-has-owner, asset-name-is-lowercase, asset-has-description]
          - name: trial
            selector:
              - asset: stage.*
              - pipeline: staging
            rules: [asset-name-is-lowercase]
        """,
    )
    assert {(i["asset"], i["rule"], i["description"]) for i in estate.issues()} == {
        ("live.orders", "policy:live:asset-has-owner", "somebody must answer for it"),
        ("live.orders", "policy:live:asset-has-description", "needs a description"),
        ("stage.Returns", "policy:trial:asset-name-is-lowercase", "the name must be in lowercase"),
    }


@pytest.mark.parametrize(
    ("path", "assets"),
    [
        ("prod/sales", "live.orders live.returns _pipeline"),
        ("prod/sales/pipeline.yml", "live.orders live.returns _pipeline"),
        ("prod/sales/assets/live.orders.asset.yml", "live.orders"),
        ("policy.yml", "live.orders live.returns Stage.orders stage.Returns _pipeline"),
    ],
)
def test_the_path_narrows_what_is_judged(estate, path, assets):
    estate.policy("asset-has-owner", "pipeline-has-retries")
    assert {asset for asset, _ in estate.broken(path=path)} == set(assets.split())


def test_the_nearest_policy_applies_and_a_folder_also_heeds_those_below(bench):
    bench.asset()
    bench.policy("asset-has-owner")
    bench.write("sales/policy.yaml", {"rulesets": [{"name": "own", "rules": ["asset-has-tags"]}]})
    tags = ("shop.orders", "policy:own:asset-has-tags")
    assert bench.broken(path="sales") == {tags}
    assert bench.broken() == {tags, ("shop.orders", OWNER)}


def test_a_ruleset_that_selects_nothing_warns_only_when_all_was_seen(estate):
    estate.policy("asset-has-owner", selector=[{"asset": "orders"}])
    assert "policy.yml:1: warning: the ruleset `house` selects nothing" in estate.validate().stderr
    assert estate.validate(path="prod").stderr == ""


def test_a_selector_that_would_backtrack_for_ever_is_answered(bench):
    bench.asset("a" * 200)
    bench.policy("asset-has-owner", selector=[{"asset": "(a+)+b"}])
    assert bench.issues() == []
