//! Measures `tasks import` of a generated plan in each single-file format, into an empty queue.

use std::fs;
use std::process::Command;

use serde_json::json;
use test_support::measuring::{Measurement, measure_command, print_heading, print_row};

use crate::samples::QUEUE;

const FORMATS: [&str; 8] =
    ["Task Master", "Spec Kit", "Kiro", "OpenSpec", "ralphex", "Ralph", "beads", "checklist"];
const RUN_COUNT: usize = 9;

pub fn print_import_table() {
    print_heading("Importing", &["Format", "1,000 tasks", "10,000 tasks", "Growth"]);
    for format in FORMATS {
        let [small, large] =
            [1_000, 10_000].map(|count| measure_import(&generate_plan(format, count)));
        let growth = large.median.as_secs_f64() / small.median.as_secs_f64();
        let large = format!("{}, {}", large.format_time(), large.format_memory());
        print_row(&[format.into(), small.format_time(), large, format!("{growth:.1}x")]);
    }
}

fn measure_import(plan: &str) -> Measurement {
    let directory = tempfile::tempdir().unwrap();
    let queue_path = directory.path().join(QUEUE);
    fs::create_dir_all(queue_path.parent().unwrap()).unwrap();
    fs::write(directory.path().join("plan"), plan).unwrap();
    measure_command(RUN_COUNT, || {
        fs::write(&queue_path, "{}\n").unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_cyclopsctl"));
        command.current_dir(directory.path()).args(["tasks", "import", "plan"]);
        command
    })
}

fn generate_plan(format: &str, task_count: usize) -> String {
    let tasks: Vec<_> = (1..=task_count).map(|id| format_task(format, id)).collect();
    match format {
        "Task Master" => format!("{{\"tasks\": [{}]}}", tasks.join(",\n")),
        "Ralph" => format!("{{\"userStories\": [{}]}}", tasks.join(",\n")),
        _ => tasks.join("\n"),
    }
}

fn format_task(format: &str, id: usize) -> String {
    let (title, details) = (format!("Store ledger entry {id}"), "Amounts are integer cents.");
    let (group, index) = ((id - 1) / 20 + 1, (id - 1) % 20 + 1);
    let heading =
        if index == 1 { format!("\n## {group}. Ledger\n\n{details}\n\n") } else { String::new() };
    let previous = (id > 1).then(|| id - 1);
    match format {
        "Task Master" => json!({"id": id, "title": title, "details": details, "dependencies": previous.as_slice()}).to_string(),
        "Spec Kit" => format!("{heading}- [ ] T{id:03} {}[US1] {title}", if index % 5 > 1 { "[P] " } else { "" }),
        "Kiro" => format!("- [ ] {id}. {title}\n  - [ ] {id}.1 Add the table\n    - {details}"),
        "OpenSpec" => format!("{heading}- [ ] {group}.{index} {title}"),
        "ralphex" => format!("### Task {id}: {title}\n\n{details}\n\n- [ ] add it\n- [ ] test it\n"),
        "Ralph" => json!({"id": format!("US-{id}"), "title": title, "acceptanceCriteria": [details], "priority": id, "passes": false}).to_string(),
        "beads" => {
            let edge = previous.map(|id| json!({"depends_on_id": format!("b-{id:x}"), "type": "blocks"}));
            json!({"id": format!("b-{id:x}"), "title": title, "description": details, "status": "open", "dependencies": edge.as_slice()}).to_string()
        }
        _ => format!("{heading}- [ ] {title}"),
    }
}
