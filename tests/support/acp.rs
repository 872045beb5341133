//! Scripts the fake ACP agent. By default, it completes each task and advances the handover.

#[path = "../fakes/acp/script.rs"]
mod script;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

pub use script::{PROMPT, Record, Script, Step, Step::*};

use super::Project;

/// Creates a runnable project with `task_specs`, both prompts, and a config for the agent `fake`.
pub fn create_acp_project(task_specs: &str) -> (Project, FakeAcp) {
    let project = Project::with_tasks(task_specs);
    let agent = FakeAcp::install(&project);
    agent.write_config(&project, "fake", "");
    project.write_file(super::fake::UPDATE_PROMPT, include_str!("../../prompts/update.md"));
    project.run_cli("handover sync").assert_success();
    (project, agent)
}

pub struct FakeAcp {
    directory: PathBuf,
}

impl FakeAcp {
    /// Writes the default script outside the project root.
    pub fn install(project: &Project) -> Self {
        Self::install_in(project, "fake-acp")
    }

    /// Like `install`, for a further agent, which needs its own `directory_name`.
    pub fn install_in(project: &Project, directory_name: &str) -> Self {
        let agent = Self { directory: project.home_directory.join(directory_name) };
        fs::create_dir_all(&agent.directory).unwrap();
        agent.save_script(&Script {
            capabilities: json!({"loadSession": true, "sessionCapabilities": {"resume": {}, "close": {}}}),
            session_options: build_model_options(&["small", "big"]),
            usage: json!({"inputTokens": 900, "outputTokens": 100, "totalTokens": 1000}),
            dollars_per_turn: Some(0.25),
            rules: Vec::new(),
        });
        agent
    }

    /// Writes a config that selects this agent as `name`, which may be the name of a preset.
    pub fn write_config(&self, project: &Project, name: &str, settings: &str) {
        let config = format!("agent = '{name}'\n{}\n{settings}\n", self.format_setting(name));
        project.write_file("cyclopsctl.toml", config);
    }

    /// Formats the config line that defines this agent as `name`.
    pub fn format_setting(&self, name: &str) -> String {
        format!(
            "agents.{name}.command = {}",
            json!([crate::find_binary("fake-acp"), self.directory])
        )
    }

    pub fn edit_script(&self, change: impl FnOnce(&mut Script)) -> &Self {
        let saved = fs::read(self.directory.join(script::SCRIPT_FILE)).unwrap();
        let mut script = serde_json::from_slice(&saved).unwrap();
        change(&mut script);
        self.save_script(&script);
        self
    }

    fn save_script(&self, script: &Script) {
        fs::write(self.directory.join(script::SCRIPT_FILE), json!(script).to_string()).unwrap();
    }

    /// Replaces the default behavior for the `nth` prompt (1-based) with `steps`.
    pub fn script_turn(&self, nth: usize, steps: impl Into<Vec<Step>>) -> &Self {
        self.add_rule(PROMPT, Some(nth), steps)
    }

    pub fn script_method(&self, method: &str, steps: impl Into<Vec<Step>>) -> &Self {
        self.add_rule(method, None, steps)
    }

    pub fn add_rule(&self, method: &str, nth: Option<usize>, steps: impl Into<Vec<Step>>) -> &Self {
        let rule = script::Rule { method: method.into(), nth, steps: steps.into() };
        self.edit_script(|script| script.rules.push(rule))
    }

    pub fn read_log(&self) -> Vec<Record> {
        script::read_log(&self.directory)
    }

    /// Returns the environment variables of each agent process.
    pub fn list_launches(&self) -> Vec<BTreeMap<String, String>> {
        let get_environment = |record| match record {
            Record::Launched { environment } => Some(environment),
            _ => None,
        };
        self.read_log().into_iter().filter_map(get_environment).collect()
    }

    fn list_messages(&self) -> impl Iterator<Item = Value> {
        self.read_log().into_iter().filter_map(|record| match record {
            Record::Received { message, .. } => Some(message),
            _ => None,
        })
    }

    /// Returns the value at the JSON `pointer` in the parameters of each call of `method`.
    pub fn list_params(&self, method: &str, pointer: &str) -> Vec<Value> {
        let requests = self.list_messages().filter(|message| message["method"] == method);
        requests.map(|request| request["params"].pointer(pointer).cloned().into()).collect()
    }

    pub fn list_prompts(&self) -> Vec<String> {
        let texts = self.list_params(PROMPT, "/prompt/0/text");
        texts.iter().map(|text| text.as_str().unwrap().into()).collect()
    }

    /// Returns the client's responses to the agent's requests.
    pub fn list_responses(&self) -> Vec<Value> {
        self.list_messages().filter(|message| message.get("method").is_none()).collect()
    }

    /// Joins the methods that the client called, as in `"initialize new prompt close EOF"`.
    pub fn format_call_sequence(&self) -> String {
        let get_name = |record| match record {
            Record::Received { message, .. } => {
                Some(message["method"].as_str()?.trim_start_matches("session/").to_owned())
            }
            Record::InputEnded => Some("EOF".into()),
            _ => None,
        };
        self.read_log().into_iter().filter_map(get_name).collect::<Vec<_>>().join(" ")
    }
}

/// Builds a `configOptions` object that lists `models`. The first is the default.
pub fn build_model_options(models: &[&str]) -> Value {
    let options: Vec<_> = models.iter().map(|id| json!({"value": id, "name": id})).collect();
    let option =
        json!({"id": "llm", "category": "model", "currentValue": models[0], "options": options});
    json!({"configOptions": [option]})
}

pub fn emit_text(text: impl Into<String>) -> Step {
    Stream { text: text.into(), times: 1 }
}

pub fn emit_raw(text: &str) -> Step {
    Raw(text.into())
}

pub fn respond_with_error(code: i32, message: &str) -> Step {
    RespondError(json!({"code": code, "message": message}))
}

pub fn stop_turn(reason: &str) -> Step {
    Respond(json!({"stopReason": reason}))
}

/// Parses the JSON Lines file `name` in each run directory.
pub fn read_records(project: &Project, name: &str) -> Vec<Value> {
    let files = project.read_all_files().into_iter().filter(|(path, _)| path.ends_with(name));
    let text = String::from_utf8(files.flat_map(|(_, bytes)| bytes).collect()).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the error message of each failed turn in the journal.
pub fn list_turn_errors(project: &Project) -> Vec<String> {
    let mut events = read_records(project, "journal.jsonl");
    events.retain(|event| event["event"] == "turn_ended");
    events.iter().filter_map(|event| event["error"].as_str()).map(Into::into).collect()
}

/// Returns the command lines of the processes whose working directory is the project root.
#[cfg(target_os = "linux")]
pub fn list_remaining_processes(project: &Project) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == project.root))
        .filter_map(|process| fs::read_to_string(process.join("cmdline")).ok())
        .collect()
}
