//! The flags of `run` that are also config keys. The config parser validates their values.

use std::ops::Not;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

#[derive(Args, Serialize)]
pub struct RunFlags {
    /// The number of tasks to run, or `all`
    #[arg(long, value_name = "N")]
    cycles: Option<String>,
    /// Show the next tasks and their models; needs no key, and writes nothing
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    dry_run: bool,

    /// Start with this task, which must be ready
    #[arg(long, value_name = "ID", help_heading = "Choosing tasks")]
    task_id: Option<String>,
    /// handover: any ready task that the agent names. sequential: only `tasks next` [default: handover]
    #[arg(long, value_name = "SOURCE", help_heading = "Choosing tasks")]
    task_source: Option<String>,
    /// Stop, rather than write a new handover before the first cycle
    #[arg(long, help_heading = "Choosing tasks")]
    #[serde(skip_serializing_if = "Not::not")]
    strict_handover: bool,
    /// Send the first prompt before the first cycle
    #[arg(long, help_heading = "Choosing tasks")]
    #[serde(skip_serializing_if = "Not::not")]
    fresh: bool,

    /// A command that must exit 0 before a task counts as done; "" for none
    #[arg(long, value_name = "COMMAND", help_heading = "Checking")]
    check: Option<String>,
    /// Start although the check already fails
    #[arg(long, help_heading = "Checking")]
    #[serde(skip_serializing_if = "Not::not")]
    allow_red: bool,
    /// Corrections allowed per cycle after a failed check or verification [default: 0]
    #[arg(long, value_name = "N", help_heading = "Checking")]
    corrections: Option<String>,
    /// After the corrections, try once more on the next stronger model
    #[arg(long, help_heading = "Checking")]
    #[serde(skip_serializing_if = "Not::not")]
    escalate: bool,
    /// When a read-only agent reviews a task: auto (if the checks cannot decide), always or off [default: auto]
    #[arg(long, value_name = "WHEN", help_heading = "Checking")]
    review: Option<String>,
    /// The reviewer's model [default: the cycle's]
    #[arg(long, value_name = "MODEL", help_heading = "Checking")]
    review_model: Option<String>,
    /// The reviewer's agent [default: the cycle's]
    #[arg(long, value_name = "NAME", help_heading = "Checking")]
    review_agent: Option<String>,
    /// Make one git commit per verified cycle
    #[arg(long, help_heading = "Checking")]
    #[serde(skip_serializing_if = "Not::not")]
    commit: bool,
    /// Save a failed task's work to a branch, block the task, and continue; needs --commit
    #[arg(long, help_heading = "Checking")]
    #[serde(skip_serializing_if = "Not::not")]
    keep_going: bool,
    /// Stop after this many consecutive failed or blocked tasks [default: 3]
    #[arg(long, value_name = "N", help_heading = "Checking")]
    max_consecutive_failures: Option<String>,

    /// Run the agent in a git worktree, and merge each verified task; implies --commit
    #[arg(long, help_heading = "Worktrees")]
    #[serde(skip_serializing_if = "Not::not")]
    worktree: bool,
    /// Run this many agents at once, each in its own worktree
    #[arg(long, value_name = "N", help_heading = "Worktrees")]
    jobs: Option<String>,
    /// Run agents on these [workers.NAME] of the config; `local` is this machine's --jobs
    #[arg(long = "workers", value_name = "NAMES", help_heading = "Worktrees")]
    use_workers: Option<String>,
    /// Send the agent's API keys to the workers, which otherwise use their own
    #[arg(long, help_heading = "Worktrees")]
    #[serde(skip)]
    pub forward_keys: bool,

