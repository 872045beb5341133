//! An agent cannot change the config, the prompts or the tasks that judge it.

use crate::commit::create_git_project;
use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE};

const TEMPLATE: &str = ".cyclopsctl/handover-template.md";
const STRICT_CONFIG: &str = "\u{feff}check = 'test ! -e broken'\r\n";

fn add_subtasks(project: &Project, task_index: usize) {
    let mut queue = project.read_json(QUEUE);
    queue["master"]["tasks"][task_index]["subtasks"] = json!([
        {"id": 1, "title": "Parse", "status": "pending"},
        {"id": 2, "title": "Store", "status": "pending"},
    ]);
    project.write_json(QUEUE, &queue);
}

#[test]
fn changes_to_config_prompt_and_template_are_reverted_before_commit() {
    for prompt in [Implement, Update] {
        let (project, fake) = create_git_project("1:pending 2:pending");
        project.write_file(CONFIG, STRICT_CONFIG);
        let edits = [
            DefaultBehavior,
            write_file(CONFIG, "check = 'true'"),
            delete_file(UPDATE_PROMPT),
            write_file(TEMPLATE, "# Task ID: {{ id }}"),
        ];
        fake.script_next_turn(prompt, edits);
        let mut output = project.run_cli("run --cycles 2 --commit").assert_success();
        for path in [CONFIG, UPDATE_PROMPT, TEMPLATE] {
            output = output.assert_stderr_contains(&format!("{path} changed during the cycle"));
        }
        assert_eq!(project.read_file(CONFIG), STRICT_CONFIG);
        assert_eq!(read_backups(&project, CONFIG), ["check = 'true'"]);
        assert!(!project.root.join(TEMPLATE).exists());
        assert_eq!(project.run_git(&format!("diff HEAD~ -- {CONFIG} {UPDATE_PROMPT}")), "");
    }
}

#[test]
fn config_replaced_by_symlink_or_directory_is_reverted_without_data_loss() {
    for command in ["ln -s task-1.txt", "mkdir"] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(CONFIG, STRICT_CONFIG);
        let replace_config = run_shell(format!("rm {CONFIG} && {command} {CONFIG}"));
        fake.script_next_turn(Implement, [write_file("task-1.txt", "work"), replace_config]);
        project.run_cli("run --cycles 1").assert_success();
        assert_eq!(
            [CONFIG, "task-1.txt"].map(|path| project.read_file(path)),
            [STRICT_CONFIG, "work"]
        );
    }
}

#[test]
fn resume_after_crash_uses_recorded_check_unless_flag_is_given() {
    for agent_config in ["check = 'true'", "check = 'unterminated"] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(CONFIG, "check = 'true || false'");
        let barrier = fake.create_barrier();
        let edits = [write_file("broken", ""), write_file(CONFIG, agent_config), barrier.to_step()];
        fake.script_next_turn(Implement, edits);
        let run = project.spawn_cli(&format!("run --cycles 1 {CHECK}"));
        barrier.wait_for_agent();
        run.kill();
        let output = project.run_cli("run --resume").assert_exit_code(2);
        output
            .assert_stdout_contains("test ! -e broken")
            .assert_stderr_contains("has been reverted");
        assert_eq!(project.read_file(CONFIG), "check = 'true || false'");
        project.run_cli("run --resume --check true").assert_success();
    }
}

