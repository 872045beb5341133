//! The config schema and its default values.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::agents::{AcpAgent, AgentTable};
use super::checks::{Check, CheckPolicy, PathPatterns};
use super::cycle_limit::CycleLimit;
use super::review::ReviewMode;
use super::workers::{JobCount, LOCAL_WORKER, RemoteWorker, WorkerNames, WorkerTable};
use crate::config_value::{self, ConfigValue};
use crate::routing::{BackendName, ModelName, RoutingInputs, RoutingSettings};
use crate::tasks::{TaskId, TaskOrder};

pub const DEFAULT_REPORT: &str = ".cyclopsctl/reports/complexity-report.json";

#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub cycles: Option<CycleLimit>,
    pub project_root: Option<PathBuf>,
    pub current_handover: PathBuf,
    pub update_handover: PathBuf,
    pub first_prompt: PathBuf,
    pub complexity_report: PathBuf,
    pub ai_context: PathBuf,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub require_ai_context: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub ai_context_max_chars: NonZeroU32,

    pub tag: Option<String>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub task_source: TaskSource,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub task_order: TaskOrder,
    pub task_id: Option<TaskId>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub strict_handover: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub fresh: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub resume: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub dry_run: bool,

    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub agent: BackendName,
    pub fallback_agent: Option<BackendName>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub sandbox: bool,
    pub agents: IndexMap<String, AgentTable>,
    pub default_model: ModelName,
    pub routing: RoutingSettings,

    /// Models for PRD parsing and for complexity scoring. `auto` selects the default.
    pub parse_model: Option<String>,
    pub analyze_model: Option<String>,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub max_tasks: Option<NonZeroU32>,

    /// An empty command disables the check.
    pub check: Option<String>,
    pub checks: Vec<Check>,
    pub check_ignore: PathPatterns,
    pub test_paths: PathPatterns,
    pub protected_paths: PathPatterns,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub allow_red: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub corrections: u32,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub escalate: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub review: ReviewMode,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub review_agent: Option<BackendName>,
    pub review_model: Option<ModelName>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub commit: bool,
    /// A template with the variables `id` and `title`.
    pub commit_message: String,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub keep_going: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub max_consecutive_failures: NonZeroU32,

    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub worktree: bool,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub jobs: Option<JobCount>,
    pub worktree_setup: Option<String>,
    pub workers: IndexMap<String, WorkerTable>,
    /// `--workers`.
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub use_workers: Option<WorkerNames>,

    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub idle_timeout: Duration,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub phase_timeout: Duration,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub retry_on: RetryOn,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub retry_max_attempts: NonZeroU32,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub retry_backoff_seconds: Backoff,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub wait_for_limits: Duration,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub max_time: Option<Duration>,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub max_tokens: Option<TokenCount>,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    pub max_cost: Option<Money>,

    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub plain: bool,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub git_summary: bool,
    pub cycle_log: Option<PathBuf>,
    pub export_transcript_dir: Option<PathBuf>,
    pub on_finish: Option<String>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub fix: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cycles: None,
            project_root: None,
            current_handover: "current-handover-prompt.md".into(),
            update_handover: "update-handover-prompt.md".into(),
            first_prompt: "prompts/setup-ai-workflow.md".into(),
            complexity_report: DEFAULT_REPORT.into(),
            ai_context: "ai-context.md".into(),
            require_ai_context: false,
            ai_context_max_chars: const { NonZeroU32::new(100_000).unwrap() },
            tag: None,
            task_source: TaskSource::Handover,
            task_order: TaskOrder::Id,
            task_id: None,
            strict_handover: false,
            fresh: false,
            resume: false,
            dry_run: false,
            agent: BackendName::Cursor,
            fallback_agent: None,
            sandbox: false,
            agents: IndexMap::new(),
            default_model: ModelName::COMPOSER,
            routing: RoutingSettings::default(),
            parse_model: None,
            analyze_model: None,
            max_tasks: None,
            check: None,
            checks: Vec::new(),
            check_ignore: PathPatterns::default(),
            test_paths: PathPatterns::default(),
            protected_paths: PathPatterns::default(),
            allow_red: false,
            corrections: 0,
            escalate: false,
            review: ReviewMode::Auto,
            review_agent: None,
            review_model: None,
            commit: false,
            commit_message: crate::git::DEFAULT_COMMIT_MESSAGE.into(),
            keep_going: false,
            max_consecutive_failures: const { NonZeroU32::new(3).unwrap() },
            worktree: false,
            jobs: None,
            worktree_setup: None,
            workers: IndexMap::new(),
            use_workers: None,
            idle_timeout: Duration::from_mins(20),
            phase_timeout: Duration::from_hours(2),
            retry_on: RetryOn::Transient,
            retry_max_attempts: const { NonZeroU32::new(8).unwrap() },
            retry_backoff_seconds: Backoff([5, 15, 60, 180, 600].map(Duration::from_secs).into()),
            wait_for_limits: Duration::ZERO,
            max_time: None,
            max_tokens: None,
            max_cost: None,
            plain: false,
            git_summary: false,
            cycle_log: None,
            export_transcript_dir: None,
            on_finish: None,
            fix: false,
        }
    }
}

impl Settings {
    /// Returns `None` if the agent works in the checkout.
    pub fn get_job_count(&self) -> Option<u32> {
        let tables = self.iter_remote_worker_names().filter_map(|name| self.workers.get(name));
        let slot_count: u32 = tables.map(|table| table.slots.0).sum();
        (self.worktree || self.jobs.is_some() || self.use_workers.is_some())
            .then(|| self.get_local_job_count() + slot_count)
    }

