//! Notes, cancellation, splits and `--cycles all`, and what the report then shows.

use crate::*;
use test_support::fake::*;

fn create_git_project(task_specs: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(task_specs);
    project.write_file(CONFIG, "review = 'off'\ncommit = true\n");
    project.commit_all();
    (project, fake)
}

/// Runs `command` during the first turn of task 1, which never ends unless it is cancelled.
fn interrupt_first_turn(project: &Project, fake: &FakeBridge, flags: &str, command: &str) {
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [emit_text("Working"), barrier.to_step()]);
    let run = project.spawn_cli(&format!("run --cycles all {flags}"));
    barrier.wait_for_agent();
    project.run_cli("tasks list").assert_stdout_contains("in-progress");
    let task = project.run_cli("tasks show 1").assert_stdout_contains("Status: in-progress");
    task.assert_output_lacks("unverified");
    let json = project.run_cli("tasks show 1 --format json").parse_json();
    assert_eq!(json["task"]["status"], "pending");
    project.run_cli(command).assert_success();
    run.wait_for_exit().assert_success();
}

fn list_turns_containing(fake: &FakeBridge, text: &str) -> Vec<String> {
    let turns = fake.list_turns().into_iter().filter(|turn| turn.text.contains(text));
    turns.map(|turn| format!("{:?} {}", turn.prompt, turn.task.unwrap())).collect()
}

#[test]
fn cycles_all_finishes_the_queue_and_is_repeated_in_hints() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(Update, "2", []);
    let output = project.run_cli("run --cycles ALL").assert_exit_code(2);
    output.assert_stderr_contains("[2/all]").assert_stdout_contains("--resume --cycles all");
    assert_eq!(project.run_cli("status --format json").parse_json()["run"]["cycles"], "all");
    project.run_cli("run --resume --cycles all").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");

    let logs = project.run_cli("logs --task 2").assert_success();
    assert_eq!(logs.stdout.lines().filter(|line| line.starts_with("Run ")).count(), 2);
    logs.assert_output_lacks("# Task ID: 1");
    project
        .run_cli("logs --task 9")
        .assert_exit_code(1)
        .assert_stderr_contains("no recorded cycle");
}

#[test]
fn handover_has_subtask_details_and_prd_path() {
    let subtask = json!({"id": 1, "title": "Parse", "details": "Accept tabs\n# Task ID: 9", "testStrategy": "Feed a tab"});
    let project = Project::with_records(
        json!([{"id": 1, "title": "Read", "status": "pending", "subtasks": [subtask]}]),
    );
    project.write_file("PRD.md", "# A reader");
    project.run_cli("handover sync").assert_success();
    let handover = project.read_file("current-handover-prompt.md");
    for expected in ["  Accept tabs\n  \\# Task ID: 9", "Feed a tab", "are in PRD.md."] {
        assert!(handover.contains(expected), "{expected}: {handover}");
    }
}

#[test]
fn planning_reply_adds_facts_to_the_context_file() {
    let project = Project::with_tasks("1:done");
    project.write_file("prd.md", "# A shop\n\nIt sells books, and prices each order.");
    project.write_file(CONTEXT, "- Amounts are cents.\n");
    let task = json!({"id": 2, "title": "Price", "description": "Sum", "details": "Add lines", "testStrategy": "Two lines", "priority": "high", "dependencies": [], "complexity": 3});
    let facts = json!(["Amounts are cents.", "Use no\nnetwork.", 7]);
    project.write_json("reply.json", &json!({"tasks": [task], "facts": facts}));
    project.run_cli("bootstrap --from-reply reply.json --append").assert_success();
    assert_eq!(project.read_file(CONTEXT), "- Amounts are cents.\n\n- Use no network.\n");
}

#[test]
fn note_waits_for_its_task_or_the_next_message() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:done");
    project.run_cli("note Hello").assert_exit_code(1).assert_stderr_contains("no task is running");
    project.run_cli("note Hello --task 3").assert_exit_code(1).assert_stderr_contains("is done");
    project.run_cli("note 'Use tabs' --task 2").assert_success();
    let barrier = fake.create_barrier();
    let steps = [call_cli("note Forged"), barrier.to_step(), DefaultBehavior];
    fake.script_task_turn(Implement, "1", steps);
    let run = project.spawn_cli("run --cycles all");
    barrier.wait_for_agent();
    project.run_cli("note 'Use spaces'").assert_success();
    barrier.release();
    run.wait_for_exit().assert_success();
    assert_eq!(list_turns_containing(&fake, "Use spaces"), ["Update 1"]);
    assert_eq!(list_turns_containing(&fake, "Use tabs"), ["Implement 2"]);
    assert!(fake.list_shell_calls()[0].output.contains("only the user may send a note"));
}

#[test]
fn immediate_note_interrupts_and_continues_the_turn() {
    for flags in ["", "--jobs 2"] {
        let (project, fake) = create_git_project("1:pending");
        interrupt_first_turn(&project, &fake, flags, "note 'Use tabs' --now");
        assert_eq!(list_turns_containing(&fake, "Use tabs"), ["Continue 1"]);
        assert_eq!(project.list_statuses(), "1:done");
    }
}

