//! Lets the baseline and the workflow's files in each worktree survive `git clean -fdx`.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::config::Project;
use crate::events::Event;
use crate::journal::{Record, Reporter, RunState};
use crate::workspace::RecordMirror;
use crate::worktree_pool::WorktreePool;

pub struct WorktreeMirrors {
    checkout: Project,
    /// By worktree index.
    mirrors: BTreeMap<u32, Option<RecordMirror>>,
}

impl WorktreeMirrors {
    pub fn new(checkout: &Project) -> Self {
        Self { checkout: checkout.clone(), mirrors: BTreeMap::new() }
    }
}

impl Reporter for WorktreeMirrors {
    fn report(&mut self, record: &Record, state: &RunState) -> Result<()> {
        if let Event::RunStopped(_) = record.event {
            let mut mirrors = self.mirrors.values_mut().flatten();
            return mirrors.try_for_each(|mirror| mirror.report(record, state));
        }
        let cycle = record.metadata.cycle_id.as_ref().and_then(|id| state.get_cycle(Some(id)));
        let cycle = cycle.filter(|cycle| cycle.info.remote_worker.is_none());
        let Some(index) = cycle.and_then(|cycle| cycle.info.worker) else { return Ok(()) };
        let open_mirror = || {
            let root = WorktreePool::find(&self.checkout.root)?.get_root(index);
            RecordMirror::for_run(&self.checkout.with_root(root))
        };
        let mirror = self.mirrors.entry(index).or_insert_with(open_mirror);
        mirror.as_mut().map_or(Ok(()), |mirror| mirror.report(record, state))
    }
}
