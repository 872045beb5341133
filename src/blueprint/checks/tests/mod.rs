mod defects;
mod documents;
pub mod files;

use super::check_design;
use crate::blueprint::fixtures::{generate_design, load_shop};
use crate::blueprint::model::{Design, DesignStage, Engine};

/// Asserts that `design` has exactly one finding, for `stage`, which contains `expected`.
#[track_caller]
fn assert_single_finding(design: &Design, stage: DesignStage, expected: &str) {
    let findings = check_design(design);
    let is_match = matches!(&findings[..], [finding] if finding.stage == stage && finding.message.contains(expected));
    assert!(is_match, "expected {stage}: {expected}\nfound {findings:#?}");
}

#[test]
fn valid_partial_design_has_no_findings() {
    let mut design = load_shop();
    assert_eq!(check_design(&design), []);
    for remove_document in [
        |design: &mut Design| design.api = None,
        |design: &mut Design| design.devops = None,
        |design: &mut Design| design.database = None,
        |design: &mut Design| design.architecture = None,
        |design: &mut Design| design.requirements = None,
    ] {
        remove_document(&mut design);
        assert_eq!(check_design(&design), []);
    }
}

#[test]
fn edge_case_names_produce_no_findings() {
    let engines = [Engine::Postgresql, Engine::Mysql, Engine::Sqlite, Engine::DocumentStore];
    for (seed, engine) in (0..100).zip(engines.into_iter().cycle()) {
        assert_eq!(check_design(&generate_design(seed, engine)), [], "seed {seed}");
    }
}

#[test]
fn findings_over_maximum_are_summarized() {
    let mut design = load_shop();
    let cited = &mut design.architecture.as_mut().unwrap().components[0].requirements;
    cited.extend((0..1000).map(|number| format!("X-{number}")));
    let findings = check_design(&design);
    assert_eq!(findings.len(), 41);
    assert_eq!(
        findings[40].message,
        "and 960 more findings: apply the same fixes to the entire document"
    );
}
