//! Checks that the Dockerfile's final image has the runtime, a non-root user and a health check.

use std::collections::HashMap;

use parse_dockerfile::{
    Command, CopyInstruction, FromInstruction, HealthcheckArguments, Instruction, UnescapedString,
};

use super::images::check_image_tag;
use crate::blueprint::checks::report::{CheckReport, quote_name};
use crate::blueprint::checks::secrets::{self, Scope};
use crate::blueprint::checks::technology::{find_runtimes, has_any_token, is_listed};
use crate::blueprint::model::{Architecture, Runtime};
use crate::text;

/// Tokens in the names of images that set a non-root user.
const ROOTLESS_IMAGES: &str = "nonroot unprivileged rootless chiseled chainguard";
/// Images that `COPY --from` commonly references without a tag.
const BARE_IMAGES: &str = "alpine busybox composer debian nginx node ubuntu";
const SECRET_SYNTAX: &str = "a variable that is set when the container starts";

/// The properties of a build stage, including those inherited from an earlier stage.
#[derive(Clone, Default)]
struct Image {
    base_runtimes: Vec<Runtime>,
    has_runtime: bool,
    has_non_root_user: bool,
    has_health_check: bool,
}

#[derive(Default)]
struct Build<'a> {
    text: &'a str,
    expected_runtime: Option<Runtime>,
    newline_offsets: Vec<usize>,
    variables: HashMap<String, String>,
    stages: HashMap<String, Image>,
    image: Image,
}

pub fn check_dockerfile(text: &str, architecture: Option<&Architecture>, report: &mut CheckReport) {
    let runtime = architecture.map(|architecture| architecture.runtime);
    let text = inline_here_documents(text);
    let dockerfile = match parse_dockerfile::parse(&text) {
        Ok(dockerfile) => dockerfile,
        Err(error) => {
            // The quoted part of the message is source text, which could contain a secret.
            let message = format!("{error:#}");
            let message = message.split(" '").next().unwrap_or_default();
            return report.add(
                format!(
                    "the Dockerfile does not parse ({message} at line {})",
                    error.line().max(1)
                ),
                "fix the instruction, and end each continued line with `\\`",
            );
        }
    };
    let mut build = Build {
        text: &text,
        expected_runtime: runtime.filter(|runtime| *runtime != Runtime::Other),
        newline_offsets: text.match_indices('\n').map(|(offset, _)| offset).collect(),
        ..Build::default()
    };
    for arg in dockerfile.global_args() {
        build.set_variables(&arg.arguments, Scope::BuildOrTest, report);
    }
    let mut any_stage_has_runtime = false;
    for (stage, remaining_count) in dockerfile.stages().zip((0..dockerfile.stages().len()).rev()) {
        let env_scope = if remaining_count == 0 { Scope::Production } else { Scope::BuildOrTest };
        let base = build.expand_variable(&stage.from.image.value).to_lowercase();
        if !build.stages.contains_key(&base) {
            check_image_tag(&build.format_location(&stage.from.image), &base, report);
        }
        build.image = build.resolve_base_image(stage.from);
        for instruction in stage.instructions {
            build.apply_instruction(instruction, env_scope, report);
        }
        any_stage_has_runtime |= build.image.has_runtime;
        if let Some((_, name)) = &stage.from.as_ {
            build.stages.insert(name.value.to_lowercase(), build.image.clone());
        }
    }

    let image = build.image;
    // A compiled program or a static site needs the runtime only in a build stage.
    let has_runtime =
        image.has_runtime || (any_stage_has_runtime && image.base_runtimes.is_empty());
    if let Some(name) = build.expected_runtime.filter(|_| !has_runtime).map(Runtime::display_name) {
        report.add(
            format!("the Dockerfile's image does not have {name}, the architecture's runtime"),
            format!("build it on a {name} image"),
        );
    }
    if !image.has_non_root_user {
        report
            .add("the Dockerfile's image runs as root", "set a non-root `USER` in the last stage");
    }
    if !image.has_health_check && architecture.is_none_or(Architecture::serves_http) {
        report.add("the Dockerfile has no health check", "add `HEALTHCHECK` to the last stage");
    }
}

/// Moves each here-document onto its instruction's line, preserving line numbers, because
/// `parse_dockerfile` rejects one that is not the first argument, as in `RUN cat <<EOF`.
fn inline_here_documents(text: &str) -> String {
    let (mut lines, mut output) = (text.lines(), String::new());
    while let Some(line) = lines.next() {
        let mut parts = vec![line];
        let tokens = line.split_whitespace().take_while(|token| !token.starts_with('#'));
        for delimiter in tokens.filter_map(|token| token.strip_prefix("<<")) {
            let delimiter = delimiter.trim_matches(['-', '"', '\'']);
            if delimiter.starts_with(char::is_alphabetic) {
                parts.extend(lines.by_ref().take_while(|line| line.trim() != delimiter));
                parts.push(delimiter);
            }
        }
        output.extend([parts.join(" ").replace("<<", "<"), "\n".repeat(parts.len())]);
    }
    output
}

