//! Validates the git repository for `--commit`.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::setup_files::SetupFiles;
use super::start_plan::Recovery;
use crate::command_hints::CommandHints;
use crate::config::Project;
use crate::error::{HintExt, make_user_error};
use crate::git::{self, Git};
use crate::journal::history::History;
use crate::workspace::{OpenCycle, TagContext, Workspace};
use crate::{secrets, text};

/// Under `--commit`, fails unless git can commit, and only the open cycle's changes are
/// uncommitted.
pub fn ensure_ready_to_commit(
    project: &Project,
    open: Option<(Recovery, &OpenCycle)>,
) -> Result<()> {
    if !project.settings.commit {
        return Ok(());
    }
    let git = Git::open(&project.root).with_hint(
        "install git and run `git init` in the project, or omit --commit, --worktree and --jobs",
    )?;
    git.ensure_can_commit()?;
    let uses_worktrees = project.settings.get_job_count().is_some();
    if uses_worktrees && git.read_refs()?.head.is_none() {
        return Err(make_user_error(
            "a worktree needs a commit to start from",
            "make the repository's first commit",
        ));
    }
    if project.settings.keep_going && git.read_refs()?.head.is_none() {
        return Err(make_user_error(
            "--keep-going needs a commit to return to",
            "make the repository's first commit",
        ));
    }
    ensure_message_accepted(project, &git)?;
    if uses_worktrees && open.is_none() {
        return Ok(());
    }
    ensure_no_user_changes(project, &git, open)
}

fn ensure_message_accepted(project: &Project, git: &Git) -> Result<()> {
    let (settings, tag_context) = (&project.settings, TagContext::load(project)?);
    let Some(task) = tag_context.get_tag()?.select_next_task().task() else { return Ok(()) };
    let subject =
        git::render_commit_message(&settings.commit_message, &task.id.to_string(), &task.title)?;
    let check = settings.get_check_command();
    git.ensure_message_accepted(&git::append_check_summary(&subject, check.as_deref()))
}

fn ensure_no_user_changes(
    project: &Project,
    git: &Git,
    open: Option<(Recovery, &OpenCycle)>,
) -> Result<()> {
    let managed_paths = project.list_managed_paths();
    let setup_files = SetupFiles::load(&project.root);
    let mut changes = git.list_uncommitted_paths()?;
    changes.retain(|change| {
        let path = project.root.join(git.format_path(&change.path));
        !secrets::is_env_file(&path)
            && !setup_files.is_unchanged(&path)
            && !managed_paths.iter().any(|managed| path.starts_with(managed))
    });
    if let Some((Recovery::Resume | Recovery::Restart, open)) = open
        && let Some(known_paths) = open.baseline.load_untracked_paths()
    {
        let new_files = (changes.iter()).filter(|change| {
            change.is_untracked && !known_paths.contains(&change.path.to_string())
        });
        let new_paths: Vec<_> = new_files.map(|change| git.format_path(&change.path)).collect();
        if !new_paths.is_empty() {
            let paths = text::format_list(new_paths);
            return Err(make_user_error(
                format!("--commit would include files created after the run stopped: {paths}"),
                "stage them with `git add` if they belong to the task; otherwise ignore or remove them",
            ));
        }
    }
    let mut cycle_paths = HashSet::new();
    if let Some((_, open)) = open
        && let mut workspace = Workspace::new(project, TagContext::load(project)?)
        && let Ok(snapshots) = workspace.load_snapshots(&open.baseline)
    {
        let change_set = workspace.build_change_set(&snapshots.tree);
        // Include ancestors, because git reports a submodule's path for any file in it.
        let paths = change_set.changed_paths.iter().flat_map(|path| path.ancestors());
        cycle_paths.extend(paths.map(Path::to_owned));
        let initial_paths = snapshots.git.iter().flat_map(|git| &git.uncommitted_paths);
        cycle_paths
            .extend(initial_paths.map(|path| project.root.join(git.format_path(path.as_bytes()))));
        let ignored_paths: HashSet<_> =
            change_set.ignored_paths.iter().map(|path| &**path).collect();
        changes.retain(|change| {
            let path = project.root.join(git.format_path(&change.path));
            !path.ancestors().any(|ancestor| ignored_paths.contains(ancestor))
        });
    }
    let mut user_paths: Vec<_> =
        changes.iter().map(|change| git.format_path(&change.path)).collect();
    user_paths.retain(|path| !cycle_paths.contains(&project.root.join(path)));
    if user_paths.is_empty() {
        return Ok(());
    }
    let paths = text::format_list(user_paths);
    let undo_hint = suggest_undo(&project.root).unwrap_or_default();
    Err(make_user_error(
        format!("--commit would include your uncommitted changes: {paths}"),
        format!("commit or stash them first{undo_hint}"),
    ))
}

/// Returns `None` unless the latest run ended with a task's unfinished changes in the tree.
fn suggest_undo(root: &Path) -> Option<String> {
    let history = History::load(root).ok()?;
    let run = history.load_record(history.find_latest_run()?).ok()?;
    let cycle = &run.cycles.last().filter(|cycle| cycle.report.has_unfinished_changes())?.report;
    let command = CommandHints::for_tag(Some(&run.tag)).format_task_command("undo", &cycle.task);
    Some(format!("; `{command}` reverts the unfinished changes of task {}", cycle.task))
}
