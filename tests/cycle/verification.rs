//! Agent errors that verification must detect.

use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE};

const TASKS: &str = "1:pending 2:pending 3:pending:2 4:cancelled";

fn edit_queue_with_sed(script: &str) -> Step {
    run_shell(format!("sed '{script}' {QUEUE} >\"$HOME/edited\" && cp \"$HOME/edited\" {QUEUE}"))
}

#[test]
fn implementation_without_changes_prevents_update() {
    let mut snapshot = String::new();
    for has_git in [false, true] {
        let (project, fake) = create_runnable_project(TASKS);
        project.write_file(".gitignore", "build/\n");
        project.write_file("old.txt", "one");
        if has_git {
            project.commit_all();
        }
        project.write_file("old.txt", "the user's uncommitted edit");
        let ignored_steps = [
            write_file("build/out", "ignored"),
            write_file(".old.txt.swp", "an editor's"),
            write_file(CONTEXT, "managed"),
            write_file(".cyclopsctl/notes.md", "managed"),
            write_file("old.txt", "the user's uncommitted edit"),
            emit_text("All done, and every test passes!"),
        ];
        fake.script_next_turn(Implement, ignored_steps);
        snapshot += &format_stop(&project.run_cli("run --cycles 2").assert_exit_code(2));
        assert_eq!(fake.format_turn_sequence(), "Implement:1");
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 2
    ");
}

#[test]
fn edit_chmod_delete_and_commit_count_as_changes() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending 4:pending");
    project.write_file("dirty.txt", "one");
    project.write_file("old.txt", "one");
    project.commit_all();
    project.write_file("dirty.txt", "two");
    fake.script_task_turn(Implement, "1", [write_file("dirty.txt", "six")])
        .script_task_turn(Implement, "2", [run_shell("chmod +x old.txt")])
        .script_task_turn(Implement, "3", [delete_file("old.txt")])
        .script_task_turn(
            Implement,
            "4",
            [run_shell("echo new >new.txt && git add -A && git commit -qm Mine")],
        );
    project.run_cli("run --cycles 4").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done 4:done");
}

#[test]
fn changes_are_detected_despite_parent_gitignore() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_git("init -q ..");
    project.write_file("../.gitignore", "*\n");
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(read_events(&project, "cycle_ended")[0]["files_changed"], 1);
}

