//! `blueprint list` and `blueprint stats`.

use std::io;

use crate::blueprint::Blueprint;
use crate::blueprint::stats::{Stats, TokenCounts, Totals};
use crate::text;
use crate::ui::format::{format_date_time, format_seconds};
use crate::ui::{Layout, Line, Table, TextStyle, print_stdout};

pub fn print_list(blueprints: &[Blueprint]) -> io::Result<()> {
    let mut table = Table::new(&["ID", "Status", "Updated", "Title"]);
    for blueprint in blueprints {
        table.add_row(
            TextStyle::Plain,
            &[
                &blueprint.id,
                &blueprint.status,
                &format_date_time(blueprint.updated_at),
                &blueprint.format_title(),
            ],
        );
    }
    table.print(Layout::for_stdout())
}

pub fn print_stats(stats: &Stats) -> io::Result<()> {
    let mut table = Table::new(&[
        "Agent",
        "Runs",
        "Calls",
        "Repairs",
        "Time",
        "1st token",
        "In",
        "Out",
        "Schema",
    ]);
    let agents =
        stats.agents.iter().map(|(agent, totals)| (TextStyle::Plain, agent.to_string(), totals));
    let sums = [("after discovery", &stats.engineering), ("total", &stats.total)]
        .map(|(name, totals)| (TextStyle::Bold, name.to_owned(), totals));
    for (style, name, totals) in agents.chain(sums) {
        let tokens = |select_count: fn(&TokenCounts) -> u64| {
            let prefix = if totals.estimated == TokenCounts::default() { "" } else { "~" };
            format!(
                "{prefix}{}",
                select_count(&totals.reported).saturating_add(select_count(&totals.estimated))
            )
        };
        table.add_row(
            style,
            &[
                &name,
                &totals.run_count,
                &totals.call_count,
                &totals.repair_count,
                &format_seconds(totals.seconds),
                &totals.first_token_seconds.map_or("-".into(), format_seconds),
                &tokens(|tokens| tokens.input),
                &tokens(|tokens| tokens.output),
                &format!("~{}", totals.schema_tokens),
            ],
        );
    }
    table.print(Layout::for_stdout())?;
    print_stdout(&Line::default())?;
    format_footnotes(stats)
        .into_iter()
        .flatten()
        .try_for_each(|note| print_stdout(&Line::new(note)))
}

fn format_footnotes(stats: &Stats) -> [Option<String>; 7] {
    let total = &stats.total;
    let format_maximum =
        |label: &str, measure: fn(&Totals) -> f64, format_value: fn(f64) -> String| {
            let measured = stats.agents.iter().map(|(agent, totals)| (agent, measure(totals)));
            let (agent, maximum) = measured.max_by(|a, b| a.1.total_cmp(&b.1))?;
            Some(format!("{label}: {agent}, {}", format_value(maximum)))
        };
    let format_token_count = |number| format!("{number} tokens");
    let tokens = |label: &str, tokens: &TokenCounts| {
        (*tokens != TokenCounts::default())
            .then(|| format!("{label}: {} in, {} out", tokens.input, tokens.output))
    };
    [
        (total.call_count > 0).then(|| format!("Model: {}", text::format_list(&total.models))),
        format_maximum("Slowest", |totals| totals.seconds, format_seconds),
        format_maximum("Largest prompt", |totals| totals.largest_input as f64, format_token_count),
        format_maximum("Largest reply", |totals| totals.largest_output as f64, format_token_count),
        tokens("Tokens that the provider reported", &total.reported),
        tokens("Tokens estimated (~) at four characters each", &total.estimated),
        total.cost.map(|cost| format!("Cost that the provider reported: ${cost:.4}")),
    ]
}
