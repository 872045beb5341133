//! Generates completions, the manual page and `docs/cli.md` from the clap command tree.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Arg, Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use serde_json::json;

use crate::cli::global_args::{Format, GlobalArgs};
use crate::ui;

const NAME: &str = "cyclopsctl";
const PREFACE: &str = "# Commands\n\nEvery command and flag. `cyclopsctl man --markdown > docs/cli.md` writes this page, and a test keeps it current.\n";

#[derive(Args)]
#[command(after_help = "Examples:
  cyclopsctl completions bash > ~/.local/share/bash-completion/completions/cyclopsctl
  cyclopsctl completions zsh > ~/.zfunc/_cyclopsctl
  cyclopsctl completions fish > ~/.config/fish/completions/cyclopsctl.fish")]
pub struct CompletionsArgs {
    /// The shell to generate completions for
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl man > ~/.local/share/man/man1/cyclopsctl.1")]
pub struct ManArgs {
    /// As Markdown instead of roff
    #[arg(long)]
    markdown: bool,
}

pub fn cmd_completions(
    args: &CompletionsArgs,
    mut cli: Command,
    global: &GlobalArgs,
) -> Result<()> {
    // Buffered, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, NAME, &mut script);
    print_text(&String::from_utf8(script)?, global)
}

pub fn cmd_man(args: &ManArgs, cli: Command, global: &GlobalArgs) -> Result<()> {
    let commands = list_commands(cli);
    let page = if args.markdown {
        commands.iter().fold(PREFACE.to_owned(), |page, command| page + &render_markdown(command))
    } else {
        render_roff(&commands)?
    };
    print_text(&page, global)
}

fn print_text(text: &str, global: &GlobalArgs) -> Result<()> {
    match global.format {
        Format::Json => ui::print_json(&json!({"text": text})),
        Format::Plain => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}

/// Returns the command tree in pre-order. Global arguments are hidden on all but the root.
fn list_commands(cli: Command) -> Vec<Command> {
    fn collect_commands(command: &Command, all: &mut Vec<Command>) {
        let is_inherited =
            |arg: &Arg| !all.is_empty() && (arg.is_global_set() || arg.get_id() == "help");
        all.push(
            command.clone().mut_args(|arg| if is_inherited(&arg) { arg.hide(true) } else { arg }),
        );
        let mut visible: Vec<_> =
            command.get_subcommands().filter(|command| !command.is_hide_set()).collect();
        visible.sort_by_key(|command| command.get_display_order());
        visible.into_iter().for_each(|command| collect_commands(command, all));
    }
    let (mut program, mut all) = (cli.disable_help_subcommand(true), Vec::new());
    program.build();
    collect_commands(&program, &mut all);
    all
}

fn get_full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(NAME)
}

fn render_markdown(command: &Command) -> String {
    let help = command.clone().term_width(100).render_help().to_string();
    let help: Vec<_> = help.trim().lines().map(str::trim_end).collect();
    format!("\n## {}\n\n```text\n{}\n```\n", get_full_name(command), help.join("\n"))
}

/// Renders all `commands` as one page, so that there is one file to install and search.
fn render_roff(commands: &[Command]) -> Result<String> {
    let mut page = Vec::new();
    for (index, command) in commands.iter().enumerate() {
        let (man, mut sections) = (Man::new(command.clone()), Vec::new());
        if index == 0 {
            man.render_title(&mut page)?;
            man.render_name_section(&mut sections)?;
        } else {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            Roff::new()
                .control("SH", [get_full_name(command).to_uppercase().as_str()])
                .text([roman(about)])
                .to_writer(&mut page)?;
        }
        man.render_synopsis_section(&mut sections)?;
        if command.get_arguments().any(|arg| !arg.is_hide_set()) {
            man.render_options_section(&mut sections)?;
        }
        if let Some(examples) = command.get_after_help() {
            Roff::new()
                .control("PP", [])
                .control("nf", [])
                .text([roman(examples.to_string())])
                .control("fi", [])
                .to_writer(&mut sections)?;
        }
        let heading = if index == 0 { "\n.SH " } else { "\n.SS " };
        page.extend(String::from_utf8(sections)?.replace("\n.SH ", heading).bytes());
    }
    Ok(String::from_utf8(page)?)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_has_valid_example() {
        let mut errors = Vec::new();
        for command in list_commands(Cli::command()).iter().skip(1) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help
                .lines()
                .filter(|line| line.starts_with("  "))
                .filter_map(|line| Some(&line[line.find("cyclopsctl ")?..]))
                .collect();
            if !examples.iter().any(|example| example.starts_with(get_full_name(command))) {
                errors.push(format!("`{}` has no example", get_full_name(command)));
            }
            for example in examples {
                let arguments = shlex::split(example)
                    .unwrap()
                    .into_iter()
                    .take_while(|argument| !["|", ">", "<", "&&"].contains(&argument.as_str()));
                errors.extend(
                    Cli::try_parse_from(arguments).err().map(|error| format!("{example}: {error}")),
                );
            }
        }
        assert!(errors.is_empty(), "{}", errors.join("\n"));
    }
}