impl Build<'_> {
    fn resolve_base_image(&self, from: &FromInstruction) -> Image {
        let base = self.expand_variable(&from.image.value).to_lowercase();
        self.stages.get(&base).cloned().unwrap_or_else(|| Image {
            base_runtimes: find_runtimes(&base),
            has_runtime: self.has_expected_runtime(&base),
            has_non_root_user: has_any_token(&base, ROOTLESS_IMAGES),
            has_health_check: false,
        })
    }

    fn apply_instruction(
        &mut self,
        instruction: &Instruction,
        scope: Scope,
        report: &mut CheckReport,
    ) {
        match instruction {
            Instruction::Arg(arg) => self.set_variables(&arg.arguments, Scope::BuildOrTest, report),
            Instruction::Env(env) => self.set_variables(&env.arguments, scope, report),
            Instruction::Copy(copy) => self.apply_copy(copy, report),
            Instruction::User(user) => {
                let user = self.expand_variable(&user.arguments.value);
                self.image.has_non_root_user =
                    !matches!(user.split(':').next(), Some("root" | "0"));
            }
            Instruction::Healthcheck(check) => {
                self.image.has_health_check =
                    matches!(check.arguments, HealthcheckArguments::Cmd { .. });
            }
            Instruction::Run(run) => {
                let command = match &run.arguments {
                    Command::Shell(script) => script.value.to_owned(),
                    Command::Exec(list) => {
                        list.value.iter().flat_map(|arg| [&arg.value, " "]).collect()
                    }
                    _ => return,
                };
                self.image.has_runtime |= self.has_expected_runtime(&command)
                    && has_any_token(&command, "install add from");
            }
            _ => {}
        }
    }

    /// Parses the `arguments` of `ARG` or `ENV`: `NAME=value` pairs, or the legacy `NAME value`.
    fn set_variables(
        &mut self,
        arguments: &UnescapedString,
        scope: Scope,
        report: &mut CheckReport,
    ) {
        let tokens = shlex::split(&arguments.value)
            .unwrap_or_else(|| arguments.value.split_whitespace().map(String::from).collect());
        let assignments = match &tokens[..] {
            [name, value @ ..] if !value.is_empty() && !name.contains('=') => {
                vec![format!("{name}={}", value.join(" "))]
            }
            _ => tokens,
        };
        let location = self.format_location(arguments);
        for (name, value) in assignments.iter().filter_map(|pair| pair.split_once('=')) {
            secrets::check_variable(&location, name, value, scope, SECRET_SYNTAX, report);
            self.variables.insert(name.into(), value.into());
        }
    }

    fn apply_copy(&mut self, copy: &CopyInstruction, report: &mut CheckReport) {
        let from_flag = copy.options.iter().find(|flag| flag.name.value == "from");
        let Some(from) = from_flag.and_then(|flag| flag.value.as_ref()) else { return };
        let source = from.value.to_lowercase();
        let arguments = self.text.get(from.span.start..copy.dest.span.end).unwrap_or_default();
        self.image.has_runtime |= self.has_expected_runtime(arguments);
        let is_known = self.stages.contains_key(&source)
            || source.contains([':', '/', '$'])
            || source.parse::<usize>().is_ok()
            || is_listed(&source, BARE_IMAGES);
        if !is_known {
            let (location, source) = (self.format_location(from), quote_name(&source));
            let message = format!("{location} copies from the unknown stage {source}");
            report.add(message, "name an earlier stage with `FROM ... AS`");
        }
    }

    fn format_location(&self, token: &UnescapedString) -> String {
        let index = self.newline_offsets.partition_point(|offset| *offset < token.span.start);
        format!("line {} of the Dockerfile", index + 1)
    }

    fn has_expected_runtime(&self, text: &str) -> bool {
        self.expected_runtime.is_some_and(|runtime| find_runtimes(text).contains(&runtime))
    }

    /// Expands a leading `$NAME` or `${NAME}` in `text`, which suffices to identify an image or user.
    fn expand_variable(&self, text: &str) -> String {
        let Some(rest) = text.strip_prefix('$') else { return text.into() };
        let rest = rest.trim_start_matches('{');
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (name, rest) = rest.split_at(end);
        let value = self.variables.get(name).map(|value| text::truncate_line(value, 200));
        value.map_or(text.into(), |value| value + rest.trim_start_matches('}'))
    }
}