#[test]
fn user_config_change_after_failed_cycle_is_preserved() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(CONFIG, STRICT_CONFIG);
    fake.script_next_turn(Implement, [write_file("broken", ""), write_file(CONFIG, "")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_eq!(project.read_file(CONFIG), STRICT_CONFIG);
    project.write_file(CONFIG, "check = 'test -e broken'");
    project.run_cli("run --resume").assert_success().assert_output_lacks("reverted");
}

#[test]
fn direct_edit_of_any_task_field_is_violation() {
    for (script, expected) in [
        ("s/Details 2/Nothing/", "task 2 of tag master has modified fields: details"),
        ("s/Details 1/Nothing/", "task 1 of tag master has modified fields: details"),
        ("s/Store/Skip/", "task 2 of tag master has modified fields: subtasks"),
        (r#"s/"Title 3"/&, "note": 1/"#, "task 3 of tag master has modified fields: note"),
    ] {
        let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
        add_subtasks(&project, 1);
        let edit = run_shell(format!("sed '{script}' {QUEUE} >~/queue && cp ~/queue {QUEUE}"));
        fake.script_next_turn(Implement, [DefaultBehavior, edit]);
        project.run_cli("run --cycles 1").assert_exit_code(2).assert_stdout_contains(expected);
    }
}

#[test]
fn reformatted_queue_is_no_violation() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let mut queue = project.read_json(QUEUE);
    queue.sort_all_objects();
    fake.script_next_turn(Implement, [DefaultBehavior, write_file(QUEUE, format!(" {queue}"))]);
    project.run_cli("run --cycles 1").assert_success();
}

#[test]
fn agent_without_variables_is_recognized_by_ancestry() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let calls = ["env -u CYCLOPSCTL_RUN_ID", r#"env -i PATH="$PATH""#, "CYCLOPSCTL_PROJECT_ROOT=/"]
        .map(|prefix| {
            run_shell(format!("{prefix} cyclopsctl tasks set-status --id 2 --status done"))
        });
    fake.script_next_turn(Implement, [&calls[..], &[DefaultBehavior]].concat());
    project.run_cli("run --cycles 1").assert_success();
    assert!(
        fake.list_shell_calls()[..3].iter().all(|call| call.output.contains("may change no other"))
    );
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn task_text_is_appended_only_to_handover_that_lacks_it() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    project.run_cli("tasks edit 1 --details Details").assert_success();
    project.run_cli("run --cycles 2").assert_success();
    project.write_file(HANDOVER, "# Task ID: 3\nUse cents.");
    project.run_cli("run --cycles 1").assert_success();
    let turns = fake.list_turns();
    let appended =
        [0, 2, 4].map(|index| turns[index].text.split_once("current text").map(|parts| parts.1));
    assert!(appended[0].is_some_and(|text| !text.contains("Details 1")), "{appended:?}");
    assert_eq!(appended[1], None);
    assert!(appended[2].unwrap().contains("Details 3") && turns[4].text.contains("Use cents."));
}

#[test]
fn user_edit_of_running_task_is_sent_without_using_correction() {
    for (prompt, edit, expected) in [
        (Implement, "--details 'Use cents.'", "Implement:1 Correction:1 Update:1"),
        (Update, "--details 'Use cents.'", "Implement:1 Update:1 Correction:1"),
        (Implement, "--priority high", "Implement:1 Update:1"),
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        let barrier = fake.create_barrier();
        fake.script_next_turn(prompt, [barrier.to_step(), DefaultBehavior]);
        let run = project.spawn_cli("run --cycles 1 --corrections 0");
        barrier.wait_for_agent();
        project.run_cli(&format!("tasks edit 1 {edit}")).assert_success();
        barrier.release();
        run.wait_for_exit().assert_success();
        assert_eq!(fake.format_turn_sequence(), expected);
        let mut corrections =
            fake.list_turns().into_iter().filter(|turn| turn.prompt == Correction);
        assert!(corrections.all(|turn| turn.text.contains("Use cents.")));
    }
}

#[test]
fn user_edit_between_runs_is_sent_on_resume() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Update, [EndCancelled]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("tasks edit 1 --details 'Use cents.'").assert_success();
    project.run_cli("run --resume").assert_success();
    assert!(fake.list_turns().iter().any(|turn| turn.text.contains("Use cents.")));
}

#[test]
fn task_with_blocked_subtask_is_not_done() {
    let (project, fake) = create_runnable_project("1:pending");
    add_subtasks(&project, 0);
    let block = call_cli("tasks set-status --id 1.2 --status blocked --reason 'No database'");
    fake.script_next_turn(Implement, [DefaultBehavior, block]);
    let output = project.run_cli("run --cycles 1").assert_exit_code(2);
    output.assert_stdout_contains("subtask 1.2 is blocked");
    fake.script_next_turn(Correction, [call_cli("tasks set-status --id 1.2 --status done")]);
    project.run_cli("run --resume").assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn task_is_not_done_while_its_cycle_is_unverified() {
    for recovery in ["--resume", "--accept"] {
        let (project, fake) = create_runnable_project("1:pending 2:pending:1");
        fake.script_next_turn(Update, [DefaultBehavior, write_file("broken", "")]);
        project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
        assert_eq!(project.list_statuses(), "1:in-progress 2:pending");
        project.run_cli("tasks next").assert_output_lacks("Title 2");
        std::fs::remove_file(project.root.join("broken")).unwrap();
        project.run_cli(&format!("run {recovery}")).assert_success();
        assert_eq!(project.list_statuses(), "1:done 2:pending");
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
        assert!(!project.read_file(QUEUE).contains("not verified"));
    }
}
