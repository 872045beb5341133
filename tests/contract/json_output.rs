//! The shape of each command's output under `--format json`.

use serde_json::{Deserializer, Value, json};
use test_support::fake::*;
use test_support::{HANDOVER, Project};

use crate::journal::create_project_with_history;
use crate::shape::Shape;

/// Runs `commands` in order, and returns the exit code and the shape of stdout for each.
fn describe_outputs(project: &Project, commands: &[&str]) -> String {
    let describe_output = |command: &&str| {
        let output = project.run_cli(&format!("{command} --format json"));
        let mut shape = Shape::default();
        for document in Deserializer::from_str(&output.stdout).into_iter::<Value>() {
            shape.insert(
                "",
                &document.unwrap_or_else(|error| panic!("{command}: {error}\n{output}")),
            );
        }
        format!("$ {command}\nexit code: {}\n{shape}\n", output.code.unwrap())
    };
    commands.iter().map(describe_output).collect()
}

#[test]
fn task_commands_match_snapshot() {
    let project = Project::with_tasks("1:done 2:pending:1 3:pending:2 4:pending:99");
    project.write_file("todo.md", "- [ ] Parent\n  - [x] Child\n");
    insta::assert_snapshot!(describe_outputs(
        &project,
        &[
            "tasks add Cart --priority high --complexity 3",
            "tasks import todo.md",
            "tasks list",
            "tasks show 2",
            "tasks show 101",
            "tasks show 404",
            "tasks next",
            "tasks edit 2 --title Renamed",
            "tasks set-status --id 2 --status blocked --reason 'no key'",
            "tasks add-dep 100 --on 2",
            "tasks remove-dep 100 --on 2",
            "tasks remove 100",
            "tasks validate",
            "tasks graph",
            "tasks add-tag later",
            "tasks use-tag later",
            "tasks tags",
            "tasks next",
        ]
    ));
}

#[test]
fn handover_commands_match_snapshot() {
    let project = Project::with_tasks("1:pending 2:pending");
    project.write_file(HANDOVER, "# Task ID: 99");
    insta::assert_snapshot!(describe_outputs(
        &project,
        &[
            "handover check",
            "handover sync",
            "handover check",
            "handover advance 1 --notes Done",
            "tasks set-status --id 2 --status done",
            "handover check",
            "tasks set-status --id 2 --status pending",
            "handover advance 2",
            "handover template",
        ]
    ));
}

#[test]
fn run_commands_match_snapshot() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    project.commit_all();
    fake.script_task_turn(Update, "3", [run_shell("true")]);
    insta::assert_snapshot!(describe_outputs(
        &project,
        &[
            "status",
            "models",
            "doctor",
            "run --cycles 9 --dry-run",
            "run --cycles 1 --tag missing",
            "run --cycles 1 --check true --commit --git-summary",
            "run --cycles 2 --max-tokens 1",
            "run --cycles 1",
            "status",
            "doctor",
            "run --accept",
            "run --cycles 1",
            "stop",
        ]
    ));
}

#[test]
fn commands_during_run_match_snapshot() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Update, [barrier.to_step(), DefaultBehavior]);
    let run = project.spawn_cli("run --cycles 2");
    barrier.wait_for_agent();
    run.wait_for_output(&fake.list_turns()[1].run);
    let description = describe_outputs(&project, &["status", "stop"]);
    barrier.release();
    run.wait_for_exit().assert_exit_code(3);
    insta::assert_snapshot!(description);
}

#[test]
fn history_commands_match_snapshot() {
    let (project, _fake) = create_project_with_history();
    let first_run = &test_support::acp::read_records(&project, "journal.jsonl")[0]["run"];
    let first_run = first_run.as_str().unwrap();
    let commands = ["report --all", &format!("logs {first_run}"), "prune --older-than 0s"];
    insta::assert_snapshot!(describe_outputs(&project, &commands).replace(first_run, "RUN"));
}

#[test]
fn setup_commands_match_snapshot() {
    let mut project = Project::new_empty();
    let fake = FakeBridge::install(&mut project);
    project.write_file("prd.md", "# Shop\n\nCustomers fill a cart.\n");
    let response = json!({
        "scores": [{"taskId": 1, "complexity": 3}],
        "tasks": [{
            "id": 1, "title": "Cart", "description": "What", "details": "How",
            "testStrategy": "Proof", "priority": "high", "dependencies": [], "complexity": 3,
        }],
    });
    fake.script_every_turn(Other, [emit_text(response.to_string())]);
    insta::assert_snapshot!(describe_outputs(
        &project,
        &[
            "init --dry-run",
            "init --yes",
            "init --yes --force-all",
            "analyze-complexity --all",
            "bootstrap --tag next --from-prd prd.md",
            "launch --yes --cycles 1",
            "demo",
        ]
    ));
}

#[test]
fn blueprint_commands_match_snapshot() {
    let project = Project::new_empty();
    insta::assert_snapshot!(describe_outputs(
        &project,
        &[
            "blueprint new 'book football fields' --provider demo --out plan",
            "blueprint resume --yes",
            "blueprint revise 'add refunds'",
            "blueprint list",
            "blueprint show",
            "blueprint show --file prd.md",
            "blueprint export --out copy",
            "blueprint stats",
        ]
    ));
}

#[test]
fn no_change_command_matches_snapshot() {
    let (project, fake) = create_runnable_project("1:pending");
    let command = "cyclopsctl tasks no-change --reason 'already built' --format json";
    fake.script_next_turn(Implement, [run_shell(command)]);
    project.run_cli("run --cycles 1").assert_success();
    let mut shape = Shape::default();
    shape.insert("", &serde_json::from_str(&fake.list_shell_calls()[0].output).unwrap());
    insta::assert_snapshot!(shape);
}