#[test]
fn advanced_marker_with_pending_task_fails_verification() {
    let (project, fake) = create_runnable_project(TASKS);
    fake.script_next_turn(
        Update,
        [write_file(HANDOVER, "# Task ID: 2"), emit_text("Marked done!")],
    );
    let output = project.run_cli("run --cycles 2").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: task 1 is pending, not done
    Next: cyclopsctl run --resume --cycles 2
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn handover_without_ready_task_fails_verification() {
    let mut snapshot = String::new();
    for handover in [
        "# Task ID: 1\nReworded on a new date",
        "# Task ID: 0",
        "# Task ID: 999",
        "# Task ID: 3",
        "# Task ID: 4",
        "# Task ID: 2\n# Task ID: 3",
        "On to the next one!",
    ] {
        let (project, fake) = create_runnable_project(TASKS);
        let before = project.read_file(HANDOVER);
        fake.script_next_turn(Update, [DefaultBehavior, write_file(HANDOVER, handover)]);
        let output = project.run_cli("run --cycles 2 --format json").assert_exit_code(2);
        snapshot += &format_stop(&output);

        assert_eq!(
            (&*format_outcomes(&output), &*fake.format_turn_sequence()),
            ("1:unverified", "Implement:1 Update:1")
        );
        let run_directory =
            format!(".cyclopsctl/runs/{}", output.parse_json()["run"].as_str().unwrap());
        assert_eq!(project.read_file(&format!("{run_directory}/handover-1-before.md")), before);
        assert_eq!(project.read_file(&format!("{run_directory}/handover-1-after.md")), handover);
    }
    assert_snapshot!(snapshot, @r#"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover still names task 1"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover names no task, but task 2 is ready"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover names a task that is not ready: tag master has no task 999"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover names a task that is not ready: task 3 has unmet dependencies: 2"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover names a task that is not ready: task 4 is cancelled"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover names two tasks: 2 on line 1, and 3 on line 2"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "task 1 failed: the handover has no `# Task ID: N` line"
    next: "cyclopsctl run --resume --cycles 2 --format json"
    "#);
}

#[test]
fn sequential_source_rejects_out_of_order_handover() {
    let mut snapshot = String::new();
    for (source, code) in [("handover", 0), ("sequential", 2)] {
        let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
        fake.script_next_turn(Update, [DefaultBehavior, write_file(HANDOVER, "# Task ID: 3")]);
        snapshot += &format_stop(
            &project
                .run_cli(&format!("run --cycles 1 --task-source {source}"))
                .assert_exit_code(code),
        );
    }
    assert_snapshot!(snapshot, @"
    exit code: 0
    --- stdout
    Finished: ran 1 cycle
    Next: cyclopsctl run --cycles 1 --task-source handover
    exit code: 2
    --- stdout
    Failed: task 1 failed: the handover names task 3, but the next in sequence is 2
    Next: cyclopsctl run --resume --cycles 1 --task-source sequential
    ");
}

#[test]
fn direct_queue_edit_fails_verification() {
    let mut snapshot = String::new();
    for edit in [
        edit_queue_with_sed("s/cancelled/done/"),
        edit_queue_with_sed(r#"s/"id": 4/"id": 5/"#),
        edit_queue_with_sed(r#"s/^ *"2"$//"#),
        write_file(QUEUE, "{ oops"),
        delete_file(QUEUE),
    ] {
        for (prompt, turn_sequence) in
            [(Implement, "Implement:1"), (Update, "Implement:1 Update:1")]
        {
            let (project, fake) = create_runnable_project(TASKS);
            let queue = project.read_file(QUEUE);
            fake.script_next_turn(prompt, [DefaultBehavior, edit.clone()]);
            let output = project.run_cli("run --cycles 2").assert_exit_code(2);
            snapshot += &format_stop(&output);
            let copy = ".cyclopsctl/runs/open/master/tasks.json";
            assert_eq!(
                (&*fake.format_turn_sequence(), project.read_file(copy)),
                (turn_sequence, queue)
            );
        }
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 4 of tag master changed from cancelled to done (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 4 of tag master changed from cancelled to done (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 4 of tag master was removed, task 5 of tag master was added as cancelled (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 4 of tag master was removed, task 5 of tag master was added as cancelled (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 3 of tag master has modified dependencies (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 3 of tag master has modified dependencies (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: [ROOT]/.cyclopsctl/tasks/tasks.json is not a valid queue: key must be a string at line 1 column 3, near `{ oops` (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: [ROOT]/.cyclopsctl/tasks/tasks.json is not a valid queue: key must be a string at line 1 column 3, near `{ oops` (the earlier queue is .cyclopsctl/runs/open/master/tasks.json); task 1 is pending, not done
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: there is no task queue at [ROOT]/.cyclopsctl/tasks/tasks.json (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 2
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: there is no task queue at [ROOT]/.cyclopsctl/tasks/tasks.json (the earlier queue is .cyclopsctl/runs/open/master/tasks.json); task 1 is pending, not done
    Next: cyclopsctl run --resume --cycles 2
    ");
}

#[test]
fn done_status_without_changes_fails_verification() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(
        Implement,
        [edit_queue_with_sed("s/pending/done/"), write_file(HANDOVER, "# Task ID: 0")],
    );
    let output = project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 1
    ");
    let output = project.run_cli("run --cycles 1").assert_exit_code(1);
    assert_recovery_required(output);
}

#[test]
fn update_reverting_changes_fails_verification() {
    let (project, fake) = create_runnable_project(TASKS);
    fake.script_next_turn(Update, [delete_file("task-1.txt"), DefaultBehavior]);
    let output = project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 1
    ");
}

#[test]
fn handover_modified_before_update_is_restored_with_backup() {
    let (project, fake) = create_runnable_project(TASKS);
    let before = project.read_file(HANDOVER);
    fake.script_next_turn(Implement, [DefaultBehavior, write_file(HANDOVER, "# Task ID: 2")]);
    fake.script_next_turn(Update, [run_shell(format!("cat {HANDOVER}")), DefaultBehavior]);
    project.run_cli("run --cycles 1").assert_success().assert_stderr_contains(".cyclopsctl/kept/");
    assert_eq!(fake.list_shell_calls()[0].output, before);
    assert_eq!(read_backups(&project, HANDOVER)[0], "# Task ID: 2");
}

#[test]
fn truncated_or_deleted_context_is_restored() {
    let context = "A fact that somebody wrote by hand.\n".repeat(20);
    let mut snapshot = String::new();
    for (step, code) in
        [(emit_text("Fine."), 0), (write_file(CONTEXT, "Short."), 2), (delete_file(CONTEXT), 2)]
    {
        let (project, fake) = create_runnable_project(TASKS);
        project.write_file(CONTEXT, &context);
        fake.script_next_turn(Update, [step, DefaultBehavior]);
        snapshot += &format_stop(&project.run_cli("run --cycles 1").assert_exit_code(code));
        assert_eq!(project.read_file(CONTEXT), context);
    }
    assert_snapshot!(snapshot, @"
    exit code: 0
    --- stdout
    Finished: ran 1 cycle
    Next: cyclopsctl run --cycles 1
    exit code: 2
    --- stdout
    Failed: task 1 failed: ai-context.md was reduced from 140 words to 1, and has been restored (backup: .cyclopsctl/kept/[RUN_ID]-ai-context.md)
    Next: cyclopsctl run --resume --cycles 1
    exit code: 2
    --- stdout
    Failed: task 1 failed: ai-context.md was deleted, and has been restored
    Next: cyclopsctl run --resume --cycles 1
    ");
}

#[test]
fn cycle_is_recoverable_after_deletion_of_records_without_git() {
    let (project, fake) = create_runnable_project(TASKS);
    let queue = project.read_file(QUEUE);
    fake.script_next_turn(Implement, [run_shell("rm -r .cyclopsctl"), DefaultBehavior]);
    let output = project.run_cli("run --cycles 2 --corrections 1").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: .cyclopsctl/runs was deleted during the cycle, as by `git clean -x`; this cycle's journal is recreated, and the earlier queue is .cyclopsctl/runs/open/master/tasks.json
    Next: cyclopsctl run --resume --cycles 2 --corrections 1
    ");

    let copy = ".cyclopsctl/runs/open/master/tasks.json";
    let output = project.run_cli("run --resume").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: there is no task queue at [ROOT]/.cyclopsctl/tasks/tasks.json
    next: repair it, or restore .cyclopsctl/runs/open/master/tasks.json, the queue at the start of the last cycle
    ");
    assert_eq!(project.read_file(copy), queue);
    project.write_file(QUEUE, queue);
    project.run_cli("run --resume").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}
