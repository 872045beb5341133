//! `tasks import`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::mutate::QueueMutator;
use crate::cli::global_args::{Format, GlobalArgs};
use crate::run::AgentScope;
use crate::tasks::{self, Edit, ImportTarget, Plan, QueueChange, Store, TagImport};
use crate::{text, ui};

#[derive(Args)]
pub struct ImportArgs {
    /// A plan's file, or a Backlog.md directory
    file: PathBuf,
    /// The source tag, if a Task Master file has several
    #[arg(long, value_name = "NAME")]
    from_tag: Option<String>,
    /// Show what would be imported, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn cmd_import(mutator: &QueueMutator, args: &ImportArgs) -> Result<ExitCode> {
    let plan = tasks::read_plan(mutator.root, &args.file, args.from_tag.as_deref())?;
    let change =
        if args.dry_run { build_change(mutator, &plan)? } else { apply_plan(mutator, &plan)? };
    let QueueChange { tag, edit: Edit::Import(import) } = &change else {
        unreachable!("both functions return `Edit::Import`")
    };
    if mutator.global.format == Format::Plain {
        print_warnings(&plan, import);
        return mutator.global.print_result(&(), format_summary(&plan, import, tag, args.dry_run));
    }
    let updated: Vec<_> = import.updates.iter().map(|update| &update.id).collect();
    let json = json!({
        "tag": tag, "imported": Vec::from_iter(import.list_added_ids()), "skipped": import.matched_count,
        "updated": updated, "format": plan.format, "omitted": plan.omissions, "dryRun": args.dry_run,
        "warnings": Vec::from_iter(plan.warnings.iter().chain(&import.warnings)),
    });
    mutator.global.print_result(&json, "")
}

/// Imports `plan` into the active tag for `init`, and prints the summary to stderr.
pub fn import_found_plan(root: &std::path::Path, plan: &Plan, global: &GlobalArgs) -> Result<()> {
    let mutator = QueueMutator { root, scope: &AgentScope::default(), tag: None, global };
    if let QueueChange { tag, edit: Edit::Import(import) } = apply_plan(&mutator, plan)? {
        print_warnings(plan, &import);
        ui::print_stderr(&ui::Line::new(format_summary(plan, &import, &tag, false)));
    }
    Ok(())
}

fn apply_plan(mutator: &QueueMutator, plan: &Plan) -> Result<QueueChange> {
    mutator.apply_edit(|guard, queue, tag| {
        let allocator = guard.create_id_allocator(queue, tag)?;
        tasks::merge_plan(plan, ImportTarget { root: mutator.root, queue, tag, allocator })
            .map(Edit::Import)
    })
}

fn build_change(mutator: &QueueMutator, plan: &Plan) -> Result<QueueChange> {
    let store = Store::new(mutator.root);
    let queue = &tasks::Queue::load_or_empty(&store.get_queue_path())?;
    let tag = &mutator.resolve_tag(queue)?;
    let allocator = store.create_id_allocator([queue], tag)?;
    let import =
        tasks::merge_plan(plan, ImportTarget { root: mutator.root, queue, tag, allocator })?;
    let change = QueueChange { tag: tag.clone(), edit: Edit::Import(import) };
    change.validate(queue).map(|()| change)
}

fn print_warnings(plan: &Plan, import: &TagImport) {
    plan.warnings.iter().chain(&import.warnings).for_each(|warning| ui::print_warning(warning));
}

fn format_summary(plan: &Plan, import: &TagImport, tag: &str, is_dry_run: bool) -> String {
    let [import_verb, update_verb] =
        if is_dry_run { ["Would import", "Would update"] } else { ["Imported", "Updated"] };
    let imported = match &import.additions[..] {
        [] => format!("{import_verb} nothing"),
        [(only, _)] => format!("{import_verb} task {only} into tag {tag}"),
        [(first, _), .., (last, _)] => {
            format!(
                "{import_verb} {} tasks into tag {tag}, {first} to {last}",
                import.additions.len()
            )
        }
    };
    let mut lines = vec![match import.matched_count {
        0 => format!("{imported}."),
        count => format!("{imported}; tag {tag} already had {count} of the file's tasks."),
    }];
    if is_dry_run {
        lines.extend(
            import
                .additions
                .iter()
                .map(|(id, record)| format!("  {id} {}", record.format_summary())),
        );
    }
    if !import.updates.is_empty() {
        let updates = import.updates.iter().map(|update| match &update.new_status {
            Some(status) => format!("{} (now {status})", update.id),
            None => update.id.to_string(),
        });
        let count = text::format_count(import.updates.len(), "task");
        lines.push(format!("{update_verb} {count}: {}.", text::format_list(updates)));
    }
    let count = text::format_count(plan.count_tasks(), "task");
    lines.push(format!("Format: {}; {count}, {} open.", plan.format, plan.count_open_tasks()));
    for (reason, locations) in &plan.omissions {
        lines.push(format!("Left out: {reason} ({}).", text::format_list(locations)));
    }
    lines.join("\n")
}