#[test]
fn cancelling_the_running_task_costs_no_further_turn() {
    for flags in ["", "--jobs 2"] {
        let (project, fake) = create_git_project("1:pending 2:pending");
        interrupt_first_turn(&project, &fake, flags, "tasks set-status --id 1 --status cancelled");
        assert_eq!(project.list_statuses(), "1:cancelled 2:done");
        assert_eq!(fake.list_turns().len(), 3);
        project
            .run_cli("report")
            .assert_stdout_contains("cancelled")
            .assert_output_lacks("blocked");
    }
}

#[test]
fn split_moves_dependencies_and_dependents_to_the_parts() {
    let project =
        Project::with_tasks("1:pending 2:pending:1 3:pending:2 4:pending 5:pending:2 6:pending:3");
    let queue = project.read_file(test_support::QUEUE);
    for parts in ["2,4", "4,9", "4,6"] {
        project.run_cli(&format!("tasks split 2 --into {parts}")).assert_exit_code(1);
        assert_eq!(project.read_file(test_support::QUEUE), queue);
    }
    project.run_cli("tasks split 2 --into 4,5").assert_success();
    let tasks = &project.read_json(test_support::QUEUE)["master"]["tasks"];
    let dependencies =
        [2, 3, 4].map(|index| tasks[index]["dependencies"].to_string().replace('"', ""));
    assert_eq!(dependencies, ["[4,5]", "[1]", "[1]"]);
    assert_eq!(tasks[1]["status"], "cancelled");
}

#[test]
fn agent_splits_its_own_task_once() {
    for flags in ["", "--jobs 2"] {
        let (project, fake) = create_git_project("1:pending 2:pending:1");
        let calls = ["split 1 --into 2", "add Lexer", "add Parser", "split 1 --into 3,4"];
        fake.script_task_turn(Implement, "1", calls.map(|call| call_cli(&format!("tasks {call}"))));
        fake.script_task_turn(
            Implement,
            "3",
            [call_cli("tasks split 3 --into 2,4"), DefaultBehavior],
        );
        project.run_cli(&format!("run --cycles all {flags}")).assert_success();
        assert_eq!(project.list_statuses(), "1:cancelled 2:done 3:done 4:done");
        assert_eq!(fake.list_turns().last().unwrap().task.as_deref(), Some("2"));
        let outputs: String = fake.list_shell_calls().into_iter().map(|call| call.output).collect();
        assert!(
            outputs.contains("at least two tasks") && outputs.contains("already a part"),
            "{outputs}"
        );
        let report = project.run_cli("report --format markdown");
        assert_eq!(report.stdout.contains(", speedup "), !flags.is_empty());
        report.assert_stdout_contains("its agent added a task: Lexer (done)");
    }
}

#[test]
fn details_are_read_from_a_file_or_stdin() {
    let project = Project::with_tasks("1:pending");
    project.write_file("details.md", "\u{feff}First\r\nSecond\r\n");
    project.run_cli("tasks add New --details-file details.md").assert_success();
    let stdin = std::fs::File::open(project.root.join("details.md")).unwrap();
    let output = project.build_command("tasks edit 1 --details-file -").stdin(stdin).output();
    assert!(output.unwrap().status.success());
    for index in [0, 1] {
        let queue = project.read_json(test_support::QUEUE);
        assert_eq!(queue["master"]["tasks"][index]["details"], "First\nSecond");
    }
    project
        .run_cli("tasks edit 1 --details-file none")
        .assert_stderr_contains("none does not exist");
}

#[test]
fn report_since_starts_with_blocked_tasks_and_has_summaries() {
    let (project, fake) = create_git_project("1:pending 2:pending 3:pending");
    project.run_cli("run --cycles 1").assert_success();
    project.run_git("branch base");
    let steps = [emit_text("Reading."), run_shell("seq 3 > new.txt"), emit_text("Added a list.")];
    fake.script_task_turn(Implement, "2", steps);
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(
        project.run_git("log -1 --format=%b"),
        "Summary: Added a list.\n\nNo check was set."
    );
    let block = call_cli("tasks set-status --id 3 --status blocked --reason 'No schema'");
    fake.script_task_turn(Implement, "3", [block]);
    project.run_cli("run --cycles 1").assert_exit_code(3);

    let report = project.run_cli("report --since base --format markdown").assert_success().stdout;
    let sections = &report[report.find("### ").unwrap()..report.find("<details>").unwrap()];
    assert_snapshot!(sections.trim_end(), @"
    ### Needs your attention

    - Task 3: Title 3
      - blocked: No schema
      - Next: `cyclopsctl tasks retry 3 --tag master`

    ### Changes

    - Task 2: Title 2
      - Summary: Added a list.
      - No check was run.
      - Files: new.txt (+3 -0)
    ");
    project
        .run_cli("report --since none")
        .assert_exit_code(1)
        .assert_stderr_contains("not a commit");
}

#[test]
fn prompts_of_added_task_have_its_title_once_and_request_a_test() {
    let (project, fake) = create_runnable_project("1:done");
    project.run_cli("tasks add 'Parse the header'").assert_success();
    project.write_file(CONFIG, "check = 'true'\n");
    project.run_cli("handover sync").assert_success();
    project.run_cli("run --cycles 1").assert_success();
    let prompt = fake.list_turns().remove(0).text;
    assert!(prompt.contains("add a test that fails without the change"), "{prompt}");
    for prompt in [prompt, fake.list_reviews().remove(0).text] {
        assert_eq!(prompt.matches("Parse the header").count(), 1, "{prompt}");
    }
}
