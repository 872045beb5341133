use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::{ESCAPES_AND_MARKDOWN, edit_task, find_latest_journal};
use test_support::Project;
use test_support::fake::*;

fn get_report(project: &Project, arguments: &str) -> Value {
    project.run_cli(&format!("report {arguments} --format json")).assert_success().parse_json()
}

/// Formats the counts and the cost per done task of each model and score band.
fn get_statistics(project: &Project, arguments: &str) -> Vec<String> {
    let group = |group: &Value| {
        let [done, tasks, first, cents] =
            ["done", "tasks", "passed_first_time", "cost_per_done_cents"].map(|key| &group[key]);
        let [model, scores] =
            [&group["model"]["id"], &group["scores"]].map(|text| text.as_str().unwrap());
        format!("{model} {scores}: {done}/{tasks} done, {first} first time, {cents}")
    };
    get_report(project, arguments)["models"].as_array().unwrap().iter().map(group).collect()
}

#[test]
#[cfg(unix)]
fn markdown_has_every_cycle_and_each_model_and_band() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending 4:pending");
    for (index, score) in [2, 3, 9].into_iter().enumerate() {
        edit_task(&project, index, "complexity", score);
    }
    fake.script_task_turn(Update, "2", [emit_text("All done!")]).script_task_turn(
        Implement,
        "4",
        [write_file("wrong", "")],
    );
    fake.script_task_turn(Correction, "4", [emit_text("I cannot.")]);
    project.commit_all();
    project
        .run_cli("run --cycles 4 --check 'test ! -e wrong' --corrections 1 --commit")
        .assert_exit_code(2);
    let mut markdown = crate::normalize_output(
        &project.run_cli("report --format markdown").assert_success().stdout,
    );
    for hash in project.run_git("log -3 --format=%H").lines() {
        markdown = markdown.replacen(&hash[..7], "COMMIT", 1);
    }
    let cause = get_report(&project, "")["runs"][0]["stop"]["cause"].as_str().unwrap().to_owned();
    insta::assert_snapshot!(markdown.replace(&cause, "CAUSE"));
}

#[test]
fn report_totals_match_run_summary() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("prompts/first.md", "Write the handover.");
    fake.script_next_turn(Other, [run_shell("cyclopsctl handover sync")]);
    let summary = project
        .run_cli("run --cycles 2 --fresh --first-prompt prompts/first.md --format json")
        .assert_success()
        .parse_json();
    let report = get_report(&project, "");
    assert_eq!((&report["usage"]["total"], &report["cost_cents"]), (&json!(5000), &json!(25.0)));
    assert_eq!(
        (&report["usage"], &report["cost_cents"]),
        (&summary["usage"], &summary["cost_cents"])
    );
    assert_eq!(report["runs"][0]["cycles"][0]["cost_cents"], 10.0);
}

#[test]
fn task_spanning_runs_counts_once_with_total_cost() {
    for (recovery, cents) in [("--resume", 15), ("--restart", 20)] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_task_turn(Update, "1", [emit_text("All done!")]);
        project.run_cli("run --cycles 1").assert_exit_code(2);
        assert_eq!(
            get_statistics(&project, ""),
            ["composer-2.5 none: 0/1 done, 0 first time, null"]
        );
        project.run_cli(&format!("run {recovery}")).assert_success();
        for scope in ["", "--all"] {
            assert_eq!(
                get_statistics(&project, scope),
                [format!("composer-2.5 none: 1/1 done, 0 first time, {cents}.0")]
            );
        }
        assert_eq!(get_report(&project, "--all")["cost_cents"], f64::from(cents));
        project
            .run_cli("report --all")
            .assert_stdout_contains("1 done (1 unchecked) in")
            .assert_stdout_contains("over 2 runs");
    }
}

#[test]
fn crashed_cycle_counts_tokens_but_not_as_first_time_pass() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Update, "1", [barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    run.kill();
    let crashed = &get_report(&project, "")["runs"][0];
    assert_eq!([&crashed["state"], &crashed["cycles"][0]["outcome"]], ["crashed", "unverified"]);
    assert_eq!(crashed["usage"]["total"], 1000);
    project.run_cli("run --resume").assert_success();
    assert!(get_statistics(&project, "--all")[0].contains("1/1 done, 0 first time"));
}

