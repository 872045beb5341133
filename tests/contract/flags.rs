//! Every command's arguments, value names, literal defaults and possible values.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use test_support::Project;

static SIGNATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ {2,6}([-<\[]\S+(?: \S+)*)").unwrap());
static ANNOTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[(?:default: \S+|(?:possible values|alias(?:es)?|env): [^\]]+)\]").unwrap()
});

#[test]
fn flags_match_snapshot() {
    let mut project = Project::new_empty();
    // Wide enough that each argument's help is on one line.
    project.set_variable("COLUMNS", 1000);
    insta::assert_snapshot!(describe_command(&project, "", &BTreeSet::new()));
}

/// Describes `command` and its subcommands, omitting the arguments in `inherited`.
fn describe_command(project: &Project, command: &str, inherited: &BTreeSet<String>) -> String {
    let help = project.run_cli(&format!("{command} -h")).assert_success().stdout;
    let usage = help.lines().find(|line| line.starts_with("Usage: ")).unwrap();
    let arguments: BTreeSet<_> = help.lines().filter_map(describe_argument).collect();
    let mut description = format!("{usage}\n");
    description.extend(arguments.difference(inherited).map(|argument| format!("  {argument}\n")));

    let subcommands: BTreeSet<_> = (help.lines().skip_while(|line| *line != "Commands:").skip(1))
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    for name in subcommands {
        description +=
            &describe_command(project, &format!("{command} {name}"), &(inherited | &arguments));
    }
    description
}

/// Strips the prose from an argument's help line. A default that contains spaces is prose too.
fn describe_argument(line: &str) -> Option<String> {
    let signature = SIGNATURE.captures(line)?;
    let annotations = ANNOTATION.find_iter(line).map(|annotation| annotation.as_str());
    Some([&signature[1]].into_iter().chain(annotations).collect::<Vec<_>>().join(" "))
}
