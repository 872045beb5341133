//! Compares random command sequences on random queue files with a JSON reference model.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::REMOVED;
use test_support::{Project, QUEUE, build_proptest_config};

/// Uses non-canonical JSON, so that reserializing the file would change it.
const UNRELATED_TAG: &str = r#""other" : {"tasks":[ {"id":1.0,"n":1e3,"title":"\u0041\/"} ]}"#;

#[derive(Debug, Clone)]
enum Action {
    Add(String),
    Edit(u64, String),
    SetStatus(Vec<u64>, &'static str),
    AddDep(u64, u64),
    RemoveDep(u64, u64),
    Remove(u64),
    Import,
}

fn generate_text() -> impl Strategy<Value = String> {
    r#"[a{}\[\],:"\\\n é😀-]{0,8}"#
}

fn generate_status() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["pending", "done", "blocked", "cancelled"][..])
}

fn generate_action() -> impl Strategy<Value = Action> {
    let id = || 1..6u64;
    prop_oneof![
        generate_text().prop_map(Action::Add),
        (id(), generate_text()).prop_map(|(id, text)| Action::Edit(id, text)),
        (prop::collection::vec(id(), 1..3), generate_status())
            .prop_map(|(ids, to)| Action::SetStatus(ids, to)),
        (id(), id()).prop_map(|(id, on)| Action::AddDep(id, on)),
        (id(), id()).prop_map(|(id, on)| Action::RemoveDep(id, on)),
        id().prop_map(Action::Remove),
        Just(Action::Import),
    ]
}

/// Generates a dependency chain of tasks 1 to N, with rotated key order.
fn generate_records() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec((generate_status(), generate_text(), 0..6usize), 0..5).prop_map(|tasks| {
        let record = |((status, text, rotation), id): ((&str, String, usize), u64)| {
            let dependencies = Vec::from_iter((id > 1).then(|| (id - 1).to_string()));
            let mut fields = [
                ("id", json!(id)),
                ("status", json!(status)),
                ("statusReason", json!(text)),
                ("dependencies", json!(dependencies)),
                ("details", json!(text)),
                ("extra", json!({"id": 9, "status": [text]})),
            ];
            fields.rotate_left(rotation);
            fields.into_iter().collect()
        };
        tasks.into_iter().zip(1..).map(record).collect()
    })
}

fn serialize_queue(records: &[Value], style: u8) -> String {
    let tasks = json!(records);
    match style {
        0 => format!("{{{UNRELATED_TAG},\"master\":{{\"tasks\":{tasks}}}}}"),
        1 => format!("{{\n  \"tasks\": {tasks:#},\n  {UNRELATED_TAG}\n}}\n"),
        _ => format!("{{\"master\" :\n{{ \"tasks\": {tasks:#} }} , {UNRELATED_TAG}}}")
            .replace('\n', "\r\n"),
    }
}

/// Returns the tasks of tag `master` in `path`, without `updatedAt`.
fn read_stored_tasks(project: &Project, path: &str) -> Vec<Value> {
    let Ok(text) = std::fs::read_to_string(project.root.join(path)) else { return Vec::new() };
    let file: Value = serde_json::from_str(&text).unwrap();
    let mut tasks =
        file.get("tasks").unwrap_or(&file["master"]["tasks"]).as_array().unwrap().clone();
    for task in &mut tasks {
        task.as_object_mut()
            .unwrap()
            .retain(|key, _| !["updatedAt", "source"].contains(&key.as_str()));
    }
    tasks
}

struct Model {
    tasks: Vec<Value>,
    removed: Vec<Value>,
}

impl Model {
    fn find_task(&mut self, id: u64) -> Option<&mut Value> {
        self.tasks.iter_mut().find(|task| task["id"] == id)
    }

    fn get_dependencies(&mut self, id: u64) -> Option<&mut Vec<Value>> {
        self.find_task(id)?["dependencies"].as_array_mut()
    }