#[test]
fn accepted_cycle_is_not_reported_as_done() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(
        Update,
        "1",
        [run_shell("cyclopsctl tasks set-status --id 1 --status done")],
    );
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("handover sync").assert_success();
    project.run_cli("run --accept").assert_success();
    assert!(project.read_file(test_support::HANDOVER).contains("# Task ID: 2"));
    for format in ["table", "markdown"] {
        project
            .run_cli(&format!("report --all --format {format}"))
            .assert_stdout_contains("accepted, not verified")
            .assert_stdout_contains("0 done, 1 accepted in");
    }
    assert_eq!(
        get_statistics(&project, "--all"),
        ["composer-2.5 none: 0/1 done, 0 first time, null"]
    );
}

#[test]
fn escalated_task_is_attributed_to_initial_model() {
    let (project, fake) = create_runnable_project("1:pending");
    edit_task(&project, 0, "complexity", 7);
    fake.script_task_turn(Implement, "1", [emit_text("Which one?")]);
    project.run_cli("run --cycles 1 --escalate").assert_success();
    assert_eq!(get_statistics(&project, ""), ["composer-2.5 7-8: 1/1 done, 0 first time, 15.0"]);
    project.run_cli("report").assert_stdout_contains("composer-2.5, then claude-opus-4-8");
}

#[test]
fn unreported_cost_is_not_treated_as_zero() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 1").assert_success();
    fake.update_account(|account| (account.cents_per_turn, account.tokens_per_turn) = (None, None));
    project.run_cli("run --cycles 1").assert_success();
    project
        .run_cli("report")
        .assert_stdout_contains("tokens not reported; cost not reported")
        .assert_output_lacks("$0.00");
    assert_eq!(
        get_statistics(&project, "--all"),
        ["composer-2.5 none: 2/2 done, 2 first time, 10.0"]
    );
}

