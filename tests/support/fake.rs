//! Controls the fake Cursor bridge. By default, its agent writes `task-ID.txt` for a handover, and
//! runs `cyclopsctl handover advance ID` for the update prompt.
//!
//! ```ignore
//! let (project, fake) = create_runnable_project("1:pending 2:pending:1");
//! fake.script_task_turn(Update, "2", [emit_text("All done!")]);
//! project.run_cli("run --cycles 2").assert_exit_code(2);
//! assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Implement:2 Update:2");
//! ```

#[path = "../fakes/bridge/script.rs"]
mod script;

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

pub use script::{
    Account, Launch, Prompt, Prompt::*, Record, ShellCall, StartupBehavior, Step, Step::*,
    TurnRecord,
};
use script::{Effect, Repeat, Rule};

use super::{Project, wait_until};

pub const KEY: &str = "key_made_up_for_tests_0123456789";
pub const UPDATE_PROMPT: &str = "update-handover-prompt.md";

/// Creates a project with the tasks in `task_specs`, both prompts, an API key and the fake bridge.
pub fn create_runnable_project(task_specs: &str) -> (Project, FakeBridge) {
    let mut project = Project::with_tasks(task_specs);
    let fake = FakeBridge::install(&mut project);
    project.write_file(UPDATE_PROMPT, include_str!("../../prompts/update.md"));
    project.run_cli("handover sync").assert_success();
    (project, fake)
}

pub struct FakeBridge {
    state_directory: PathBuf,
    file_count: Cell<u32>,
}

impl FakeBridge {
    /// Sets the project's API key and bridge variables. Writes no project file.
    pub fn install(project: &mut Project) -> Self {
        let state_directory = project.home_directory.join("fake-bridge");
        fs::create_dir_all(state_directory.join(script::RULES)).unwrap();
        project.set_variable(script::DIRECTORY_VARIABLE, state_directory.display());
        project.set_variable("CURSOR_SDK_BRIDGE_BIN", crate::find_binary("fake-bridge"));
        project.set_variable("CURSOR_API_KEY", KEY);
        let fake = Self { state_directory, file_count: Cell::new(0) };
        fake.save_account(&Account {
            key: KEY.into(),
            catalog: json!([build_composer_model(), build_opus_model()]),
            tokens_per_turn: Some(1000),
            cents_per_turn: Some(5.0),
            cost_lag: 0,
            start: StartupBehavior::Normal,
        });
        fake
    }

    /// Applies `change` to the key, model catalog, usage or startup behavior.
    pub fn update_account(&self, change: impl FnOnce(&mut Account)) -> &Self {
        let saved = fs::read(self.state_directory.join(script::ACCOUNT)).unwrap();
        let mut account = serde_json::from_slice(&saved).unwrap();
        change(&mut account);
        self.save_account(&account);
        self
    }

    fn save_account(&self, account: &Account) {
        fs::write(self.state_directory.join(script::ACCOUNT), json!(account).to_string()).unwrap();
    }

    /// Replaces the default behavior with `steps` for the next `prompt` about `task`.
    pub fn script_task_turn(
        &self,
        prompt: Prompt,
        task: &str,
        steps: impl Into<Vec<Step>>,
    ) -> &Self {
        self.add_rule(
            Repeat::Once,
            Effect::Turn { prompt, task: Some(task.into()), steps: steps.into() },
        )
    }

    /// Like `script_task_turn`, for any task. `Other` matches a planning prompt.
    pub fn script_next_turn(&self, prompt: Prompt, steps: impl Into<Vec<Step>>) -> &Self {
        self.add_rule(Repeat::Once, Effect::Turn { prompt, task: None, steps: steps.into() })
    }

    /// Runs `steps` for every `prompt` that no earlier rule matches.
    pub fn script_every_turn(&self, prompt: Prompt, steps: impl Into<Vec<Step>>) -> &Self {
        self.add_rule(Repeat::Always, Effect::Turn { prompt, task: None, steps: steps.into() })
    }

    /// Fails the next call of `method`, such as `CreateAgent`, with a Connect error.
    pub fn reject_call(&self, method: &str, code: &str, message: &str) -> &Self {
        let (method, code, message) = (method.into(), code.into(), message.into());
        self.add_rule(Repeat::Once, Effect::Reject { method, code, message })
    }

    /// Sends no response to the next call of `method`.
    pub fn hang_call(&self, method: &str) -> &Self {
        self.add_rule(Repeat::Once, Effect::Hang { method: method.into() })
    }

    pub fn clear_rules(&self) {
        for rule in fs::read_dir(self.state_directory.join(script::RULES)).unwrap() {
            fs::remove_file(rule.unwrap().path()).unwrap();
        }
    }

    fn add_rule(&self, repeat: Repeat, effect: Effect) -> &Self {
        let file = self.state_directory.join(script::RULES).join(self.allocate_file_name());
        fs::write(file, json!(Rule { repeat, effect }).to_string()).unwrap();
        self
    }

