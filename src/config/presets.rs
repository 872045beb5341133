//! Built-in configuration of the supported ACP agents.

pub struct AgentPreset {
    pub name: &'static str,
    pub command: &'static [&'static str],
    pub keys: &'static [&'static str],
    /// False if the agent prefers the user's login to a key in its environment.
    pub keys_override_login: bool,
    pub variables: &'static [(&'static str, VariableValue)],
    /// Overrides `variables` for a read-only session.
    pub read_only_variables: &'static [(&'static str, VariableValue)],
    pub mode: Option<&'static str>,
    pub read_only_mode: Option<&'static str>,
    /// The JSON `_meta` of the request that opens a read-only session.
    pub read_only_meta: Option<&'static str>,
    /// The mode for `sandbox = true`, or `None` if the agent has no sandbox.
    pub sandbox_mode: Option<&'static str>,
    /// A JSON pointer into a `session_info_update`, and the value that marks a failed turn.
    pub failure_marker: Option<(&'static str, &'static str)>,
    /// The prefix of the last text chunk with which the agent reports an error before `end_turn`.
    pub error_text_prefix: Option<&'static str>,
    /// True if the agent sends nothing while it waits for a usage limit to reset.
    pub is_idle_at_usage_limit: bool,
    pub token_report: TokenReport,
    pub may_report_cost: bool,
    pub install_command: Option<&'static str>,
    pub login_hint: Option<&'static str>,
}

/// How the agent reports token usage, apart from the protocol's `token_usage` update.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenReport {
    /// `usage` in the prompt response covers the turn.
    PerTurn,
    /// `usage` in the prompt response covers the session.
    Cumulative,
    /// `_meta.usage` in a message chunk covers one model call.
    PerModelCall,
    /// The usage is missing or incomplete.
    Unavailable,
}

/// The value of an environment variable.
#[derive(Clone, Copy)]
pub enum VariableValue {
    Literal(&'static str),
    /// A JSON object. Members of the variable's existing value take precedence.
    JsonDefaults(&'static str),
    RandomPassword,
}

const UNKNOWN: AgentPreset = AgentPreset {
    name: "",
    command: &[],
    keys: &[],
    keys_override_login: true,
    variables: &[],
    read_only_variables: &[],
    mode: None,
    read_only_mode: None,
    read_only_meta: None,
    sandbox_mode: None,
    failure_marker: None,
    error_text_prefix: None,
    is_idle_at_usage_limit: false,
    token_report: TokenReport::PerTurn,
    may_report_cost: true,
    install_command: None,
    login_hint: None,
};

const OPENCODE: AgentPreset = AgentPreset {
    name: "opencode",
    command: &["opencode", "acp"],
    keys: &[
        "OPENCODE_API_KEY",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
    ],
    variables: &[
        // These rules default to `ask`. A subagent's permission request is not forwarded to the
        // client, so the turn would hang.
        (
            "OPENCODE_PERMISSION",
            VariableValue::JsonDefaults(
                r#"{"external_directory": "deny", "doom_loop": "deny",
                    "read": {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}}"#,
            ),
        ),
        // Without a password, OpenCode serves unauthenticated HTTP on a local port.
        ("OPENCODE_SERVER_PASSWORD", VariableValue::RandomPassword),
    ],
    read_only_variables: &[(
        "OPENCODE_PERMISSION",
        VariableValue::Literal(
            r#"{"*": "deny", "edit": "deny", "bash": "deny", "task": "deny",
                "external_directory": "deny", "doom_loop": "deny",
                "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny"},
                "grep": "allow", "glob": "allow", "list": "allow"}"#,
        ),
    )],
    // OpenCode reports token usage only for the last model call of a turn.
    token_report: TokenReport::Unavailable,
    is_idle_at_usage_limit: true,
    install_command: Some("npm install -g opencode-ai"),
    login_hint: Some("run `opencode auth login`"),
    ..UNKNOWN
};

const GEMINI: AgentPreset = AgentPreset {
    name: "gemini",
    command: &["gemini", "--acp"],
    keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    // This mode requests permission for each write, regardless of the user's default mode.
    read_only_mode: Some("default"),
    may_report_cost: false,
    install_command: Some("npm install -g @google/gemini-cli"),
    login_hint: Some("set GEMINI_API_KEY; signing in with `gemini` needs an enterprise license"),
    ..UNKNOWN
};