#[test]
fn report_selects_run_by_id_prefix() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    insta::assert_snapshot!(project.run_cli("report"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: no runs found in [ROOT]/.cyclopsctl/runs
    next: start one with `cyclopsctl run --cycles N`, or pass --project-root
    ");
    let ids = [(); 2].map(|()| {
        project.run_cli("run --cycles 1 --format json").parse_json()["run"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    project
        .run_cli(&format!("report {}", ids[0]))
        .assert_stdout_contains("Title 1")
        .assert_output_lacks("Title 2");
    project
        .run_cli("--format json report")
        .assert_stdout_contains("Title 2")
        .assert_output_lacks("Title 1")
        .parse_json();
    insta::assert_snapshot!(project.run_cli("report 2"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: 2 run ids start with `2`
    next: use one of: [RUN_ID], [RUN_ID]
    ");
    insta::assert_snapshot!(project.run_cli("report ../tasks"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: no run id starts with `../tasks`
    next: use one of: [RUN_ID], [RUN_ID]
    ");
}

#[test]
fn corrupt_or_newer_journal_does_not_block_other_runs() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 1").assert_success();
    let (path, original) =
        (find_latest_journal(&project), project.read_file(&find_latest_journal(&project)));
    project.run_cli("run --cycles 1").assert_success();

    let later_event = "\n{\"event\":\"from_the_future\",\"time\":\"2030-01-01T00:00:00Z\"}\n\n";
    project.write_file(&path, original.replacen('\n', later_event, 1).replace('\n', "\r\n"));
    project
        .run_cli("report --all")
        .assert_success()
        .assert_stdout_contains("2 done")
        .assert_output_lacks("warning");
    project.write_file(&path, original.replacen('\n', "\n\0\0\0\n", 1));
    project
        .run_cli("report --all")
        .assert_success()
        .assert_stdout_contains("2 done")
        .assert_stderr_contains("journal.jsonl, line 2, is corrupt");
    project.write_file(&path, original.replacen("\"version\":1", "\"version\":99", 1));
    project
        .run_cli("report --all")
        .assert_success()
        .assert_stdout_contains("1 done")
        .assert_stderr_contains("a newer cyclopsctl");
}

#[test]
fn unknown_enum_values_do_not_make_journal_lines_corrupt() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_cli("run --cycles 1 --git-summary").assert_success();
    let path = find_latest_journal(&project);
    let mut journal = project.read_file(&path);
    for field in ["phase", "purpose", "stage", "by", "kind", "outcome", "reason"] {
        let prefix = format!("\"{field}\":\"");
        assert!(journal.contains(&prefix), "the journal has no {field}");
        journal = journal.replace(&prefix, &format!("{prefix}new_"));
    }
    project.write_file(&path, journal);
    for (command, expected) in [
        ("report", "0 done, 1 unknown in"),
        ("status", "1 of 1 · unknown"),
        ("logs", "task 1: unknown"),
    ] {
        let output = project.run_cli(command).assert_success().assert_stdout_contains(expected);
        assert_eq!(output.stderr, "", "{command}");
    }
}

#[test]
fn resumed_cycle_keeps_its_cycle_id() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_task_turn(Update, "1", [emit_text("All done!")]);
    let first = project.run_cli("run --cycles 1 --format json").assert_exit_code(2).parse_json();
    project.run_cli("run --resume").assert_success();
    let expected = format!("{}/1", first["run"].as_str().unwrap());
    let journal = project.read_file(&find_latest_journal(&project));
    let events = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cycle_events: Vec<_> = events
        .skip_while(|event| event["event"] != "cycle_started")
        .filter(|event| event["event"] != "run_stopped")
        .collect();
    assert!(cycle_events.iter().any(|event| event["event"] == "cycle_ended"), "{journal}");
    assert!(cycle_events.iter().all(|event| event["cycle_id"] == *expected), "{journal}");
}

#[test]
fn markdown_report_escapes_title_and_reason() {
    let (project, fake) = create_runnable_project("1:pending");
    edit_task(&project, 0, "title", ESCAPES_AND_MARKDOWN);
    fake.script_task_turn(Implement, "1", [emit_text("Which one?")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    let path = find_latest_journal(&project);
    let quoted = json!(ESCAPES_AND_MARKDOWN).to_string();
    project.write_file(
        &path,
        project.read_file(&path).replace("task 1 failed", quoted.trim_matches('"')),
    );

    let markdown = project
        .run_cli("report --format markdown")
        .assert_success()
        .assert_output_lacks("\x1b")
        .stdout;
    let events: Vec<_> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
    let expected = "| **b** <img src=x> [c](http://d) `e` @f # g";
    assert_eq!(
        events
            .iter()
            .filter(|event| matches!(event, Event::Code(text) if text.contains(expected)))
            .count(),
        3,
        "{markdown}"
    );
    let is_markup = |event: &Event| {
        matches!(event, Event::Start(Tag::Strong | Tag::Link { .. }) | Event::InlineHtml(_))
    };
    assert!(!events.iter().any(is_markup), "{markdown}");
}

#[test]
fn resumed_cycle_keeps_its_summary() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("prd.md", "-\u{a0}FR-1: Count.\n- FR-2: Sort.\n");
    edit_task(&project, 0, "details", "FR-1");
    project.commit_all();
    fake.script_task_turn(Implement, "1", [write_file("new", "1"), emit_text("Added `count`.")]);
    fake.script_task_turn(Update, "1", [emit_text("All done!")]);
    project.run_cli("run --cycles 1 --commit --check true").assert_exit_code(2);
    let report = project.run_cli("report").assert_stdout_contains("Needs your attention\n  Task 1");
    assert!(report.stdout.starts_with("Run\tCycle\t"), "{report}");

    project.run_cli("run --resume --commit --check true").assert_success();
    assert!(project.run_git("log -1 --format=%b").starts_with("Summary: Added `count`."));
    project
        .run_cli("report --format markdown")
        .assert_stdout_contains("  - Summary: Added `count`.\n  - Requirements: FR-1\n")
        .assert_stdout_contains("Checked with `true`.")
        .assert_stderr_contains("only the latest run");
}