    fn depends_on(&mut self, id: u64, target: u64) -> bool {
        let dependencies = self.get_dependencies(id).unwrap().clone();
        let mut ids = dependencies.iter().map(|id| id.as_str().unwrap().parse().unwrap());
        id == target || ids.any(|id| self.depends_on(id, target))
    }

    /// Returns `None` if the command must be rejected.
    fn apply_action(&mut self, action: &Action) -> Option<()> {
        let new_id = self.tasks.len() + self.removed.len() + 1;
        match action {
            Action::Add(details) => self.tasks.push(json!({
                "id": new_id, "title": "New", "description": "New", "details": details,
                "testStrategy": "", "status": "pending", "priority": "medium", "dependencies": [],
            })),
            Action::Import if self.tasks.iter().any(|task| task["title"] == "Ticked") => {}
            Action::Import => self.tasks.push(json!({
                "id": new_id, "title": "Ticked", "description": "Ticked", "details": "",
                "testStrategy": "", "status": "done", "priority": "medium", "dependencies": [],
            })),
            Action::Edit(id, details) => self.find_task(*id)?["details"] = json!(details),
            Action::SetStatus(ids, status) => {
                ids.iter().try_for_each(|id| self.find_task(*id).map(drop))?;
                for id in ids {
                    let task = self.find_task(*id)?.as_object_mut()?;
                    if task.insert("status".into(), json!(status)) != Some(json!(status)) {
                        task.remove("statusReason");
                    }
                }
            }
            Action::AddDep(id, on) => {
                self.find_task(*on)?;
                (!self.depends_on(*on, *id)).then_some(())?;
                let (dependencies, on) = (self.get_dependencies(*id)?, json!(on.to_string()));
                if !dependencies.contains(&on) {
                    dependencies.push(on);
                }
            }
            Action::RemoveDep(id, on) => {
                let dependencies = self.get_dependencies(*id)?;
                dependencies
                    .remove(dependencies.iter().position(|id| *id == json!(on.to_string()))?);
            }
            Action::Remove(id) => {
                let index = self.tasks.iter().position(|task| task["id"] == *id)?;
                self.removed.push(self.tasks.remove(index));
                for task in &mut self.tasks {
                    task["dependencies"].as_array_mut()?.retain(|on| *on != json!(id.to_string()));
                }
            }
        }
        Some(())
    }
}

fn format_arguments(action: &Action) -> String {
    match action {
        Action::Add(details) => format!("add New --details '{details}'"),
        Action::Edit(id, details) => format!("edit {id} --details '{details}'"),
        Action::SetStatus(ids, status) => {
            let flags: String = ids.iter().map(|id| format!(" --id {id}")).collect();
            format!("set-status --status {status}{flags}")
        }
        Action::AddDep(id, on) => format!("add-dep {id} --on {on}"),
        Action::RemoveDep(id, on) => format!("remove-dep {id} --on {on}"),
        Action::Remove(id) => format!("remove {id} --detach"),
        Action::Import => "import TODO.md".into(),
    }
}

proptest! {
    #![proptest_config(build_proptest_config(48))]

    #[test]
    fn random_commands_match_reference_model(
        records in generate_records(),
        style in 0..3u8,
        actions in prop::collection::vec(generate_action(), 1..14),
    ) {
        let project = Project::with_queue(serialize_queue(&records, style));
        project.write_file("TODO.md", "- [x] Ticked");
        let mut model = Model { tasks: records, removed: Vec::new() };
        for action in &actions {
            let code = model.apply_action(action).map_or(1, |()| 0);
            project.run_cli(&format!("tasks {}", format_arguments(action))).assert_exit_code(code);
            prop_assert_eq!(&read_stored_tasks(&project, QUEUE), &model.tasks);
            prop_assert_eq!(&read_stored_tasks(&project, REMOVED), &model.removed);
            prop_assert!(project.read_file(QUEUE).contains(UNRELATED_TAG));
        }
    }
}
