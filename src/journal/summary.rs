//! The run summary, which is also the output of `--format json` and the input of `on_finish`.

use serde::Serialize;

use crate::config::Money;
use crate::events::{CycleReport, RunId, Stop, Usage};

#[derive(Default, Serialize)]
pub struct Summary {
    pub run: Option<RunId>,
    pub tag: Option<String>,
    pub exit_code: u8,
    pub stop: Option<Stop>,
    pub seconds: f64,
    pub usage: Usage,
    /// `None` if the backend reported no cost.
    pub cost_cents: Option<Money>,
    pub cycles: Vec<CycleReport>,
    /// The latest agent's last tool calls, if its cycle failed.
    pub last_actions: Vec<String>,
}

impl Summary {
    pub fn from_stop(stop: Stop) -> Self {
        Self { exit_code: stop.reason.exit_code(), stop: Some(stop), ..Self::default() }
    }
}
