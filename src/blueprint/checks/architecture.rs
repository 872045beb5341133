//! Checks the architecture for internal consistency.

use super::report::{CheckReport, format_names, quote_name};
use super::technology::{find_engines, has_any_token};
use crate::blueprint::model::{Architecture, Component, ComponentKind, Engine, Interface, NameMap};

/// Primary stores for which `Engine` has no variant.
const UNLISTED_ENGINES: &str =
    "oracle mssql cassandra duckdb snowflake bigquery redshift clickhouse";

pub fn check_architecture(architecture: &Architecture, report: &mut CheckReport) {
    let components = &architecture.components;
    if components.is_empty() {
        return report.add("`components` is empty", "add the system's components");
    }
    let names = components.iter().map(|component| &component.name);
    report.check_names("component name", names.clone());

    let known = NameMap::from_names(names.clone());
    let ends =
        architecture.connections.iter().flat_map(|connection| [&connection.from, &connection.to]);
    for end in ends.filter(|end| !known.contains(end)) {
        report.add(
            format!("a connection names the unknown component {}", quote_name(end)),
            format!("add it, or use one of {}", format_names(names.clone())),
        );
    }

    check_engine(architecture, report);
    check_interfaces(architecture, report);
}

fn check_engine(architecture: &Architecture, report: &mut CheckReport) {
    let declared = architecture.database;
    let components = architecture.components.iter();
    let (stores, others): (Vec<_>, Vec<_>) =
        components.partition(|component| component.kind == ComponentKind::Database);
    let candidates = if stores.is_empty() { &others } else { &stores };
    if candidates.iter().any(|component| find_engines(&component.technology).contains(&declared)) {
        return;
    }
    let describe_engine = |component: &&Component| {
        let technology = &component.technology;
        let is_unlisted =
            has_any_token(technology, UNLISTED_ENGINES) || technology.contains("SQL Server");
        let unlisted = (is_unlisted && declared != Engine::None).then(|| quote_name(technology));
        find_engines(technology).first().map(|engine| engine.display_name().to_owned()).or(unlisted)
    };
    // Without a database component, a backend's driver or a managed service names the engine.
    let owned = others.iter().filter(|component| {
        stores.is_empty() && declared != Engine::None && component.kind != ComponentKind::External
    });
    if let Some(other) = stores.iter().chain(owned).find_map(describe_engine) {
        report.add(
            format!("`database` is {}, but the database component is {other}", declared.display_name()),
            "use the same engine for both, or make a database that others run an `external` component",
        );
    }
}

fn check_interfaces(architecture: &Architecture, report: &mut CheckReport) {
    let Architecture { interfaces, commands, operations, .. } = architecture;
    if interfaces.is_empty() {
        report.add("`interfaces` is empty", "list how the system is used");
    }
    if interfaces.contains(&Interface::CommandLine) && commands.is_empty() {
        report.add("`interfaces` has `command_line`, but `commands` is empty", "add the commands");
    }
    report.check_names("command", commands.iter().map(|command| &command.name));
    report.check_names("operation", operations.iter().map(|operation| &operation.name));
    for command in commands {
        let codes = &command.exit_codes;
        if codes.is_empty() || codes.iter().any(|status| status.code > 255) {
            report.add(
                format!(
                    "the command {} has missing or invalid `exit_codes`",
                    quote_name(&command.name)
                ),
                "list a code from 0 to 255 for success, and for each kind of failure",
            );
        }
    }
}
