//! The review: when it runs, its verdicts, and discarded uncommitted work.

use crate::*;
use test_support::acp::FakeAcp;
use test_support::fake::*;

const ALWAYS: &str = "run --cycles 1 --review always";

fn reject() -> Step {
    emit_text(json!({"verdict": "reject", "findings": ["It is a stub."]}).to_string())
}

fn format_all_turns(fake: &FakeBridge) -> String {
    let prompts = fake.list_all_turns().into_iter().map(|turn| format!("{:?}", turn.prompt));
    prompts.collect::<Vec<_>>().join(" ")
}

#[test]
fn review_runs_only_when_mode_requires_it() {
    let no_change = || call_cli("tasks no-change --reason 'it exists'");
    for (flags, step, review_count) in [
        (String::new(), DefaultBehavior, 0),
        (String::new(), no_change(), 1),
        (CHECK.into(), DefaultBehavior, 1),
        ("--review always".into(), DefaultBehavior, 1),
        (format!("{CHECK} --review OFF"), no_change(), 0),
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Implement, [step]);
        project.run_cli(&format!("run --cycles 1 {flags}")).assert_success();
        let counts = (fake.list_reviews().len(), fake.list_launches().len());
        assert_eq!(counts, (review_count, 1 + review_count), "{flags}");
    }
}

#[test]
fn failing_check_is_never_reviewed_and_its_output_is_shown() {
    let (project, fake) = create_runnable_project("1:pending");
    let output = project.run_cli(&format!("{ALWAYS} --check 'echo error: $((6 * 7)); false'"));
    output.assert_exit_code(2).assert_stdout_contains("output: error: 42");
    assert_eq!(format_all_turns(&fake), "Implement");
    for view in ["report", "report --format markdown", "tasks show 1"] {
        project.run_cli(view).assert_stdout_contains("output: error: 42");
    }
}

#[test]
fn reviewer_is_read_only_and_receives_no_claims() {
    let (project, fake) = create_runnable_project("1:pending");
    project.run_cli("tasks edit 1 --details 'Use cents.'").assert_success();
    let claim = call_cli("tasks no-change --reason CLAIM");
    let code = write_file("price.txt", format!("```\n100 cents\n{KEY}\n"));
    let login = write_file(".netrc", "password PRIVATE0");
    let key =
        write_file("deploy", "-----BEGIN PRIVATE KEY-----\nPRIVATE0\n-----END PRIVATE KEY-----\n");
    fake.script_next_turn(Implement, [code, login, key, claim, emit_text("CLAIM")]);
    project.run_cli(&format!("{ALWAYS} --review-model opus")).assert_success();
    let review = &fake.list_reviews()[0];
    assert!(review.text.starts_with("# Review of task 1\n"), "{}", review.text);
    assert!(review.text.contains("Use cents.") && review.text.contains("\n+100 cents\n"));
    assert!(["CLAIM", "PRIVATE0", KEY].iter().all(|text| !review.text.contains(text)));
    assert_eq!(review.model["id"], "claude-opus-4-8");
    let tools = &fake.list_requests("CreateAgent")[1]["options"]["tools"]["names"];
    assert_eq!(*tools, json!(["read", "grep", "glob", "ls"]));
}

#[test]
fn rejection_is_corrected_and_update_is_not_reviewed() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Review, [reject()])
        .script_next_turn(Update, [write_file("docs/usage.md", "Usage"), DefaultBehavior]);
    let output = project.run_cli(&format!("{ALWAYS} {CHECK} --corrections 1 --format json"));
    let summary = output.assert_success().parse_json();
    assert_eq!(format_all_turns(&fake), "Implement Review Correction Review Update");
    let (turns, cycle) = (fake.list_turns(), &summary["cycles"][0]);
    for expected in ["It is a stub", "test ! -e broken", "--status blocked", "may change a test"] {
        assert!(turns[1].text.contains(expected), "{}", turns[1].text);
    }
    let review = &cycle["review"];
    assert_eq!(
        json!([
            cycle["evidence"],
            review["verdict"],
            review["usage"]["total"],
            review["cost_cents"]
        ]),
        json!(["review", "approve", 2000, 10.0])
    );
    assert_eq!(
        json!([cycle["agent"], summary["usage"]["total"], summary["cost_cents"]]),
        json!([turns[0].agent, 5000, 25.0])
    );
    for view in ["report", "report --format markdown", "tasks show 1"] {
        let output = project.run_cli(view).assert_stdout_contains("review: approved (composer-2.5");
        output.assert_stdout_contains("$0.10)");
    }
}

