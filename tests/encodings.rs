//! Encodings and line endings of input files do not affect a run.

use serde_json::json;

use test_support::fake::{FakeBridge, UPDATE_PROMPT};
use test_support::{Project, QUEUE, build_tasks};

/// Runs one cycle with all files passed through `encode`, and returns each turn's model and text.
fn collect_turns(encode: impl Fn(&str) -> Vec<u8>) -> Vec<String> {
    let mut project = Project::new_empty();
    let fake = FakeBridge::install(&mut project);
    let report = json!({"complexityAnalysis": [{"taskId": 1, "complexityScore": 9}]});
    for (path, text) in [
        (QUEUE, format!("{:#}", json!({"master": {"tasks": build_tasks("1:pending")}}))),
        (".cyclopsctl/reports/complexity-report.json", format!("{report:#}")),
        (UPDATE_PROMPT, format!("{}\nThe café's rule.\n", include_str!("../prompts/update.md"))),
        ("ai-context.md", "# Context\n\nPrices are in €.\n".into()),
    ] {
        project.write_file(path, encode(&text));
    }
    project.run_cli("handover sync").assert_success();
    project.run_cli("run --cycles 1").assert_success();
    let normalize = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    fake.list_turns()
        .iter()
        .map(|turn| format!("{}: {}", turn.model, normalize(&turn.text)))
        .collect()
}

#[test]
fn bom_utf16_and_line_endings_do_not_change_turns() {
    let expected = collect_turns(|text| text.into());
    assert!(
        expected[0].contains("opus") && expected[0].contains("€") && expected[1].contains("café")
    );

    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(collect_turns(|text| windows(text).into()), expected);
    assert_eq!(collect_turns(|text| text.replace('\n', "\r").into()), expected);
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            collect_turns(|text| windows(text).encode_utf16().flat_map(to_bytes).collect()),
            expected
        );
    }
}

#[test]
fn latin1_prompt_is_rejected_before_first_turn() {
    let outputs = [UPDATE_PROMPT, "ai-context.md"].map(|path| {
        let (project, fake) = test_support::fake::create_runnable_project("1:pending");
        project.write_file(path, b"# Rules\nThe caf\xe9 is closed.\n");
        let output = project.run_cli("run --cycles 1");
        assert_eq!(fake.format_turn_sequence(), "");
        output.to_string()
    });
    insta::assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/update-handover-prompt.md is not UTF-8 text, from line 2
    next: save it as plain text, in UTF-8

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/ai-context.md is not UTF-8 text, from line 2
    next: save it as plain text, in UTF-8
    ");
}
