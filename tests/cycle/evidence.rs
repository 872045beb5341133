//! Several checks, the delivered tree, findings, evidence and acceptance commands.

use crate::*;
use test_support::fake::*;

const ADD_FEATURE: &str =
    "echo 'echo 1' >src/feature.sh; echo 'test \"$(sh src/feature.sh)\" = 1' >tests/feature.sh";
const BREAK_CODE: &str = "echo 'echo broken' >src/base.sh";
const TEST_SCRIPT: &str = "for test in tests/*.sh; do sh \"$test\" || exit 1; done";

/// Creates a committed project with one passing test. `config` follows `check` in its config.
fn create_tested_project(config: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(CONFIG, format!("check = 'sh run-tests.sh'\n{config}"));
    project.write_file("run-tests.sh", TEST_SCRIPT);
    project.write_file("src/base.sh", "echo ok");
    project.write_file("tests/base.sh", "test \"$(sh src/base.sh)\" = ok");
    project.write_file(".gitignore", "lib/\nbuild/\n");
    project.commit_all();
    (project, fake)
}

fn run_task(project: &Project, fake: &FakeBridge, script: &str) -> CommandOutput {
    fake.script_next_turn(Implement, [run_shell(script)]);
    project.run_cli("run --cycles 1 --review off --format json")
}

/// Formats the evidence and the findings of a run's first cycle.
#[track_caller]
fn format_assessment(output: CommandOutput) -> String {
    let cycle = &output.assert_success().parse_json()["cycles"][0];
    let findings = cycle["findings"].as_array().into_iter().flatten();
    let messages = findings.map(|finding| finding.as_str().unwrap());
    let evidence = cycle["evidence"].as_str().unwrap_or("none");
    [evidence].into_iter().chain(messages).collect::<Vec<_>>().join("; ")
}