#[test]
fn stored_rejection_is_reused_until_user_adds_note() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Review, [reject()]).script_every_turn(Correction, [emit_text("No.")]);
    let output = project.run_cli(&format!("{ALWAYS} --corrections 1")).assert_exit_code(2);
    output.assert_stdout_contains("task 1 failed: the reviewer rejected it: It is a stub");
    project.run_cli(&format!("{ALWAYS} --resume")).assert_exit_code(2);
    assert_eq!(format_all_turns(&fake), "Implement Review Correction Correction");
    assert_eq!(project.list_statuses(), "1:pending");

    project.run_cli(&format!("{ALWAYS} --resume --note 'A stub suffices.'")).assert_success();
    assert!(fake.list_reviews()[1].text.contains("A stub suffices."));
}

#[test]
fn stored_approval_survives_resume() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Update, [emit_text("Later."), fail_turn("Invalid request")]);
    project.run_cli(&format!("{ALWAYS} --retry-on off")).assert_exit_code(2);
    let output = project.run_cli(&format!("{ALWAYS} --resume")).assert_success();
    output.assert_stdout_contains("review: approved (stored by an earlier run)");
    assert_eq!(fake.list_reviews().len(), 1);
}

#[test]
fn prose_reply_is_repaired_once_and_never_blocks_task() {
    let (project, fake) = create_runnable_project("1:pending");
    project.commit_all();
    let command = format!("{ALWAYS} --commit --keep-going");
    for _ in 0..3 {
        fake.script_next_turn(Review, [emit_text("I approve.")]);
    }
    let output = project.run_cli(&command).assert_exit_code(2);
    output
        .assert_stdout_contains("the review of task 1 has no verdict: the reply contains no JSON");
    assert_eq!(project.list_statuses(), "1:pending");
    project.run_cli(&format!("{command} --resume")).assert_success();
    assert_eq!(format_all_turns(&fake), "Implement Review Review Review Review Update");
}

#[test]
fn reviewer_timeout_does_not_block_task() {
    let (project, fake) = create_runnable_project("1:pending");
    project.commit_all();
    fake.script_every_turn(Review, [emit_text("Reading."), Hang]);
    let flags = "--commit --keep-going --phase-timeout 3s --retry-on off --format json";
    let summary = project.run_cli(&format!("{ALWAYS} {flags}")).parse_json();
    assert_eq!(summary["stop"]["reason"], "run_failed");
    assert_eq!(project.list_statuses(), "1:pending");
}

#[test]
fn reviewer_edits_are_reverted_and_invalidate_approval() {
    let (project, fake) = create_runnable_project("1:pending");
    let edits = [write_file("task-1.txt", "edited"), write_file("new.txt", ""), DefaultBehavior];
    fake.script_next_turn(Implement, [write_file("task-1.txt", "original")])
        .script_every_turn(Review, edits);
    let output = project.run_cli(ALWAYS).assert_exit_code(2);
    output.assert_stderr_contains("the reviewer's changes have been reverted: new.txt, task-1.txt");
    assert_eq!(project.read_file("task-1.txt"), "original");
    assert!(!project.root.join("new.txt").exists());
    assert_eq!(read_backups(&project, "task-1.txt")[0], "edited");
    assert_eq!(project.list_statuses(), "1:pending");
}

#[test]
fn user_edit_during_review_is_kept_and_checked() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    let read = call_tool("read", json!({"path": "task-1.txt"}));
    fake.script_next_turn(Review, [read, barrier.to_step(), DefaultBehavior]);
    let run = project.spawn_cli(&format!("{ALWAYS} {CHECK}"));
    barrier.wait_for_agent();
    project.write_file("broken", "mine");
    barrier.release();
    run.wait_for_exit().assert_exit_code(2).assert_stdout_contains("the check failed");
    assert_eq!(project.read_file("broken"), "mine");
}

#[test]
fn review_turns_count_in_budgets() {
    for budget in ["--max-tokens 2500", "--max-cost 0.12"] {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        project.run_cli(&format!("run --cycles 2 --review always {budget}")).assert_exit_code(3);
        assert_eq!(format_all_turns(&fake), "Implement Review Update", "{budget}");
    }
}

#[test]
fn review_agent_selects_another_backend() {
    let (project, fake) = create_runnable_project("1:pending");
    let reviewer = FakeAcp::install(&project);
    reviewer.write_config(&project, "fake", "review_model = 'big'");
    project.write_file(CONFIG, project.read_file(CONFIG).replacen("agent =", "review_agent =", 1));
    project.run_cli(ALWAYS).assert_success().assert_stdout_contains("review: approved (big, ");
    assert_eq!((&*format_all_turns(&fake), reviewer.list_prompts().len()), ("Implement Update", 1));
}

