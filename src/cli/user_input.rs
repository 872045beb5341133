//! Interactive questions. Without a terminal, or with `--yes`, each returns its default.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use clap::Args;

use crate::process::Signal;
use crate::ui::{self, Line, TextStyle};

#[derive(Args, Clone, Copy)]
pub struct UserInput {
    /// Accept the default answer to every question
    #[arg(short, long)]
    pub yes: bool,
}

impl UserInput {
    pub fn is_interactive(self) -> bool {
        !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Repeats `question` until `parse` accepts the input. Empty input selects `default`.
    pub fn ask_question<T>(
        self,
        question: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        while self.is_interactive() {
            write!(
                anstream::stderr(),
                "{}",
                Line::from_styled(TextStyle::Bold, question).with_text(format!(" [{default}] "))
            )?;
            let mut answer = String::new();
            if io::stdin().read_line(&mut answer)? == 0 {
                ui::print_stderr(&Line::default());
                return Err(Signal::Interrupt.into());
            }
            match parse(Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default))
            {
                Ok(value) => return Ok(value),
                Err(message) => ui::print_stderr(&Line::from_styled(TextStyle::Warning, message)),
            }
        }
        parse(default).map_err(anyhow::Error::msg)
    }

    pub fn ask_confirmation(self, question: &str, default: Answer) -> Result<bool> {
        self.ask_question(
            &format!("{question} (yes or no)"),
            if default == Answer::Yes { "yes" } else { "no" },
            |answer| match &*answer.to_lowercase() {
                "y" | "yes" => Ok(true),
                "n" | "no" => Ok(false),
                _ => Err("type yes or no".into()),
            },
        )
    }

    /// Returns the selected value of `options`. The default is the first.
    pub fn ask_choice<T: Copy>(self, question: &str, options: &[(T, &str)]) -> Result<T> {
        if self.is_interactive() {
            options.iter().zip(1..).for_each(|((_, label), number)| {
                ui::print_stderr(&Line::new(format!("  {number}. {label}")))
            });
        }
        self.ask_question(question, "1", |answer| {
            let chosen =
                answer.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
            chosen
                .map(|(value, _)| *value)
                .ok_or_else(|| format!("type a number from 1 to {}", options.len()))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Yes,
    No,
}
