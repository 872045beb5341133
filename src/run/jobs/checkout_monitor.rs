//! Detects changes to the user's checkout while agents work in worktrees.
//!
//! A file does not show who changed it. A change is attributed to an agent only if one of its tool
//! calls named that file's absolute path.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;

use crate::config::Project;
use crate::events::{Activity, CycleId, Event, EventSink};
use crate::git::Git;
use crate::journal::{Record, Reporter, RunState};
use crate::text;

const MAX_TOOL_CALLS_PER_CYCLE: usize = 1000;

/// The subjects of each open cycle's tool calls that contain the checkout's path.
#[derive(Clone)]
pub struct ToolCallLog {
    checkout: String,
    subjects: Arc<Mutex<BTreeMap<CycleId, Vec<String>>>>,
}

impl ToolCallLog {
    pub fn new(checkout: &Path) -> Self {
        Self { checkout: checkout.to_string_lossy().into_owned(), subjects: Arc::default() }
    }
}

impl Reporter for ToolCallLog {
    fn report(&mut self, Record { event, metadata }: &Record, _: &RunState) -> Result<()> {
        let Some(id) = &metadata.cycle_id else { return Ok(()) };
        let lock = || self.subjects.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Activity(Activity::ToolStarted { subject, .. })
                if subject.contains(&self.checkout) =>
            {
                let mut subjects = lock();
                let subjects = subjects.entry(id.clone()).or_default();
                subjects
                    .extend((subjects.len() < MAX_TOOL_CALLS_PER_CYCLE).then(|| subject.clone()));
            }
            Event::CycleEnded(_) => drop(lock().remove(id)),
            _ => {}
        }
        Ok(())
    }
}

pub struct CheckoutMonitor {
    tool_calls: ToolCallLog,
    /// The modification time of each uncommitted file at the last scan.
    uncommitted: BTreeMap<String, Option<SystemTime>>,
    /// The paths that have changed during the run and are not yet attributed to an agent.
    changed_paths: Vec<PathBuf>,
}

impl CheckoutMonitor {
    pub fn new(project: &Project, git: &Git, tool_calls: ToolCallLog) -> Result<Self> {
        Ok(Self {
            tool_calls,
            uncommitted: scan_uncommitted(project, git)?,
            changed_paths: Vec::new(),
        })
    }

    /// Returns the changed paths that the agent of cycle `id` named, and warns of new changes.
    pub fn find_agent_writes(
        &mut self,
        project: &Project,
        git: &Git,
        id: &CycleId,
        events: &dyn EventSink,
    ) -> Result<Vec<PathBuf>> {
        let previous = std::mem::replace(&mut self.uncommitted, scan_uncommitted(project, git)?);
        let changed =
            self.uncommitted.iter().filter(|(path, time)| previous.get(*path) != Some(time));
        let new_paths: Vec<_> = changed
            .map(|(path, _)| path)
            .filter(|path| !self.changed_paths.contains(&project.root.join(path)))
            .collect();
        if !new_paths.is_empty() {
            events.warn(format!(
                "files changed in your checkout, and are not part of any task: {}; unless you changed them, an agent wrote outside its worktree",
                text::format_list(&new_paths)
            ))?;
        }
        self.changed_paths.extend(new_paths.into_iter().map(|path| project.root.join(path)));
        let mut subjects = self.tool_calls.subjects.lock().unwrap_or_else(PoisonError::into_inner);
        let subjects = subjects.remove(id).unwrap_or_default();
        let is_named = |path: &mut PathBuf| {
            subjects.iter().any(|subject| subject.contains(&*path.to_string_lossy()))
        };
        Ok(self.changed_paths.extract_if(.., is_named).collect())
    }
}

fn scan_uncommitted(project: &Project, git: &Git) -> Result<BTreeMap<String, Option<SystemTime>>> {
    let read_time = |path: String| {
        let time =
            fs::symlink_metadata(project.root.join(&path)).and_then(|metadata| metadata.modified());
        (path, time.ok())
    };
    let managed_paths = project.list_managed_paths();
    let is_managed = |path: &String| {
        managed_paths.iter().any(|managed| project.root.join(path).starts_with(managed))
    };
    let paths =
        git.list_uncommitted_paths()?.into_iter().map(|change| git.format_path(&change.path));
    Ok(paths.filter(|path| !is_managed(path)).map(read_time).collect())
}