#[test]
fn invalid_review_settings_are_rejected_before_any_turn() {
    let (project, fake) = create_runnable_project("1:pending");
    for (flags, expected) in [
        ("--review sometimes", "expected one of `auto`, `always`, `off`"),
        ("--review-model gtp-5", "the reviewer's agent has no model gtp-5"),
        ("--review-agent codecs", "unknown agent \"codecs\""),
    ] {
        let output = run_rejected(&project, &fake, flags);
        assert!(output.contains(expected), "{output}");
    }
}

/// `edited.txt` has an uncommitted edit, `draft.txt` is untracked, and `clean.txt` is unchanged.
fn create_project_with_uncommitted_work() -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".gitattributes", "*.txt text eol=crlf\n");
    project.write_file("edited.txt", "old\r\n");
    project.write_file("clean.txt", "clean\r\n");
    project.commit_all();
    project.write_file("edited.txt", "new\r\n");
    project.write_file("draft.txt", "draft");
    (project, fake)
}

#[test]
fn discarded_work_is_restored_unless_approved() {
    let discard = || run_shell("git checkout -q edited.txt; rm draft.txt");
    let block = no_change_and_blocked::block_task;
    for (steps, verdict, flags, is_restored) in [
        (vec![discard()], reject(), "", true),
        (vec![run_shell("git stash -qu")], reject(), "", true),
        (vec![discard(), run_shell("git commit -qm Empty --allow-empty")], reject(), "", true),
        (vec![discard(), block()], DefaultBehavior, "", true),
        (vec![discard(), write_file("broken", "")], DefaultBehavior, CHECK, true),
        (vec![discard()], DefaultBehavior, "", false),
        (vec![discard()], reject(), "--review off", false),
    ] {
        let (project, fake) = create_project_with_uncommitted_work();
        fake.script_next_turn(Implement, steps).script_next_turn(Review, [verdict]);
        let output = project.run_cli(&format!("run --cycles 1 {flags}"));
        assert!(output.to_string().contains("draft.txt, edited.txt"), "{output}");
        let actual = (project.root.join("draft.txt").exists(), project.read_file("edited.txt"));
        let expected = if is_restored { "new\r\n" } else { "old\r\n" };
        assert_eq!(actual, (is_restored, expected.into()), "{output}");
        assert_eq!(project.list_statuses() == "1:done", !is_restored);
    }
}

#[test]
fn editing_renaming_or_committing_discards_nothing() {
    let (project, fake) = create_project_with_uncommitted_work();
    let script =
        "rm clean.txt; mv draft.txt final.txt; echo more >> edited.txt; git commit -qam Work";
    fake.script_next_turn(Implement, [run_shell(script)]);
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(format_all_turns(&fake), "Implement Update");
}

#[test]
fn update_that_discards_work_is_reviewed_again() {
    let (project, fake) = create_project_with_uncommitted_work();
    fake.script_next_turn(Review, [DefaultBehavior])
        .script_next_turn(Update, [delete_file("draft.txt"), DefaultBehavior])
        .script_next_turn(Review, [reject()])
        .script_next_turn(Correction, [emit_text("Understood.")]);
    project.run_cli(&format!("{ALWAYS} --corrections 1")).assert_success();
    assert_eq!(format_all_turns(&fake), "Implement Review Update Review Correction");
    assert_eq!(project.read_file("draft.txt"), "draft");
}

#[test]
fn commit_hook_that_changes_approved_files_needs_no_second_review() {
    let (project, fake) = create_runnable_project("1:pending");
    project.commit_all();
    project.write_file(".git/hooks/pre-commit", "#!/bin/sh\necho formatted > task-1.txt\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(project.root.join(".git/hooks/pre-commit"), executable).unwrap();
    project.run_cli(&format!("{ALWAYS} --commit")).assert_success();
    assert_eq!(format_all_turns(&fake), "Implement Review Update");
    assert_eq!(project.run_git("show HEAD:task-1.txt"), "formatted");
}

#[test]
fn reviewer_receives_retry_note_but_not_block_reason() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [no_change_and_blocked::block_task()]);
    project.run_cli(ALWAYS).assert_exit_code(3);
    project.run_cli("tasks retry 1 --note 'Skip the login test.'").assert_success();
    project.run_cli(ALWAYS).assert_success();
    let [review] = &fake.list_reviews()[..] else { panic!("expected one review") };
    assert!(review.text.contains("Skip the login test.") && !review.text.contains("a password"));
}

#[test]
fn file_that_is_reverted_and_edited_again_is_restored() {
    let (project, fake) = create_project_with_uncommitted_work();
    let script = "git checkout -q edited.txt; echo agent >>edited.txt";
    fake.script_next_turn(Implement, [run_shell(script)]).script_next_turn(Review, [reject()]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_eq!(project.read_file("edited.txt"), "new\r\n");
    assert_eq!(read_backups(&project, "edited.txt"), ["old\r\nagent\n"]);
}
