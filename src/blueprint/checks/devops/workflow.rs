//! Checks the GitHub Actions workflow's structure, references and secrets.

use std::collections::HashSet;

use serde_json::Value;

use super::images::check_service_images;
use super::yaml::{self, get_items, iter_entries, list_names, list_variables};
use crate::blueprint::checks::report::{CheckReport, quote_name};
use crate::blueprint::checks::secrets::{self, Scope};
use crate::blueprint::checks::technology::{
    detect_image_engine, find_command_runtimes, find_engines, has_any_token,
};
use crate::blueprint::model::{Architecture, Runtime};

const FILE: &str = "github-actions.yml";
const SECRET_SYNTAX: &str = "`${{ secrets.NAME }}`";

const FILE_KEYS: &str = "name run-name on permissions env defaults concurrency jobs";
const JOB_KEYS: &str = "name permissions needs if runs-on environment concurrency outputs env \
    defaults steps timeout-minutes strategy continue-on-error container services uses with \
    secrets snapshot";
const STEP_KEYS: &str =
    "id if name uses run working-directory shell with env continue-on-error timeout-minutes";

/// Earlier versions need a Node.js runtime that GitHub has removed, and actionlint rejects them.
const MIN_ACTION_VERSIONS: [(&str, u32); 12] = [
    ("actions/cache", 4),
    ("actions/checkout", 4),
    ("actions/download-artifact", 4),
    ("actions/setup-dotnet", 4),
    ("actions/setup-go", 5),
    ("actions/setup-java", 4),
    ("actions/setup-node", 4),
    ("actions/setup-python", 5),
    ("actions/upload-artifact", 4),
    ("docker/build-push-action", 5),
    ("docker/login-action", 3),
    ("docker/setup-buildx-action", 3),
];

pub fn check_workflow(file: &Value, architecture: Option<&Architecture>, report: &mut CheckReport) {
    yaml::check_keys(FILE, file, FILE_KEYS, report);
    if list_names(&file["on"]).is_empty() {
        report.add(format!("{FILE} has no trigger"), "add `on`");
    }
    let jobs = &file["jobs"];
    if iter_entries(jobs).next().is_none() {
        report.add(format!("{FILE} has no job"), "define them under `jobs`");
    }
    yaml::check_dependencies("the workflow's job", jobs, |job| list_names(&job["needs"]), report);
    check_literal_secrets(FILE, &file["env"], Scope::BuildOrTest, report);
    for (id, job) in iter_entries(jobs) {
        check_job(id, job, report);
        check_service_images("the workflow's service", &job["services"], report);
    }
    if let Some(architecture) = architecture {
        check_language(jobs, architecture.runtime, report);
        check_service_engines(jobs, architecture, report);
    }
}

fn check_language(jobs: &Value, expected: Runtime, report: &mut CheckReport) {
    let steps: Vec<_> = iter_entries(jobs).flat_map(|(_, job)| get_items(&job["steps"])).collect();
    let commands: Vec<_> =
        steps.iter().filter_map(|step| step["run"].as_str()).flat_map(str::lines).collect();
    // The tests may run in a container or behind a task runner, in any language.
    let is_delegated = commands
        .iter()
        .any(|line| has_any_token(line, "test") && has_any_token(line, "make just docker"));
    let mut used: Vec<_> = commands.into_iter().flat_map(find_command_runtimes).collect();
    if used.is_empty() {
        used.extend(
            steps.iter().filter_map(|step| step["uses"].as_str()).flat_map(find_command_runtimes),
        );
    }
    if let Some(other) = used.first()
        && !(used.contains(&expected) || is_delegated || expected == Runtime::Other)
    {
        let (other, expected) = (other.display_name(), expected.display_name());
        report.add(
            format!("{FILE} builds {other}, but the architecture's runtime is {expected}"),
            format!("test and build with {expected}"),
        );
    }
}

fn check_service_engines(jobs: &Value, architecture: &Architecture, report: &mut CheckReport) {
    let components = architecture.components.iter();
    let planned: Vec<_> = components
        .flat_map(|component| find_engines(&component.technology))
        .chain([architecture.database])
        .collect();
    for (name, service) in iter_entries(jobs).flat_map(|(_, job)| iter_entries(&job["services"])) {
        let engine = service["image"].as_str().and_then(detect_image_engine);
        if let Some(engine) = engine.filter(|engine| !planned.contains(engine)) {
            let (name, engine) = (quote_name(name), engine.display_name());
            report.add(
                format!("the workflow's service {name} uses {engine}, which no component has"),
                "use the architecture's database",
            );
        }
    }
}

