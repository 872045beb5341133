//! File compatibility with the real Task Master, in both directions. Run by `.ci/task-master`.

use std::fs;

use serde_json::{Value, json};

use test_support::{CommandOutput, Project, QUEUE};

const TASK_MASTER_QUEUE: &str = ".taskmaster/tasks/tasks.json";

fn run_task_master(project: &Project, arguments: &str) -> Value {
    test_support::assert_isolated(".ci/task-master");
    let program = std::env::var("TASK_MASTER").expect("TASK_MASTER names task-master.js");
    project
        .write_json(".taskmaster/config.json", &json!({"global": {"anonymousTelemetry": false}}));
    let mut command = project.build_program_command("node", "");
    command.arg(program).args(arguments.split(' ')).args(["--format", "json"]).envs([
        ("TASKMASTER_SKIP_AUTO_UPDATE", "1"),
        ("TM_BASE_DOMAIN", "127.0.0.1:9"),
        ("ANTHROPIC_API_KEY", "made-up"),
    ]);
    let stdout = CommandOutput::from(command).assert_success().stdout;
    // Task Master prints notices before and after the JSON.
    let json = serde_json::Deserializer::from_str(&stdout[stdout.find('{').unwrap()..]);
    json.into_iter().next().unwrap().unwrap()
}

fn extract_task_fields(listing: &Value) -> Vec<Value> {
    let fields = |task: &Value| {
        let dependencies = task.get("dependencies").cloned().unwrap_or(json!([]));
        json!([task["id"], task["title"], task["status"], dependencies])
    };
    listing["tasks"].as_array().unwrap().iter().map(fields).collect()
}

#[test]
#[ignore = "needs Task Master; run .ci/task-master"]
fn queue_round_trips_through_task_master() {
    let project = Project::with_queue("{}");
    project.write_file("TODO.md", include_str!("fixtures/checklist.md"));
    for command in [
        "import TODO.md",
        "add 'Sell \"café\"' --depends-on 1,2 --complexity 9 --priority critical",
        "add Spare",
        "remove 6",
        "edit 3 --details Changed",
        "add-dep 3 --on 4",
        "set-status --id 2.2 --status done",
        "set-status --id 4 --status blocked --reason Waiting",
        "add-tag later",
        "add Later --tag later",
    ] {
        project.run_tasks(command);
    }
    project.write_file(TASK_MASTER_QUEUE, project.read_file(QUEUE));
    for tag in ["master", "later"] {
        let list = format!("list --tag {tag}");
        assert_eq!(
            extract_task_fields(&run_task_master(&project, &list)),
            extract_task_fields(&project.run_tasks_json(&list))
        );
    }

    run_task_master(&project, "set-status --id 3 --status review");
    fs::copy(project.root.join(TASK_MASTER_QUEUE), project.root.join(QUEUE)).unwrap();
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:review 4:blocked 5:pending");
    assert!(project.run_tasks("show 2").contains("2.2 Apply it (done)"));
}
