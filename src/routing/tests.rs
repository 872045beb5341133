use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::variant::Variant;
use super::*;
use crate::tasks::Score;

const COMPOSER: &str = "composer-2.5[fast=true] composer-2.5[fast=false]";
const OPUS_MAX: &str = "claude-opus-4-8[thinking=true,effort=high,context=1m] \
        claude-opus-4-8[thinking=true,effort=high,context=300k,fast=true]";
const OTHERS: &str = "claude-opus-4-8[thinking=false,effort=high,context=300k] \
        claude-opus-4-8[thinking=true,effort=max,context=300k] claude-opus-4-8[thinking=true,effort=high,context=300k] \
        grok-4.5[effort=high] grok-4.6[effort=low,fast=false] grok-4.6[effort=high,fast=false] grok-4.6[effort=high,fast=true]";

/// A `*` after a variant marks it as the default.
fn build_catalog(variants: &[&str]) -> Catalog {
    let mut catalog = Catalog::default();
    for variant in variants.iter().flat_map(|specs| specs.split_whitespace()) {
        let Model { id, params, .. } =
            variant.trim_end_matches('*').parse::<ModelName>().unwrap().parse_model().unwrap();
        if catalog.0.iter().all(|listed| listed.id != id) {
            catalog.0.push(ListedModel { id: id.clone(), ..ListedModel::default() });
        }
        let listed = catalog.0.iter_mut().find(|listed| listed.id == id).unwrap();
        listed.variants.push(Variant { params, is_default: variant.ends_with('*') });
    }
    catalog
}

fn build_test_routes(settings: &str, variants: &[&str]) -> Result<Routes> {
    let (agent, default_model) = (&BackendName::Cursor, &ModelName::COMPOSER);
    let inputs = RoutingInputs { agent, fallback_agent: None, default_model };
    toml::from_str::<RoutingSettings>(settings)?.build_routes(&inputs, &[build_catalog(variants)])
}

fn format_bands(routes: &Routes) -> String {
    let bands: Vec<_> =
        routes.list_bands().iter().map(|band| format!("{} {}", band.scores, band.model)).collect();
    let short = bands.join("; ").replace("composer-2.5[fast=false]", "composer");
    short.replace("claude-opus-4-8[thinking=true,effort=high,context=300k]", "opus")
}

#[test]
fn settings_determine_score_bands() {
    for (settings, expected) in [
        ("", "1-8 composer; 9-10 opus; none composer"),
        ("opus_enabled = false", "1-10 composer; none composer"),
        ("fable_enabled = 'False'", "1-10 composer; none composer"),
        (
            "composer_tier = 'fast'",
            "1-8 composer-2.5[fast=true]; 9-10 opus; none composer-2.5[fast=true]",
        ),
        (
            "rules = [{min_score = 1, max_score = 10, model = 'grok', effort = 'Low'}]",
            "1-10 grok-4.6[effort=low,fast=false]; none composer",
        ),
        (
            "rules = [{min_score = 9, max_score = 10, agent = 'Claude', effort = 'max'}]",
            "1-8 composer; 9-10 claude:default[effort=max]; none composer",
        ),
        ("fallback.missing_score = 'opus'", "1-8 composer; 9-10 opus; none opus"),
        (
            "rules = [{min_score = 6, max_score = '8', model = 'Grok'}]",
            "1-5 composer; 6-8 grok-4.6[effort=high,fast=false]; 9-10 composer; none composer",
        ),
        (
            "grok_tier = 'fast'\nfallback.model = 'grok'\nrules = [{min_score = 1, max_score = 9, model = 'composer'}]",
            "1-9 composer; 10 grok-4.6[effort=high,fast=true]; none grok-4.6[effort=high,fast=true]",
        ),
        (
            "rules = [{min_score = 1, max_score = 10, model = 'claude-opus-4-8[effort=max]'}]",
            "1-10 claude-opus-4-8[thinking=true,effort=max,context=300k]; none composer",
        ),
        (
            "opus_enabled = false\nfallback.model = 'opus'\nrules = [{min_score = 1, max_score = 10, model = 'claude-opus-4-8'}]",
            "1-10 composer; none composer",
        ),
    ] {
        let routes = build_test_routes(settings, &[COMPOSER, OPUS_MAX, OTHERS]).unwrap();
        assert_eq!(
            (format_bands(&routes).as_str(), routes.warnings.len()),
            (expected, 0),
            "{settings}"
        );
    }
}