    fn allocate_file_name(&self) -> String {
        format!("{:08}", self.file_count.replace(self.file_count.get() + 1))
    }

    pub fn create_barrier(&self) -> Barrier {
        Barrier(self.state_directory.join(format!("barrier-{}", self.allocate_file_name())))
    }

    pub fn read_log(&self) -> Vec<Record> {
        let log = fs::read_to_string(self.state_directory.join(script::LOG)).unwrap_or_default();
        // A bridge that is running, or was killed, may have written part of a line.
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn filter_records<T>(&self, select: impl Fn(Record) -> Option<T>) -> Vec<T> {
        self.read_log().into_iter().filter_map(select).collect()
    }

    pub fn list_launches(&self) -> Vec<Launch> {
        self.filter_records(
            |record| if let Record::Launched(entry) = record { Some(entry) } else { None },
        )
    }

    /// Omits the turns of reviewers, which a task without a new test needs under any check.
    pub fn list_turns(&self) -> Vec<TurnRecord> {
        self.list_all_turns().into_iter().filter(|turn| turn.prompt != Review).collect()
    }

    pub fn list_reviews(&self) -> Vec<TurnRecord> {
        self.list_all_turns().into_iter().filter(|turn| turn.prompt == Review).collect()
    }

    pub fn list_all_turns(&self) -> Vec<TurnRecord> {
        self.filter_records(|record| {
            if let Record::TurnStarted(entry) = record { Some(entry) } else { None }
        })
    }

    pub fn list_shell_calls(&self) -> Vec<ShellCall> {
        self.filter_records(|record| {
            if let Record::CommandFinished(entry) = record { Some(entry) } else { None }
        })
    }

    pub fn list_requests(&self, expected_method: &str) -> Vec<Value> {
        self.filter_records(|record| match record {
            Record::Called { method, request } if method == expected_method => Some(request),
            _ => None,
        })
    }

    /// Formats the started turns as `"Implement:1 Correction:1 Update:1"`.
    pub fn format_turn_sequence(&self) -> String {
        let format_turn = |turn: TurnRecord| match turn.task {
            Some(task) => format!("{:?}:{task}", turn.prompt),
            None => format!("{:?}", turn.prompt),
        };
        self.list_turns().into_iter().map(format_turn).collect::<Vec<_>>().join(" ")
    }
}

/// Blocks the agent at one step of its turn until the test calls `release`.
pub struct Barrier(PathBuf);

impl Barrier {
    pub fn to_step(&self) -> Step {
        WaitFor(self.0.clone())
    }

    pub fn is_reached(&self) -> bool {
        self.0.with_extension("reached").exists()
    }

    #[track_caller]
    pub fn wait_for_agent(&self) {
        wait_until("the agent reaches the barrier", || self.is_reached());
    }

    pub fn release(&self) {
        fs::write(&self.0, "").unwrap();
    }
}

pub fn emit_text(text: impl Into<String>) -> Step {
    EmitText(text.into())
}

pub fn write_file(path: &str, contents: impl Into<String>) -> Step {
    Write(path.into(), contents.into())
}

pub fn delete_file(path: &str) -> Step {
    Delete(path.into())
}

pub fn run_shell(command: impl Into<String>) -> Step {
    Shell(command.into())
}

pub fn call_tool(name: &str, arguments: Value) -> Step {
    Tool(name.into(), arguments)
}

/// `items` are pairs of content and status.
pub fn update_todos(items: &[(&str, &str)]) -> Step {
    let item = |(content, status): &(&str, &str)| json!({"content": content, "status": status});
    call_tool("updateTodos", json!({"todos": items.iter().map(item).collect::<Vec<_>>()}))
}

pub fn fail_turn(message: &str) -> Step {
    Fail(message.into())
}

fn build_variant(params: &[(&str, &str)], is_default: bool) -> Value {
    let params: Vec<_> =
        params.iter().map(|(id, value)| json!({"id": id, "value": value})).collect();
    json!({"params": params, "isDefault": is_default})
}

/// The more expensive variant is the default, here and for Opus, as users report of real catalogs.
pub fn build_composer_model() -> Value {
    let variants =
        [build_variant(&[("fast", "true")], true), build_variant(&[("fast", "false")], false)];
    json!({"id": "composer-2.5", "displayName": "Composer 2.5", "variants": variants})
}

pub fn build_opus_model() -> Value {
    let variants = [("1m", "high"), ("300k", "low"), ("300k", "high")].map(|(context, effort)| {
        let params =
            [("thinking", "true"), ("context", context), ("effort", effort), ("fast", "false")];
        build_variant(&params, context == "1m")
    });
    json!({"id": "claude-opus-4-8", "displayName": "Opus 4.8", "variants": variants})
}
