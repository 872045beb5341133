//! The demo project after `init`, with a real agent that is configured to use the scripted model.

use std::env;

use serde_json::json;

use crate::model::{ScriptedModel, Step};
use test_support::{Project, QUEUE, assert_isolated};

pub const API_KEY: &str = "made-up-key-0123456789";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    OpenCode,
    Gemini,
    Codex,
    Claude,
    Copilot,
    Qwen,
}

pub struct AgentFixture {
    pub project: Project,
    pub model: ScriptedModel,
    /// The agent whose tools the steps call.
    pub agent: Agent,
}

impl AgentFixture {
    /// `permission` is the user's `permission` config for OpenCode.
    pub fn new(agent: Agent, permission: serde_json::Value) -> Self {
        assert_isolated(".ci/acp-agents");
        let bin_directory = env::var("REAL_AGENTS_BIN").expect("run these with .ci/acp-agents");

        let mut fixture =
            Self { project: Project::new_empty(), model: ScriptedModel::start(), agent };
        fixture.project.set_variable("PATH", format!("{bin_directory}:/usr/bin:/bin"));
        let (name, key) = match agent {
            Agent::OpenCode => ("opencode", fixture.configure_opencode(permission)),
            Agent::Gemini => ("gemini", fixture.configure_gemini()),
            Agent::Codex => ("codex", fixture.configure_codex()),
            Agent::Claude => ("claude", fixture.configure_claude()),
            Agent::Copilot => ("copilot", fixture.configure_copilot()),
            Agent::Qwen => ("qwen", fixture.configure_qwen()),
        };
        let project = &fixture.project;
        project.write_file(QUEUE, include_str!("../../examples/demo/start/tasks.json"));
        project.write_file("test.sh", include_str!("check.sh"));
        project
            .run_cli(&format!("init --yes --agent {name} --test-cmd 'sh test.sh'"))
            .assert_success();
        // No scripted task adds a test, so each would need a review.
        fixture.prepend_config("review = 'off'");
        project.write_file(".env", format!("{key}={API_KEY}\n"));
        fixture
    }

    fn configure_opencode(&mut self, permission: serde_json::Value) -> &'static str {
        for part in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"]
        {
            self.project.set_variable(&format!("OPENCODE_DISABLE_{part}"), 1);
        }
        // `price` is in US dollars per million tokens.
        let limit = json!({"context": 200_000, "output": 8000});
        let model = |price: u32| json!({"limit": limit, "cost": {"input": price, "output": price}});
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{}/v1", self.model.url), "apiKey": "{env:OPENCODE_API_KEY}"},
            "models": {"small": model(1), "big": model(10)},
        });
        let config = json!({"autoupdate": false, "share": "disabled", "enabled_providers": ["mock"],
            "model": "mock/small", "provider": {"mock": provider}, "permission": permission});
        self.project.set_variable("OPENCODE_PURE", 1);
        self.project.set_variable("OPENCODE_CONFIG_CONTENT", config);
        "OPENCODE_API_KEY"
    }

    fn configure_gemini(&mut self) -> &'static str {
        self.project.set_variable("GOOGLE_GEMINI_BASE_URL", &self.model.url);
        let settings = json!({
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 2},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
        });
        self.project.write_json("../outside/.gemini/settings.json", &settings);
        "GEMINI_API_KEY"
    }

    pub fn configure_codex(&mut self) -> &'static str {
        let config = format!(
            "model = 'small'
            model_provider = 'mock'
            check_for_update_on_startup = false
            web_search = 'disabled'
            analytics.enabled = false
            feedback.enabled = false
            features.plugins = false
            [model_providers.mock]
            name = 'mock'
            base_url = '{}/v1'
            env_key = 'OPENAI_API_KEY'
            wire_api = 'responses'
            request_max_retries = 0
            stream_max_retries = 0",
            self.model.url
        );
        self.project.write_file("../outside/.codex/config.toml", config);
        "OPENAI_API_KEY"
    }

    fn configure_claude(&mut self) -> &'static str {
        self.project.set_variable("ANTHROPIC_BASE_URL", &self.model.url);
        self.project.set_variable("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
        self.project.set_variable("CLAUDE_CODE_MAX_RETRIES", 0);
        "ANTHROPIC_API_KEY"
    }

    /// Replaces Claude's API key by a made-up login, for which it reports plan limits.
    pub fn use_claude_plan(&mut self) {
        self.project.write_file(".env", "");
        self.project.set_variable("CLAUDE_CODE_OAUTH_TOKEN", API_KEY);
    }

    fn configure_copilot(&mut self) -> &'static str {
        self.project.set_variable("COPILOT_OFFLINE", true);
        self.project.set_variable("COPILOT_PROVIDER_BASE_URL", format!("{}/v1", self.model.url));
        self.project.set_variable("COPILOT_PROVIDER_API_KEY", API_KEY);
        self.project.set_variable("COPILOT_MODEL", "small");
        "COPILOT_GITHUB_TOKEN"
    }

    fn configure_qwen(&mut self) -> &'static str {
        self.project.set_variable("OPENAI_BASE_URL", format!("{}/v1", self.model.url));
        self.project.set_variable("OPENAI_MODEL", "small");
        let settings = json!({
            "general": {"enableAutoUpdate": false},
            "privacy": {"usageStatisticsEnabled": false},
            // Each of these calls the model after a turn, which would consume a step.
            "memory": {"enableManagedAutoMemory": false},
            "ui": {"enableFollowupSuggestions": false},
        });
        self.project.write_json("../outside/.qwen/settings.json", &settings);
        "OPENAI_API_KEY"
    }

    pub fn prepend_config(&self, settings: &str) {
        let config = self.project.read_file("cyclopsctl.toml");
        self.project.write_file("cyclopsctl.toml", format!("{settings}\n{config}"));
    }

    pub fn append_config(&self, tables: &str) {
        let config = self.project.read_file("cyclopsctl.toml");
        self.project.write_file("cyclopsctl.toml", format!("{config}\n{tables}\n"));
    }

    pub fn write_file(&self, file: &str, content: &str) -> Step {
        let path = self.project.root.join(file);
        match self.agent {
            Agent::OpenCode => Step::Tool("write", json!({"filePath": path, "content": content})),
            Agent::Claude => Step::Tool("Write", json!({"file_path": path, "content": content})),
            Agent::Copilot => Step::Tool("create", json!({"path": path, "file_text": content})),
            Agent::Gemini | Agent::Qwen => {
                Step::Tool("write_file", json!({"file_path": path, "content": content}))
            }
            Agent::Codex => {
                let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
                let patch = format!("*** Begin Patch\n*** Add File: {file}\n{lines}*** End Patch");
                self.run_command(&format!("apply_patch <<'END'\n{patch}\nEND"))
            }
        }
    }

    pub fn run_command(&self, command: &str) -> Step {
        let arguments = json!({"command": command, "description": "A command"});
        match self.agent {
            Agent::OpenCode | Agent::Copilot => Step::Tool("bash", arguments),
            Agent::Claude => Step::Tool("Bash", arguments),
            Agent::Gemini | Agent::Qwen => Step::Tool("run_shell_command", arguments),
            Agent::Codex => {
                Step::Tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
            }
        }
    }

    /// Returns the steps of a successful update turn.
    pub fn advance_handover(&self, task: u32) -> [Step; 2] {
        [
            self.run_command(&format!("cyclopsctl handover advance {task} --notes 'Note {task}.'")),
            end_turn(),
        ]
    }
}

pub fn end_turn() -> Step {
    Step::Text("Done.".into())
}
