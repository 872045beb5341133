//! Evidence, findings and the number of check runs, for cycles in worktrees.

use test_support::CommandOutput;
use test_support::acp::read_records;
use test_support::fake::*;

use crate::*;

const ADD_FEATURE: &str =
    "echo 'echo 1' >src/feature.sh; echo 'test \"$(sh src/feature.sh)\" = 1' >tests/feature.sh";
/// Runs each test, and writes a JUnit report.
const TEST_SCRIPT: &str = r#"mkdir -p build
for test in tests/*.sh; do sh "$test" || exit 1; done
echo "<testsuite>$(printf '<testcase name="%s"/>' tests/*.sh)</testsuite>" >build/junit.xml"#;

fn create_tested_project(task_specs: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_project(task_specs);
    let config =
        "review = 'off'\n[[checks]]\ncommand = 'sh run-tests.sh'\njunit = 'build/junit.xml'";
    project.write_file("cyclopsctl.toml", config);
    project.write_file("run-tests.sh", TEST_SCRIPT);
    project.write_file("src/base.sh", "echo ok");
    project.write_file("tests/base.sh", "test \"$(sh src/base.sh)\" = ok");
    for name in ["first", "second"] {
        project.write_file(&format!("tests/obsolete-{name}.sh"), format!(": {name}"));
    }
    project.write_file(".gitignore", "build/\n");
    project.commit_all();
    (project, fake)
}

/// Formats the evidence and the findings of task 2.
#[track_caller]
fn format_assessment(output: CommandOutput) -> String {
    let summary = output.assert_success().parse_json();
    let cycle = &summary["cycles"][1];
    let findings = cycle["findings"].as_array().into_iter().flatten();
    let evidence = cycle["evidence"].as_str().unwrap_or("none");
    let messages = findings.map(|finding| finding.as_str().unwrap());
    [evidence].into_iter().chain(messages).collect::<Vec<_>>().join("; ")
}

#[test]
fn evidence_and_findings_are_the_same_with_and_without_a_conflict() {
    let earlier_test_fails = "`sh run-tests.sh` fails without the task's changes to tests/base.sh";
    let break_code = format!("{ADD_FEATURE}; echo 'echo broken' >src/base.sh");
    for (script, expected) in [
        (ADD_FEATURE.into(), "test".into()),
        ("touch accepted".into(), "acceptance".into()),
        (format!("{break_code}; rm tests/base.sh"), format!("none; {earlier_test_fails}")),
        (format!("{break_code}; echo true >tests/base.sh"), format!("none; {earlier_test_fails}")),
    ] {
        for first in ["touch one", "echo one >shared.txt"] {
            let (project, fake) = create_tested_project("1:pending 2:pending");
            if expected == "acceptance" {
                project.run_cli("tasks edit 2 --acceptance 'test -e accepted'").assert_success();
            }
            fake.script_task_turn(Correction, "2", [write_file("shared.txt", "both\n")]);
            let second = format!("{script}; echo two >shared.txt");
            let output = run_overlapping(&project, &fake, first, &second, "--format json");
            assert_eq!(format_assessment(output), expected, "{first}; {script}");
            assert_nothing_remains(&project);
        }
    }
}

#[test]
fn tests_that_another_task_removed_are_no_finding_after_a_conflict() {
    let (project, fake) = create_tested_project("1:pending 2:pending");
    fake.script_task_turn(Correction, "2", [write_file("shared.txt", "both\n")]);
    let first = "rm tests/obsolete-*; echo one >shared.txt";
    let second = format!("{ADD_FEATURE}; echo two >shared.txt");
    let output = run_overlapping(&project, &fake, first, &second, "--format json");
    assert_eq!(format_assessment(output), "test");
}

#[test]
fn cycle_starts_with_the_results_of_the_preflight_or_the_merge_queue() {
    let (project, fake) = create_tested_project("1:pending 2:pending 3:pending:1,2");
    let barriers = ["1", "2"].map(|task| {
        let barrier = fake.create_barrier();
        fake.script_task_turn(Implement, task, [barrier.to_step(), DefaultBehavior]);
        barrier
    });
    let run = project.spawn_cli("run --cycles 3 --jobs 2");
    barriers.iter().for_each(Barrier::wait_for_agent);
    barriers.iter().for_each(Barrier::release);
    run.wait_for_exit().assert_success();

    let mut checks = read_records(&project, "journal.jsonl");
    checks.retain(|event| event["command"] == "sh run-tests.sh");
    let purposes: Vec<_> = checks.iter().map(|event| &event["purpose"]).collect();
    // The preflight, then each task in its worktree and in the merge queue.
    assert_eq!(purposes, ["delivered"; 7]);
}