const CODEX: AgentPreset = AgentPreset {
    name: "codex",
    command: &["codex-acp"],
    keys: &["CODEX_API_KEY", "OPENAI_API_KEY"],
    keys_override_login: false,
    variables: &[
        ("NO_BROWSER", VariableValue::Literal("1")),
        // A login shell's profile may reset `PATH` (Debian's does), removing `cyclopsctl` from it.
        ("CODEX_CONFIG", VariableValue::JsonDefaults(r#"{"allow_login_shell": false}"#)),
    ],
    // In the Codex sandbox, commands such as `git commit` fail without a permission request.
    mode: Some("agent-full-access"),
    read_only_mode: Some("read-only"),
    sandbox_mode: Some("workspace-write"),
    failure_marker: Some(("/_meta/codex/threadStatus/type", "systemError")),
    may_report_cost: false,
    install_command: Some("npm install -g @agentclientprotocol/codex-acp"),
    login_hint: Some(
        "run `npx @openai/codex login`; an API key in the environment is not sufficient",
    ),
    ..UNKNOWN
};

const CLAUDE: AgentPreset = AgentPreset {
    name: "claude",
    command: &["claude-agent-acp"],
    keys: &["ANTHROPIC_API_KEY"],
    // The initial mode is `auto`, and `bypassPermissions` is not offered to root.
    mode: Some("acceptEdits"),
    read_only_mode: Some("default"),
    // The user's settings can permit writes without a request, so remove the tools that write.
    read_only_meta: Some(
        r#"{"claudeCode": {"options": {"tools": ["Read", "Grep", "Glob"], "settingSources": []}}}"#,
    ),
    install_command: Some("npm install -g @agentclientprotocol/claude-agent-acp"),
    // Anthropic does not permit other products to offer a claude.ai login.
    login_hint: Some("set ANTHROPIC_API_KEY to a key from the Claude Console"),
    ..UNKNOWN
};

const COPILOT: AgentPreset = AgentPreset {
    name: "copilot",
    command: &["copilot", "--acp", "--no-auto-update", "--no-ask-user"],
    // Copilot also accepts `GH_TOKEN` and `GITHUB_TOKEN`, which in `.env` are the application's.
    keys: &["COPILOT_GITHUB_TOKEN"],
    error_text_prefix: Some("Error: "),
    token_report: TokenReport::Cumulative,
    may_report_cost: false,
    install_command: Some("npm install -g @github/copilot"),
    login_hint: Some("run `copilot login`, or set COPILOT_GITHUB_TOKEN"),
    ..UNKNOWN
};

const QWEN: AgentPreset = AgentPreset {
    name: "qwen",
    command: &["qwen", "--acp"],
    keys: &["OPENAI_API_KEY"],
    // In the initial mode, `auto`, a model decides which tool calls are permitted.
    mode: Some("auto-edit"),
    read_only_mode: Some("default"),
    token_report: TokenReport::PerModelCall,
    may_report_cost: false,
    install_command: Some("npm install -g @qwen-code/qwen-code"),
    login_hint: Some(
        "run `qwen` once and select a provider, or export OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL",
    ),
    ..UNKNOWN
};

const CURSOR_CLI: AgentPreset = AgentPreset {
    name: "cursor-cli",
    command: &["cursor-agent", "acp"],
    read_only_mode: Some("ask"),
    error_text_prefix: Some("Error: "),
    token_report: TokenReport::Unavailable,
    may_report_cost: false,
    install_command: Some("curl https://cursor.com/install -fsS | bash"),
    login_hint: Some("run `cursor-agent login`"),
    ..UNKNOWN
};

const PRESETS: [&AgentPreset; 7] =
    [&CLAUDE, &CODEX, &COPILOT, &CURSOR_CLI, &GEMINI, &OPENCODE, &QWEN];

impl AgentPreset {
    /// Returns `UNKNOWN`, which has no command, if `name` has no preset.
    pub(super) fn from_name(name: &str) -> &'static Self {
        PRESETS.into_iter().find(|preset| preset.name == name).unwrap_or(&UNKNOWN)
    }

    pub(super) fn list_names<'a>() -> [&'a str; PRESETS.len()] {
        PRESETS.map(|preset| preset.name)
    }

    /// Returns the presets whose program is in `PATH`. It starts no program.
    pub fn list_installed() -> Vec<&'static Self> {
        PRESETS.into_iter().filter(|preset| which::which(preset.command[0]).is_ok()).collect()
    }
}