#[test]
fn opus_alias_never_selects_max_variant() {
    let routes = build_test_routes("", &[COMPOSER, OPUS_MAX]).unwrap();
    assert_eq!(
        (format_bands(&routes).as_str(), routes.warnings.len()),
        ("1-10 composer; none composer", 1)
    );
}

#[test]
fn alias_selects_newest_version_in_requested_tier() {
    let listed = "claude-sonnet-4-20250514[context=200k] claude-4.5-sonnet[context=200k] \
            claude-sonnet-4-6[context=1m] claude-sonnet-4-6[context=200k,fast=true] \
            claude-sonnet-4-6[context=200k] claude-sonnet-5[context=1m,fast=true]";
    for (name, expected) in [
        ("sonnet", "claude-sonnet-4-6[context=200k]"),
        ("Sonnet_Max", "claude-sonnet-4-6[context=1m]"),
        ("opus-max", "claude-opus-4-8[thinking=true,effort=high,context=1m]"),
    ] {
        let settings = format!("fallback.missing_score = '{name}'");
        let routes = build_test_routes(&settings, &[COMPOSER, OPUS_MAX, OTHERS, listed]).unwrap();
        assert_eq!(routes.select_model(None).to_string(), expected);
    }
}

#[test]
fn invalid_rules_are_rejected() {
    for (rules, message) in [
        ("{min_score = 5, max_score = 2, model = 'opus'}", "is greater than its max_score"),
        ("{min_score = 1, max_score = 11, model = 'opus'}", "not a score from 1 to 10"),
        (
            "{min_score = 1, max_score = 5, model = 'opus'}, {min_score = 5, max_score = 6, model = 'grok'}",
            "two rules cover",
        ),
        ("{min_score = 1, max_score = 5}", "needs a model, an agent or an effort"),
        ("{min_score = 1, max_score = 5, effort = 'low'}", "no variant with the effort \"low\""),
        ("{min_score = 1, max_score = 5, model = 'opsu'}", "has no model opsu"),
    ] {
        let error = build_test_routes(&format!("rules = [{rules}]"), &[COMPOSER]).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

/// Builds every combination of `parameters`, with the smaller context and the lowest effort first.
fn expand_variants(id: &str, parameters: &[(&str, &str)], default: &str) -> String {
    let mut variants = vec![Vec::new()];
    for (name, values) in parameters {
        let extend = |prefix: &Vec<String>| {
            let append = |value| [&prefix[..], &[format!("{name}={value}")]].concat();
            values.split(' ').map(append).collect::<Vec<_>>()
        };
        variants = variants.iter().flat_map(extend).collect();
    }
    let format_variant = |params: &Vec<String>| {
        let params = params.join(",");
        format!("{id}[{params}]{} ", if params == default { "*" } else { "" })
    };
    variants.iter().map(format_variant).collect()
}

#[test]
fn variant_closest_to_default_is_selected() {
    let (levels, flag) = ("low medium high xhigh", "false true");
    let context = ("context", "300k 1m");
    let variants = [
        expand_variants(
            "claude-opus-5-5",
            &[("cyber", "true false"), context, ("effort", levels), ("fast", flag)],
            "cyber=false,context=1m,effort=medium,fast=false",
        ),
        expand_variants(
            "claude-sonnet-5-5",
            &[context, ("reasoning_effort", levels)],
            "context=1m,reasoning_effort=high",
        ),
        expand_variants(
            "claude-fable-5-1",
            &[("thinking", flag), context, ("effort", levels)],
            "thinking=true,context=1m,effort=high",
        ),
        expand_variants("grok-4.5", &[("effort", levels), ("fast", flag)], "effort=high,fast=true"),
        expand_variants("grok-4.6", &[("effort", levels), ("fast", flag)], "effort=high,fast=true"),
        expand_variants(
            "grok-4.7",
            &[("context", "256k 500k"), ("reasoning_effort", levels), ("fast", flag)],
            "context=500k,reasoning_effort=high,fast=true",
        ),
        expand_variants("no-default", &[("reasoning", levels)], ""),
    ]
    .concat();
    let catalog = build_catalog(&[&variants]);
    for (name, expected) in [
        ("sonnet", "claude-sonnet-5-5[context=300k,reasoning_effort=high]"),
        ("claude-sonnet-5-5", "claude-sonnet-5-5[context=300k,reasoning_effort=high]"),
        ("claude-sonnet-5-5[effort=low]", "claude-sonnet-5-5[context=300k,reasoning_effort=low]"),
        ("claude-opus-5-5", "claude-opus-5-5[cyber=false,context=300k,effort=medium,fast=false]"),
        ("opus", "claude-opus-5-5[cyber=false,context=300k,effort=high,fast=false]"),
        ("claude-fable-5-1", "claude-fable-5-1[thinking=true,context=300k,effort=high]"),
        ("grok", "grok-4.6[effort=high,fast=false]"),
        ("grok-4.5", "grok-4.5[effort=high,fast=false]"),
        ("grok-4.7", "grok-4.7[context=500k,reasoning_effort=high,fast=false]"),
        ("no-default", "no-default[reasoning=high]"),
    ] {
        assert_eq!(catalog.find_model(&name.parse().unwrap()).unwrap().to_string(), expected);
    }
    assert_eq!(catalog.find_model(&"opus-4.8".parse().unwrap()), None);
    assert_eq!(catalog.find_newer_opus(), None);

    let catalog = build_catalog(&[&variants, OTHERS]);
    let ids =
        ["opus", "opus-latest"].map(|name| catalog.find_model(&name.parse().unwrap()).unwrap().id);
    assert_eq!(ids, ["claude-opus-4-8", "claude-opus-5-5"]);
    assert_eq!(catalog.find_newer_opus().unwrap().id, "claude-opus-5-5");
}

#[test]
fn escalation_selects_next_band_unless_it_is_at_its_limit() {
    let mut routes = build_test_routes("", &[COMPOSER, OTHERS]).unwrap();
    let score = |number: u8| Score::from_json(&number.into());
    let opus = routes.select_model(score(9)).clone();
    assert_eq!(
        [None, score(3), score(9)].map(|score| routes.find_escalation_model(score)),
        [Some(&opus), Some(&opus), None]
    );
    routes.record_limit(&opus, LimitDetails::default(), Timestamp::now());
    assert_eq!(routes.find_escalation_model(score(3)), None);
}

#[test]
fn usage_limit_applies_to_its_scope_until_its_reset() {
    use LimitScope::{Account, Model as OneModel, Unknown};
    let to_time = |seconds| Timestamp::UNIX_EPOCH + Duration::from_secs(seconds);
    // Each limit is reached at second 100. The results are for seconds 100, 201 and 5000.
    for (limits, expected) in [
        (&[(9, Unknown, None)][..], "composer composer composer"),
        (&[(9, OneModel, Some(200))], "composer opus opus"),
        (&[(9, Account, Some(200))], "201 opus opus"),
        (&[(9, Account, Some(90))], "111 opus opus"),
        (&[(9, Unknown, None), (1, Unknown, None)], "1000 1000 opus"),
        (&[(9, OneModel, Some(9000)), (1, Account, Some(200))], "201 composer composer"),
    ] {
        let mut routes = build_test_routes("", &[COMPOSER, OTHERS]).unwrap();
        let models = routes.clone();
        let select_model = |score: u8| models.select_model(Score::from_json(&score.into()));
        for &(score, scope, reset) in limits {
            let details = LimitDetails { scope, resets_at: reset.map(to_time) };
            routes.record_limit(select_model(score), details, to_time(100));
        }
        let results = [100, 201, 5000].map(|now| {
            match routes.find_available_model(select_model(9), to_time(now)) {
                Ok(model) if model == select_model(9) => "opus".into(),
                Ok(_) => "composer".into(),
                Err(retry_time) => retry_time.at.as_second().to_string(),
            }
        });
        assert_eq!(results.join(" "), expected, "{limits:?}");
    }
}