    /// Returns the number of agents that may run on this machine at once.
    pub fn get_local_job_count(&self) -> u32 {
        match &self.use_workers {
            Some(WorkerNames(names)) if !names.contains(LOCAL_WORKER) => 0,
            _ => self.jobs.map_or(1, |count| count.0),
        }
    }

    pub fn list_remote_workers(&self) -> anyhow::Result<Vec<RemoteWorker>> {
        let resolve = |name: &String| RemoteWorker::resolve_name(name, &self.workers);
        self.iter_remote_worker_names().map(resolve).collect()
    }

    fn iter_remote_worker_names(&self) -> impl Iterator<Item = &String> {
        let names = self.use_workers.iter().flat_map(|names| &names.0);
        names.filter(|name| *name != LOCAL_WORKER)
    }

    /// Returns `None` if `name` is Cursor.
    pub fn resolve_acp_agent(&self, name: &BackendName) -> anyhow::Result<Option<AcpAgent>> {
        let BackendName::Acp(name) = name else { return Ok(None) };
        AcpAgent::resolve_name(name, &self.agents).map(Some)
    }

    pub fn get_routing_inputs(&self) -> RoutingInputs<'_> {
        let (agent, default_model) = (&self.agent, &self.default_model);
        RoutingInputs { agent, fallback_agent: self.fallback_agent.as_ref(), default_model }
    }

    /// Returns every agent that a run's cycles may use. `agent` is the first.
    pub fn list_routed_agents(&self) -> Vec<&BackendName> {
        self.routing.list_agents(&self.get_routing_inputs())
    }

    /// Returns `check`, followed by the `[[checks]]` tables.
    pub fn list_checks(&self) -> Vec<Check> {
        let command = self.check.as_deref().filter(|command| !command.trim().is_empty());
        command.map(Check::from_command).into_iter().chain(self.checks.clone()).collect()
    }

    pub fn get_check_policy(&self) -> CheckPolicy {
        CheckPolicy {
            checks: self.list_checks(),
            check_ignore: self.check_ignore.clone(),
            test_paths: self.test_paths.clone(),
            protected_paths: self.protected_paths.clone(),
        }
    }

    /// Returns whether a config file or a flag sets the checks, even to none.
    pub fn has_check_setting(&self) -> bool {
        self.check.is_some() || !self.checks.is_empty()
    }

    /// Returns the commands of all checks as one line, for display.
    pub fn get_check_command(&self) -> Option<String> {
        self.get_check_policy().format_commands()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskSource {
    Handover,
    Sequential,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RetryOn {
    Transient,
    Off,
}

impl ConfigValue for TaskSource {
    fn parse_value(input: &str) -> Result<Self, String> {
        config_value::parse_variant(input)
    }
}

impl ConfigValue for RetryOn {
    fn parse_value(input: &str) -> Result<Self, String> {
        match input.to_lowercase().as_str() {
            "" | "none" | "false" => Ok(Self::Off),
            _ => config_value::parse_variant(input),
        }
    }
}

/// Delays between retries. The list is never empty, and its last delay repeats.
#[derive(Debug, Clone)]
pub struct Backoff(Vec<Duration>);

impl Backoff {
    pub fn get_delay(&self, retry_index: u32) -> Duration {
        self.0[(retry_index as usize).min(self.0.len() - 1)]
    }
}

impl ConfigValue for Backoff {
    fn parse_value(input: &str) -> Result<Self, String> {
        let parse_delay = |seconds: &str| {
            Duration::parse_value(&format!("{}s", seconds.trim().trim_end_matches('s')))
        };
        let delays = input.split(',').map(parse_delay).collect::<Result<_, _>>();
        delays.map(Self).map_err(|_| format!("{input:?} is not a list of seconds such as 5,15,60"))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct TokenCount(pub u64);

impl ConfigValue for TokenCount {
    fn parse_value(input: &str) -> Result<Self, String> {
        let normalized = input.to_lowercase().replace('_', "");
        let (number, unit) = match normalized.split_at_checked(normalized.len().saturating_sub(1)) {
            Some((number, "k")) => (number, 1e3),
            Some((number, "m")) => (number, 1e6),
            _ => (&*normalized, 1.0),
        };
        let count = parse_positive_number(number).map(|number| Self((number * unit) as u64));
        count.ok_or_else(|| {
            format!("{input:?} is not a number of tokens such as 500000, 500k or 2M")
        })
    }
}

/// An amount in US cents, the unit of Cursor's API.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Money(pub f64);

impl ConfigValue for Money {
    fn parse_value(input: &str) -> Result<Self, String> {
        let dollars = parse_positive_number(input.trim_start_matches('$'))
            .map(|dollars| Self(dollars * 100.0));
        dollars
            .ok_or_else(|| format!("{input:?} is not an amount of US dollars such as 5 or 12.50"))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "${:.2}", self.0 / 100.0)
    }
}

fn parse_positive_number(number: &str) -> Option<f64> {
    number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn configuration_docs_list_every_key() {
        let docs = include_str!("../../docs/configuration.md");
        let keys = [
            config_value::list_field_names::<Settings>(),
            config_value::list_field_names::<AgentTable>(),
            config_value::list_field_names::<Check>(),
            config_value::list_field_names::<WorkerTable>(),
        ]
        .concat();
        for key in keys.into_iter().chain(RoutingSettings::list_keys()) {
            let patterns = [format!("`{key}`"), format!("`[{key}"), format!(".{key}`")];
            assert!(patterns.iter().any(|pattern| docs.contains(pattern)), "{key}");
        }
    }
}
