//! Finds the cycles of one task in all runs.

use anyhow::Result;

use super::runs::History;
use crate::events::{CycleReport, Event, Outcome};
use crate::journal::reader::{CYCLE_ENDED, JournalReader, get_event_name};
use crate::tasks::TaskId;

impl History {
    /// Returns the report of each end of a cycle, oldest first. A resumed cycle has several.
    pub fn list_task_reports(&self, tag: &str, task: &TaskId) -> Result<Vec<CycleReport>> {
        let mut reports = Vec::new();
        for run in &self.runs {
            let mut reader = JournalReader::new(&self.directory.join(run));
            let first_event = reader.read_record()?.map(|record| record.event);
            if !matches!(first_event, Some(Event::RunStarted(info)) if info.tag == tag) {
                continue;
            }
            while reader.lines.read_line()? {
                if get_event_name(&reader.lines.line) == Some(CYCLE_ENDED)
                    && let Some(report) = reader.lines.parse_line::<CycleReport>()
                    && report.task == *task
                    && report.outcome != Outcome::NotStarted
                {
                    reports.push(report);
                }
            }
        }
        Ok(reports)
    }
}
