//! Property test: no sequence of setup and queue commands loses a task, a status or a user's file.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::Value;

use crate::{build_task, create_initialized_project, enqueue_tasks_reply};
use test_support::fake::{Other, UPDATE_PROMPT, emit_text};
use test_support::{HANDOVER, Project, QUEUE, build_proptest_config};

const USER_FILES: [&str; 6] =
    ["ai-context.md", UPDATE_PROMPT, HANDOVER, "cyclopsctl.toml", ".gitignore", "src/main.txt"];
const NON_DESTRUCTIVE_COMMANDS: [&str; 13] = [
    "init",
    "init --force-all",
    "init --refresh-workflow",
    "doctor --fix",
    "handover sync",
    "handover template",
    "bootstrap --no-new-tasks",
    "tasks add Another",
    "tasks add-tag b",
    "tasks use-tag b",
    "tasks use-tag master",
    "tasks add-dep 3 --on 1",
    "tasks import list.md",
];

#[derive(Debug, Clone)]
enum Step {
    NonDestructive(&'static str),
    Plan { flags: &'static str, has_valid_reply: bool },
    EditPrd,
    EditFile(&'static str),
    SetStatus(u32, &'static str),
    Advance(u32),
    Remove(u32),
}

fn generate_step() -> impl Strategy<Value = Step> {
    use prop::sample::select;
    prop_oneof![
        5 => select(&NON_DESTRUCTIVE_COMMANDS[..]).prop_map(Step::NonDestructive),
        2 => (select(&["", "--append", "--tag b", "--tag master"][..]), any::<bool>()).prop_map(|(flags, has_valid_reply)| Step::Plan { flags, has_valid_reply }),
        1 => Just(Step::EditPrd),
        2 => select(&USER_FILES[..]).prop_map(Step::EditFile),
        1 => (1..5u32, select(&["done", "cancelled", "blocked"][..])).prop_map(|(id, status)| Step::SetStatus(id, status)),
        1 => (1..5u32).prop_map(Step::Advance),
        1 => (1..5u32).prop_map(Step::Remove),
    ]
}

/// Returns each task's title and status, indexed by tag and id.
fn read_all_tasks(project: &Project) -> BTreeMap<(String, u64), (Value, Value)> {
    let mut tasks = BTreeMap::new();
    for (name, tag) in project.read_json(QUEUE).as_object().unwrap() {
        for task in tag["tasks"].as_array().unwrap() {
            let duplicate = tasks.insert(
                (name.clone(), task["id"].as_u64().unwrap()),
                (task["title"].clone(), task["status"].clone()),
            );
            assert_eq!(duplicate, None);
        }
    }
    tasks
}

proptest! {
    #![proptest_config(build_proptest_config(16))]

    #[test]
    fn any_command_sequence_preserves_tasks_and_user_edits(steps in prop::collection::vec(generate_step(), 8..20)) {
        let (project, fake) = create_initialized_project();
        project.write_file("list.md", "- [ ] From a list\n");
        let (mut markers, mut removed) = (Vec::new(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            let before = read_all_tasks(&project);
            let active = project.run_cli("tasks tags --format json").parse_json()["activeTag"].as_str().unwrap().to_owned();
            let (command, target_id) = match step {
                Step::NonDestructive(command) => ((*command).to_owned(), None),
                Step::SetStatus(id, status) => (format!("tasks set-status --id {id} --status {status}"), Some(*id)),
                Step::Advance(id) => (format!("handover advance {id}"), Some(*id)),
                Step::Remove(id) => (format!("tasks remove {id}"), Some(*id)),
                Step::Plan { flags, has_valid_reply } => {
                    fake.clear_rules();
                    // The first reply reuses an existing id, which validation must reject.
                    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
                    if *has_valid_reply {
                        enqueue_tasks_reply(&fake, [build_task(100 * number as u32 + 100, &[])]);
                    }
                    fake.script_every_turn(Other, [emit_text("No.")]);
                    (format!("bootstrap {flags}"), None)
                }
                Step::EditPrd | Step::EditFile(_) => {
                    let path = if let Step::EditFile(path) = step { path } else { "prd.md" };
                    markers.push(format!("# user-edit-{number}-marker"));
                    let old = std::fs::read_to_string(project.root.join(path)).unwrap_or_default();
                    project.write_file(path, format!("{old}\n{}\n", markers[markers.len() - 1]));
                    continue;
                }
            };
            let output = project.run_cli(&command);
            prop_assert!(matches!(output.code, Some(0 | 1)) && !output.stderr.contains("Usage:"), "{command}: {output:?}");

            let (after, files) = (read_all_tasks(&project), project.read_all_files());
            let is_in_any_file = |text: &str| files.values().any(|bytes| String::from_utf8_lossy(bytes).contains(text));
            for (key, (title, status)) in &before {
                let is_target = target_id.is_some_and(|id| *key == (active.clone(), id.into()));
                match after.get(key) {
                    Some(current) => prop_assert!(current.0 == *title && (is_target || current.1 == *status), "{command} changed {key:?}"),
                    None => {
                        prop_assert!(is_target && matches!(step, Step::Remove(_)), "{command} lost {key:?}");
                        prop_assert!(project.read_file(".cyclopsctl/tasks/removed.json").contains(title.as_str().unwrap()));
                        removed.push(key.clone());
                    }
                }
            }
            prop_assert!(removed.iter().all(|key| !after.contains_key(key)), "{command} reused an id");
            prop_assert!(markers.iter().all(|marker| is_in_any_file(marker)), "{command} lost a user edit");
        }
    }
}
