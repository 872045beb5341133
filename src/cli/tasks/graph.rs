//! `tasks graph`: the dependencies as a Mermaid flowchart, or as nodes and edges.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::list::SelectionArgs;
use crate::cli::global_args::{Format, GlobalArgs};
use crate::tasks::{TaskId, TaskStatus};
use crate::ui::{self, Line};
use crate::workspace::TagContext;

const STYLES: &str = "  classDef done fill:#d5ecd8,color:#1d3b22
  classDef active fill:#d6e6fb,color:#14325a
  classDef held fill:#fbe9c9,color:#54390a
  classDef cancelled fill:#e6e6e6,color:#666666
  classDef missing fill:#f9d7d7,color:#611a1a";

#[derive(Serialize)]
struct Graph<'a> {
    tag: &'a str,
    nodes: Vec<Node<'a>>,
    edges: Vec<Edge<'a>>,
}

#[derive(Serialize)]
struct Node<'a> {
    id: &'a TaskId,
    title: &'a str,
    /// `None` for a dependency that does not exist.
    status: Option<&'a TaskStatus>,
}

/// `from` must be done before `to`.
#[derive(Serialize)]
struct Edge<'a> {
    from: &'a TaskId,
    to: &'a TaskId,
}

pub fn cmd_graph(
    context: &TagContext,
    selection: &SelectionArgs,
    global: &GlobalArgs,
) -> Result<ExitCode> {
    let (tag, tasks) = (context.get_tag()?, selection.select_tasks(context)?);
    let is_selected = |id: &TaskId| tasks.binary_search_by(|task| task.id.cmp(id)).is_ok();
    let (mut edges, mut missing) = (Vec::new(), BTreeSet::new());
    for task in &tasks {
        let mut seen = BTreeSet::new();
        for id in &task.dependencies {
            let from = match tag.resolve_dependency(id) {
                // Only top-level tasks are scheduled, so ignore a dependency on the task's own
                // subtask.
                Some(parent) if parent.id == task.id && *id != task.id => continue,
                Some(other) if is_selected(&other.id) => &other.id,
                Some(_) => continue,
                None => {
                    missing.insert(id);
                    id
                }
            };
            edges.extend(seen.insert(from).then_some(Edge { from, to: &task.id }));
        }
    }
    let nodes = tasks
        .iter()
        .map(|task| Node { id: &task.id, title: &task.title, status: Some(&task.status) })
        .chain(missing.into_iter().map(|id| Node { id, title: "no such task", status: None }));
    let graph = Graph { tag: &tag.name, nodes: nodes.collect(), edges };
    match global.format {
        Format::Json => ui::print_json(&graph)?,
        Format::Plain => ui::print_stdout(&Line::new(graph))?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A text id may contain Mermaid syntax, so name its node by index.
        let text_nodes =
            self.nodes.iter().zip(1..).filter(|(node, _)| matches!(node.id, TaskId::Text(_)));
        let indices: BTreeMap<_, u64> = text_nodes.map(|(node, index)| (node.id, index)).collect();
        let name = |id: &TaskId| match id {
            TaskId::Number(number) => ('t', *number),
            TaskId::Text(_) => ('w', indices[id]),
        };
        f.write_str("flowchart TD\n")?;
        for Node { id, title, status } in &self.nodes {
            let ((kind, number), id) = (name(id), id.to_string());
            writeln!(
                f,
                "  {kind}{number}[\"{}: {}\"]{}",
                escape_label(&id),
                escape_label(title),
                get_node_class(*status)
            )?;
        }
        for Edge { from, to } in &self.edges {
            let (from, to) = (name(from), name(to));
            writeln!(f, "  {}{} --> {}{}", from.0, from.1, to.0, to.1)?;
        }
        f.write_str(STYLES)
    }
}

fn get_node_class(status: Option<&TaskStatus>) -> &'static str {
    match status {
        Some(TaskStatus::Pending) => "",
        Some(TaskStatus::InProgress) => ":::active",
        Some(TaskStatus::Done) => ":::done",
        Some(TaskStatus::Cancelled) => ":::cancelled",
        Some(_) => ":::held",
        None => ":::missing",
    }
}

/// Encodes the characters in `text` that Mermaid could parse as syntax, Markdown or HTML.
fn escape_label(text: &str) -> impl Display {
    let is_special =
        |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !" ,.-/'?!+=".contains(c);
    fmt::from_fn(move |f| {
        text.split_inclusive(is_special).try_for_each(|chunk| {
            match chunk.strip_suffix(is_special) {
                Some(plain) if chunk.as_bytes()[plain.len()].is_ascii_control() => {
                    write!(f, "{plain} ")
                }
                Some(plain) => write!(f, "{plain}#{};", chunk.as_bytes()[plain.len()]),
                None => f.write_str(chunk),
            }
        })
    })
}