    /// Cancel a turn that is idle for this long outside a tool call [default: 20m]
    #[arg(long, value_name = "DURATION", help_heading = "Limits")]
    idle_timeout: Option<String>,
    /// The timeout for each turn and each check [default: 2h]
    #[arg(long, value_name = "DURATION", help_heading = "Limits")]
    phase_timeout: Option<String>,
    /// Start nothing new after this long
    #[arg(long, value_name = "DURATION", help_heading = "Limits")]
    max_time: Option<String>,
    /// Start nothing new after this many tokens, such as 500k or 20M
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    max_tokens: Option<String>,
    /// Start nothing new after this many US dollars, at list price
    #[arg(long, value_name = "DOLLARS", help_heading = "Limits")]
    max_cost: Option<String>,
    /// transient or off [default: transient]
    #[arg(long, value_name = "WHEN", help_heading = "Limits")]
    retry_on: Option<String>,
    /// Attempts at one step, the first included [default: 8]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    retry_max_attempts: Option<String>,
    /// The delays between attempts; the last repeats [default: 5,15,60,180,600]
    #[arg(long, value_name = "LIST", help_heading = "Limits")]
    retry_backoff_seconds: Option<String>,
    /// The total time to wait for usage limits to reset [default: 0s]
    #[arg(long, value_name = "DURATION", help_heading = "Limits")]
    wait_for_limits: Option<String>,

    /// The model for tasks that no rule can serve [default: composer-2.5, or an ACP agent's own]
    #[arg(long, value_name = "MODEL", help_heading = "Models")]
    default_model: Option<String>,
    /// standard or fast [default: standard]
    #[arg(long, value_name = "TIER", help_heading = "Models")]
    composer_tier: Option<String>,
    /// standard or fast, for rules that name Grok [default: standard]
    #[arg(long, value_name = "TIER", help_heading = "Models")]
    grok_tier: Option<String>,
    /// Never use Opus
    #[arg(long = "no-opus", action = clap::ArgAction::SetFalse, help_heading = "Models")]
    #[serde(skip_serializing_if = "Clone::clone")]
    opus_enabled: bool,
    /// Never use Fable, and without rules, not Opus either
    #[arg(long = "no-fable", action = clap::ArgAction::SetFalse, help_heading = "Models")]
    #[serde(skip_serializing_if = "Clone::clone")]
    fable_enabled: bool,

    /// The update prompt [default: update-handover-prompt.md]
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    update_handover: Option<PathBuf>,
    /// The prompt that sets a new project up [default: prompts/setup-ai-workflow.md]
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    first_prompt: Option<PathBuf>,
    /// The context file that every agent receives first [default: ai-context.md]
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    ai_context: Option<PathBuf>,
    /// Fail if that file is missing
    #[arg(long, help_heading = "Files")]
    #[serde(skip_serializing_if = "Not::not")]
    require_ai_context: bool,
    /// Omit that file's middle beyond this length [default: 100000]
    #[arg(long, value_name = "N", help_heading = "Files")]
    ai_context_max_chars: Option<String>,
    /// List the files that each cycle changed
    #[arg(long, help_heading = "Files")]
    #[serde(skip_serializing_if = "Not::not")]
    git_summary: bool,
    /// Also append events to this file, in the Python tool's format
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    cycle_log: Option<PathBuf>,
    /// Also write cycle-N.json to this directory, in the Python tool's format
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    export_transcript_dir: Option<PathBuf>,
}

impl RunFlags {
    pub fn to_settings(&self) -> Result<toml::Table> {
        Ok(toml::Table::try_from(self)?)
    }
}

/// Returns the `arguments` of `run`, except those that apply to one run only.
pub fn extract_repeatable_flags(arguments: impl Iterator<Item = String>) -> String {
    const SWITCHES: [&str; 5] = ["--resume", "--restart", "--accept", "--fresh", "--dry-run"];
    const VALUE_FLAGS: [&str; 3] = ["--cycles", "--task-id", "--note"];
    let mut arguments: Vec<_> = arguments.collect();
    if let Some(command) = arguments.iter().position(|argument| argument == "run") {
        arguments.remove(command);
    }
    let (mut arguments, mut repeatable) = (arguments.into_iter(), String::new());
    while let Some(argument) = arguments.next() {
        let flag = argument.split('=').next().unwrap_or_default();
        if VALUE_FLAGS.contains(&&*argument) {
            arguments.next();
        } else if !VALUE_FLAGS.contains(&flag) && !SWITCHES.contains(&flag) {
            repeatable = format!("{repeatable} {}", crate::text::quote_shell_arg(&argument));
        }
    }
    repeatable
}