fn check_job(id: &str, job: &Value, report: &mut CheckReport) {
    let location = &format!("the workflow's job {}", quote_name(id));
    if !id.chars().all(is_id_char) || id.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        report.add(format!("{location} has an invalid id"), "use letters, digits and `-`");
    }
    yaml::check_keys(location, job, JOB_KEYS, report);
    let steps = get_items(&job["steps"]);
    if job["uses"].is_null() && (job["runs-on"].is_null() || steps.is_empty()) {
        report.add(format!("{location} is missing `runs-on` or `steps`"), "set both");
    }
    for (step, number) in steps.iter().zip(1..) {
        check_step(&format!("step {number} of {location}"), step, report);
    }
    check_expressions(location, job, report);

    // A deployment job passes its variables to production; other jobs only build and test.
    let deploys = has_any_token(id, "deploy release publish") || !job["environment"].is_null();
    let scope =
        if deploys && job["services"].is_null() { Scope::Production } else { Scope::BuildOrTest };
    let step_values = steps.iter().flat_map(|step| [&step["env"], &step["with"]]);
    let service_values = iter_entries(&job["services"]).map(|(_, service)| &service["env"]);
    for values in step_values.chain(service_values).chain([&job["env"], &job["secrets"]]) {
        check_literal_secrets(location, values, scope, report);
    }
}

fn check_step(location: &str, step: &Value, report: &mut CheckReport) {
    yaml::check_keys(location, step, STEP_KEYS, report);
    if step["run"].is_null() == step["uses"].is_null() {
        report.add(
            format!("{location} needs exactly one of `run` and `uses`"),
            "use a separate step for each",
        );
    }
    let Some(uses) = step["uses"].as_str() else { return };
    if uses.starts_with("./") || uses.starts_with("docker://") {
        return;
    }
    let Some((action, version)) = uses.split_once('@').filter(|(action, _)| action.contains('/'))
    else {
        let message = format!("{location} uses {}", quote_name(uses));
        return report.add(message, "name an action as `owner/repository@version`");
    };
    let major =
        version.strip_prefix('v').and_then(|number| number.split('.').next()?.parse::<u32>().ok());
    for (name, min_version) in MIN_ACTION_VERSIONS {
        if name == action && major.is_some_and(|major| major < min_version) {
            let message = format!("the workflow uses {}, which is unsupported", quote_name(uses));
            report.add(message, format!("use v{min_version} or later"));
        }
    }
}

fn check_expressions(location: &str, job: &Value, report: &mut CheckReport) {
    let steps = get_items(&job["steps"]);
    let conditions: Vec<_> =
        steps.iter().chain([job]).filter_map(|step| step["if"].as_str()).collect();
    if conditions.iter().any(|condition| !find_context_members(condition, "secrets").is_empty()) {
        let message =
            format!("{location} reads `secrets` in an `if`, where that context is unavailable");
        report.add(message, "put the secret in the job's `env`, and test that in a step's `if`");
    }

    let mut expressions = conditions;
    for opened in yaml::collect_strings(job).into_iter().flat_map(|text| text.split("${{").skip(1))
    {
        match opened.split_once("}}") {
            Some((expression, _)) => expressions.push(expression),
            None => report.add(format!("{location} has an unclosed `${{{{`"), "close it with `}}`"),
        }
    }
    let step_ids = steps.iter().filter_map(|step| step["id"].as_str()).collect();
    for (context, defined, hint) in [
        ("needs", list_names(&job["needs"]), "list that job in its `needs`"),
        ("steps", step_ids, "set that `id` on a step"),
    ] {
        let defined: HashSet<_> = defined.into_iter().map(str::to_lowercase).collect();
        let read =
            expressions.iter().flat_map(|expression| find_context_members(expression, context));
        for name in read.filter(|name| !defined.contains(&name.to_lowercase())) {
            let read = quote_name(&format!("{context}.{name}"));
            report.add(format!("{location} reads {read}, which is not defined"), hint);
        }
    }
}

/// Returns each `name` that `expression` reads as `context.name`, outside string literals.
fn find_context_members<'a>(expression: &'a str, context: &str) -> Vec<&'a str> {
    let code = expression.split('\'').step_by(2);
    let paths = code.flat_map(|code| code.split(|c| !is_id_char(c) && c != '.'));
    let names =
        paths.filter_map(|path| path.strip_prefix(context)?.strip_prefix('.')?.split('.').next());
    names.filter(|name| !name.is_empty()).collect()
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

fn check_literal_secrets(location: &str, values: &Value, scope: Scope, report: &mut CheckReport) {
    for (name, value) in list_variables(values) {
        secrets::check_variable(location, name, &value, scope, SECRET_SYNTAX, report);
    }
}