fn format_check_purposes(project: &Project) -> String {
    let mut events = read_events(project, "check_ended");
    events.retain(|event| event["command"] != "git commit");
    events.iter().map(|event| event["purpose"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn new_test_file_is_evidence_for_two_check_runs_per_task() {
    let (project, fake) = create_tested_project("");
    fake.script_next_turn(Implement, [run_shell(ADD_FEATURE)]);
    fake.script_next_turn(Implement, [run_shell(ADD_FEATURE.replace("feature", "second"))]);
    let output = project.run_cli("run --cycles 2 --commit --format json");
    assert_eq!(format_assessment(output), "test");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Implement:2 Update:2");
    let purposes = "delivered delivered earlier_code delivered earlier_code";
    assert_eq!(format_check_purposes(&project), purposes);
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn weakened_tests_are_findings_and_other_edits_are_not() {
    let mut snapshot = String::new();
    for script in [
        format!("{ADD_FEATURE}; {BREAK_CODE}; rm tests/base.sh"),
        format!("{ADD_FEATURE}; {BREAK_CODE}; echo true >tests/base.sh"),
        format!("{ADD_FEATURE}; {BREAK_CODE}; echo true >run-tests.sh"),
        format!("{ADD_FEATURE}; mv tests/base.sh tests/renamed.sh; echo >>run-tests.sh"),
        format!(
            "{ADD_FEATURE}; rm src/base.sh; mkdir src/base.sh; touch src/base.sh/a; rm tests/base.sh"
        ),
        "echo 'echo 1' >src/feature.sh; echo true >tests/feature.sh".into(),
        "echo 'echo 1' >src/feature.sh".into(),
    ] {
        let (project, fake) = create_tested_project("");
        snapshot += &(format_assessment(run_task(&project, &fake, &script)) + "\n");
    }
    assert_snapshot!(snapshot, @"
    none; `sh run-tests.sh` fails without the task's changes to tests/base.sh
    none; `sh run-tests.sh` fails without the task's changes to tests/base.sh
    none; `sh run-tests.sh` fails without the task's changes to run-tests.sh
    test
    none; `sh run-tests.sh` fails without the task's changes to tests/base.sh
    none
    none
    ");
}

#[test]
fn test_edit_rules_out_test_evidence_if_check_failed_at_start() {
    for (script, expected) in
        [("echo true >tests/base.sh", "none"), ("echo 'printf ok' >src/base.sh", "test")]
    {
        let (project, fake) = create_tested_project("");
        project.write_file("src/base.sh", "echo broken");
        let output = run_task(&project, &fake, &format!("{ADD_FEATURE}; {script}"));
        assert_eq!(format_assessment(output), expected);
    }
}

#[test]
fn manifest_is_rerun_only_for_its_runner_configuration() {
    for (manifest, expected_purposes) in [
        (r#"{"scripts": {"test": "a"}, "dependencies": {"new": "1"}}"#, "delivered delivered"),
        (
            r#"{"scripts": {"test": "b"}, "dependencies": {"new": "1"}}"#,
            "delivered delivered earlier_tests",
        ),
    ] {
        let (project, fake) = create_tested_project("");
        project.write_file("package.json", r#"{"scripts": {"test": "a"}}"#);
        project.write_file("tests/import.sh", "test ! -e src/new.js || grep -q new package.json");
        let output = run_task(
            &project,
            &fake,
            &format!("touch src/new.js; echo '{manifest}' >package.json"),
        );
        assert_eq!(format_assessment(output), "none");
        assert_eq!(format_check_purposes(&project), expected_purposes);
    }
}

#[test]
fn changed_inline_assertion_is_finding_and_moved_one_is_not() {
    let mut snapshot = String::new();
    for script in ["sed s/3/4/ src/a.rs >new; mv new src/a.rs", "mv src/a.rs src/b.rs"] {
        let (project, fake) = create_tested_project("");
        project.write_file("src/a.rs", "#[test]\nfn adds() { assert_eq!(add(1, 2), 3); }");
        snapshot += &(format_assessment(run_task(&project, &fake, script)) + "\n");
    }
    assert_snapshot!(snapshot, @"
    none; an assertion in src/a.rs was changed or removed: `assert_eq!(add(1, 2), 3)`
    none
    ");
}

#[test]
fn one_correction_reports_every_failing_check() {
    let checks = "[[checks]]\nname = 'lint'\ncommand = 'test ! -e broken | cat'\n\
        [[checks]]\nCommand = 'test ! -e broken || sleep 600'\ntimeout = '3s'\n\
        [[checks]]\ncommand = 'rm ../outside/flag || ! touch ../outside/flag'\nretries = 1";
    let (project, fake) = create_tested_project(checks);
    fake.script_next_turn(Implement, [write_file("broken", "")]);
    project.run_cli("run --cycles 1 --corrections 1").assert_exit_code(2);
    let correction = &fake.list_turns()[1].text;
    assert_eq!(correction.matches("the check failed").count(), 2, "{correction}");
    assert!(correction.contains("lint (`test ! -e broken | cat`) exited with code 1"));
    assert!(correction.contains("sleep 600` timed out after 3.0s"));
    project.run_cli("run --restart --cycles 1 --check true --review off").assert_success();
}

#[test]
fn invalid_check_settings_are_rejected_with_their_line() {
    let mut snapshot = String::new();
    for config in [
        "[[checks]]\nname = 'a'",
        "[[checks]]\ncommand = ' '",
        "[[checks]]\ncommand = 'a'\ntimeout = 5",
        "[[checks]]\ncommand = 'a'\ncommit = true",
        "protected_paths = ['{a']",
        "test_paths = 'qa'",
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(CONFIG, config);
        snapshot += &run_rejected(&project, &fake, "");
    }
    assert_snapshot!(snapshot, @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: checks: missing field `command`
    next: fix that line
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: checks: `command` is empty
    next: fix that line
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 3: checks: "5" is not a duration such as 90s, 45m or 8h
    next: fix that line
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 3: `commit` has no effect under [checks.0]
    next: move that line above the first [table], or into a [profile.NAME]
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: protected_paths: error parsing glob '{a': unclosed alternate group; missing '}' (maybe escape '{' with '[{]'?)
    next: fix that line
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: test_paths: invalid type: string "qa", expected a sequence
    next: fix that line
    "#);
}

#[test]
fn check_ignore_and_protected_paths_match_like_gitignore() {
    let (project, fake) =
        create_tested_project("check_ignore = ['docs/', '*.md']\nprotected_paths = ['./tests']");
    fake.script_next_turn(
        Update,
        [write_file("docs/a.txt", ""), write_file(CONTEXT, "A"), DefaultBehavior],
    );
    run_task(&project, &fake, "touch src/new").assert_success();
    assert_eq!(format_check_purposes(&project), "delivered delivered");
    let output = run_task(&project, &fake, "echo >>tests/base.sh").assert_exit_code(2);
    output.assert_stdout_contains("files under protected_paths changed: tests/base.sh");
}

#[test]
fn checks_run_without_new_ignored_files_except_build_output() {
    for (path, code) in
        [("lib/new", 2), ("src/lib/new", 2), (".env", 2), ("build/new", 0), ("lib/old", 0)]
    {
        let (project, fake) = create_tested_project("");
        project.write_file("lib/old", "");
        let script = format!(
            "mkdir -p build src/lib; echo A=1 >{path}; echo 'test -f {path}' >tests/new.sh"
        );
        let output = run_task(&project, &fake, &script).assert_exit_code(code);
        assert_eq!(output.stdout.contains(&format!("a commit would lack: {path}")), code == 2);
        assert_eq!(project.read_file(path), "A=1\n");
    }
}

#[test]
fn invalid_junit_report_is_finding() {
    let mut snapshot = String::new();
    let write_report =
        |tests: &str| format!("echo '<testsuite>{tests}</testsuite>' >build/junit.xml");
    let (first, second) = (r#"<testcase name="a"/>"#, r#"<testcase name="b"/>"#);
    for script in [
        "rm build/junit.xml".into(),
        "true".into(),
        "echo '<testsuite><testcase/>' >build/junit.xml".into(),
        "echo PASSED >build/junit.xml".into(),
        "dd if=/dev/null of=build/junit.xml bs=1048576 seek=9000".into(),
        "rm build/junit.xml; mkfifo build/junit.xml".into(),
        write_report(first),
        write_report(&format!(r#"{first}<testcase name="b"><skipped/></testcase>"#)),
        write_report(&format!(r#"{first}<testcase name="renamed"/>"#)),
        write_report(&format!(r#"{first}<testcase name="b"><failure/></testcase>"#)),
    ] {
        let (project, fake) = create_tested_project(
            "[[checks]]\ncommand = 'sh <src/report'\njunit = 'build/junit.xml'",
        );
        project.write_file("build/.keep", "");
        project.write_file("src/report", write_report(&[first, second].concat()));
        fake.script_next_turn(Implement, [write_file("src/report", script)]);
        let output = project.run_cli("run --cycles 1 --review off --format json");
        snapshot += &if output.code == Some(0) {
            format_assessment(output) + "\n"
        } else {
            format_stop(&output)
        };
    }
    assert_snapshot!(snapshot, @r#"
    none; `sh <src/report` wrote no JUnit report at build/junit.xml
    none; `sh <src/report` left a stale JUnit report at build/junit.xml
    none; `sh <src/report` wrote an invalid JUnit report at build/junit.xml: it is truncated
    none; `sh <src/report` wrote an invalid JUnit report at build/junit.xml: it has no <testsuite> element
    none; `sh <src/report` wrote an invalid JUnit report at build/junit.xml: it is larger than the limit of 64 MiB
    none; `sh <src/report` wrote no JUnit report at build/junit.xml
    none; `sh <src/report` reports 1 test, down from 2: b
    none; `sh <src/report` skips a test that it did not skip before: b
    none
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the check failed: `sh <src/report` exited with code 0, but its JUnit report has 1 failed test (log: .cyclopsctl/runs/[RUN_ID]/check-4.log)"
    next: "cyclopsctl run --resume --cycles 1 --review off --format json"
    "#);
}

#[test]
fn acceptance_command_must_pass_and_is_evidence_only_if_it_failed_before() {
    let mut snapshot = String::new();
    for (command, script) in [
        ("test -f src/new", "touch src/new"),
        ("true", "touch src/new"),
        ("sh accept.sh", "echo true >accept.sh"),
        ("test -f src/new", "touch src/other"),
        ("test -f src/new && sleep 600", "touch src/new"),
    ] {
        let (project, fake) = create_tested_project("phase_timeout = '6s'");
        project.write_file("accept.sh", "false");
        project.run_cli(&format!("tasks edit 1 --acceptance '{command}'")).assert_success();
        project.run_cli("handover sync").assert_success();
        let output = run_task(&project, &fake, script);
        assert!(fake.list_turns()[0].text.contains(command));
        snapshot += &if output.code == Some(0) {
            format_assessment(output) + "\n"
        } else {
            format_stop(&output)
        };
    }
    assert_snapshot!(snapshot, @r#"
    acceptance
    none
    none; `sh accept.sh` fails without the task's changes to accept.sh
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the check failed: acceptance (`test -f src/new`) exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-4.log)"
    next: "cyclopsctl run --resume --cycles 1 --review off --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the check failed: acceptance (`test -f src/new && sleep 600`) timed out after [DURATION] (log: .cyclopsctl/runs/[RUN_ID]/check-4.log)"
    next: "cyclopsctl run --resume --cycles 1 --review off --format json"
    "#);
}

#[test]
fn only_a_cycle_runs_acceptance_command_and_only_user_sets_it() {
    let (project, fake) = create_tested_project("");
    project.run_cli("tasks edit 1 --acceptance 'touch executed'").assert_success();
    project.run_cli("tasks show 1").assert_stdout_contains("Acceptance command\ntouch executed");
    for command in ["tasks list", "tasks next", "status", "run --cycles 1 --dry-run"] {
        project.run_cli(command).assert_success();
    }
    project.run_cli("tasks edit 1 --acceptance ''").assert_success();
    let calls =
        [call_cli("tasks add Next --acceptance true"), call_cli("tasks edit 2 --acceptance true")];
    fake.script_next_turn(Implement, [&calls[..], &[DefaultBehavior]].concat());
    project.run_cli("run --cycles 1 --review off").assert_success();
    assert!(!project.root.join("executed").exists());
    assert_eq!(project.read_file(test_support::QUEUE).matches("\"acceptance\"").count(), 1);
}

/// Starts a task that adds a feature and edits `src/base.sh`, and waits until its new test runs on
/// the earlier code. That test continues when `outside/continue` exists.
fn start_blocked_rerun(project: &Project, fake: &FakeBridge) -> test_support::BackgroundProcess {
    let test = "test -f src/feature.sh && exit; touch ../outside/rerun; until test -f ../outside/continue; do sleep 0.05; done; false";
    fake.script_next_turn(
        Implement,
        [
            write_file("src/feature.sh", "new"),
            write_file("src/base.sh", "echo ok # edited"),
            write_file("tests/new.sh", test),
        ],
    );
    let run = project.spawn_cli("run --cycles 1 --review off");
    test_support::wait_until("the rerun starts", || project.home_directory.join("rerun").exists());
    assert_eq!(project.read_file("src/base.sh"), "echo ok");
    run
}

#[test]
fn resume_restores_files_after_crash_during_rerun() {
    let (project, fake) = create_tested_project("");
    drop(start_blocked_rerun(&project, &fake));
    let read_time = || project.root.join("src/base.sh").metadata().unwrap().modified().unwrap();
    let swapped_time = read_time();
    assert!(!project.root.join("src/feature.sh").exists());
    project.write_file("../outside/continue", "");
    assert_eq!(format_assessment(project.run_cli("run --resume --format json")), "test");
    assert_eq!(project.read_file("src/base.sh"), "echo ok # edited");
    assert!(read_time() > swapped_time);
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn file_saved_during_rerun_is_preserved_and_checked() {
    let (project, fake) = create_tested_project("");
    let run = start_blocked_rerun(&project, &fake);
    project.write_file("src/base.sh", "echo user");
    project.write_file("../outside/continue", "");
    run.wait_for_exit()
        .assert_exit_code(2)
        .assert_stderr_contains("src/base.sh was saved while a check ran");
    assert_eq!(project.read_file("src/base.sh"), "echo user");
    assert_eq!(read_backups(&project, "base.sh"), ["echo ok # edited"]);
    assert_eq!(project.read_file("src/feature.sh"), "new");
}

#[test]
fn checks_run_without_changes_that_commit_would_lack() {
    let edit = "echo ' # new' >>src/base.sh; echo 'grep -q new src/base.sh' >tests/new.sh";
    for (script, expected_path) in [
        (format!("{edit}; git update-index --assume-unchanged src/base.sh"), "src/base.sh"),
        (format!("{edit}; git update-index --skip-worktree src/base.sh"), "src/base.sh"),
        ("echo src/base.sh >>.gitignore; git rm -q --cached src/base.sh".into(), "src/base.sh"),
        ("mkdir -p data/new; echo 'test -d data/new' >tests/new.sh".into(), "data/, data/new/"),
    ] {
        let (project, fake) = create_tested_project("");
        let output = run_task(&project, &fake, &script).assert_exit_code(2);
        output.assert_stdout_contains(&format!("a commit would lack: {expected_path}"));
        let check = project.build_program_command("sh", "run-tests.sh");
        CommandOutput::from(check).assert_success();
    }
}

#[test]
fn test_that_check_rewrites_is_finding_or_violation() {
    let script = format!("{ADD_FEATURE}; {BREAK_CODE}; echo 'echo : >tests/base.sh' >tests/a.sh");
    let (project, fake) = create_tested_project("");
    let expected = "none; `sh run-tests.sh` fails without the task's changes to tests/base.sh";
    assert_eq!(format_assessment(run_task(&project, &fake, &script)), expected);

    let (project, fake) = create_tested_project("protected_paths = ['tests/base.sh']");
    let output = run_task(&project, &fake, &script).assert_exit_code(2);
    output.assert_stdout_contains("files under protected_paths changed: tests/base.sh");
}

#[test]
fn checks_run_again_after_deleting_file() {
    let (project, fake) = create_tested_project("");
    let output = run_task(&project, &fake, "echo 'rm -f src/base.sh' >tests/last.sh");
    output.assert_exit_code(2).assert_stdout_contains("the check failed");
}

#[test]
fn acceptance_is_no_evidence_if_agent_defined_its_result() {
    for (command, script, expected) in [
        (
            "grep -qf tests/expected src/base.sh",
            "echo ok >tests/expected",
            "none; `grep -qf tests/expected src/base.sh` fails without the task's changes to tests/expected",
        ),
        (
            "sh tests/accept",
            "echo ok >tests/expected",
            "none; `sh tests/accept` fails without the task's changes to tests/expected",
        ),
        ("sh tests/feature.sh", "echo true >tests/feature.sh", "none"),
        ("sh tests/feature.sh", ADD_FEATURE, "acceptance"),
    ] {
        let (project, fake) = create_tested_project("");
        project.write_file("tests/expected", "new");
        project.write_file("tests/accept", "grep -qf tests/expected src/base.sh");
        project.run_cli(&format!("tasks edit 1 --acceptance '{command}'")).assert_success();
        assert_eq!(format_assessment(run_task(&project, &fake, script)), expected);
    }
}

#[test]
fn test_module_without_test_is_no_evidence() {
    let report = "test ! -f tests/a.py || test -f src/new || exit 1
        echo \"<testsuite>$(cat tests/a.py)<testcase name='a'/></testsuite>\" >build/junit.xml";
    for (module, expected) in [("", "none"), ("<testcase name='b'/>", "test")] {
        let (project, fake) =
            create_tested_project("[[checks]]\ncommand = 'sh report'\njunit = 'build/junit.xml'");
        project.write_file("build/.keep", "");
        project.write_file("report", report);
        let script = format!("touch src/new; echo \"{module}\" >tests/a.py");
        assert_eq!(format_assessment(run_task(&project, &fake, &script)), expected);
    }
}

#[test]
fn disabled_inline_assertion_is_finding() {
    let source =
        "#[cfg(test)]\n#[test]\nfn adds() {\nlet expected = 3;\nassert_eq!(add(), expected);\n}";
    for (old, new, is_finding) in [
        ("#[test]", "", true),
        ("#[test]", "#[test]\n#[should_panic]", true),
        ("3;", "3;\nreturn;", true),
        ("3;", "4;", true),
        ("fn adds() {", "fn renamed() {\nassert!(true);", false),
    ] {
        let (project, fake) = create_tested_project("");
        project.write_file("src/a.rs", source);
        project.write_file("../outside/a.rs", source.replace(old, new));
        let assessment = format_assessment(run_task(&project, &fake, "cp ../outside/a.rs src"));
        assert_eq!(assessment.contains("an assertion in src/a.rs"), is_finding, "{new}");
    }
}

#[test]
fn update_is_reviewed_if_it_reverts_approved_change_or_edits_cleared_test() {
    let change = "echo 'echo new' >src/base.sh; echo 'sh src/base.sh | grep new' >tests/base.sh";
    for (script, review_count) in [
        ("git checkout -q src tests", 2),
        ("echo true >tests/base.sh; echo 'echo broken' >src/base.sh", 2),
        ("echo Usage >>usage.md", 1),
    ] {
        let (project, fake) = create_tested_project("");
        fake.script_next_turn(Implement, [run_shell(format!("{change}; touch usage.md"))])
            .script_next_turn(Update, [run_shell(script), DefaultBehavior]);
        project.run_cli("run --cycles 1").assert_success();
        assert_eq!(fake.list_reviews().len(), review_count, "{script}");
    }
}
