//! Reads discovery answers and the confirmation from a terminal.

use anyhow::Result;

use crate::blueprint::model::Question;
use crate::cli::user_input::UserInput;
use crate::limits;
use crate::process::{Interrupt, Signal, WaitError};
use crate::ui::{self, Line, TextStyle};

pub enum Confirmation {
    Confirmed,
    Declined,
    Corrected(String),
}

pub struct Interview<'a> {
    pub prompter: UserInput,
    pub interrupt: &'a Interrupt,
}

impl Interview<'_> {
    /// Reads an answer to each of `questions` and joins them into one message.
    pub fn read_answers(&self, questions: &[Question]) -> Result<String> {
        let mut answers = Vec::new();
        for question in questions {
            ui::print_stderr(&Line::default());
            ui::blueprint::format_question(question).iter().for_each(ui::print_stderr);
            let options = question.options.clone();
            let (prompt, default) = match options.len() {
                0 => ("Your answer", "you decide"),
                _ => ("Option numbers or free text", "1"),
            };
            let answer =
                self.read_input(prompt, default, move |input| parse_answer(input, &options))?;
            answers.push(format!("{} {answer}", question.question));
        }
        ui::print_stderr(&Line::default());
        Ok(answers.join("\n"))
    }

    pub fn read_confirmation(&self) -> Result<Confirmation> {
        ui::print_stderr(&Line::from_styled(
            TextStyle::Dim,
            "Anything but yes or no is taken as a correction.",
        ));
        self.read_input("Design this?", "yes", |input| {
            Ok(match input.to_lowercase().trim_end_matches(['.', '!']) {
                "y" | "yes" | "ok" => Confirmation::Confirmed,
                "n" | "no" | "q" | "quit" => Confirmation::Declined,
                _ => Confirmation::Corrected(parse_free_text(input)?),
            })
        })
    }

    /// Reads on a separate thread, because a handled signal does not interrupt a terminal read.
    fn read_input<T: Send + 'static>(
        &self,
        prompt: &'static str,
        default: &'static str,
        parse: impl Fn(&str) -> Result<T, String> + Send + 'static,
    ) -> Result<T> {
        let prompter = self.prompter;
        let result = self.interrupt.run_with_timeout(limits::MAX_DURATION, move || {
            prompter.ask_question(prompt, default, parse)
        });
        result.unwrap_or_else(|error| {
            ui::print_stderr(&Line::default());
            match error {
                WaitError::Interrupted(signal) => Err(signal.into()),
                WaitError::TimedOut | WaitError::Disconnected => Err(Signal::Interrupt.into()),
            }
        })
    }
}

/// Maps single digits in `input` to `options`. Any other input, such as `500`, is free text.
fn parse_answer(input: &str, options: &[String]) -> Result<String, String> {
    let tokens = input.split([',', ' ', ';']).map(|token| token.trim_end_matches(['.', ')']));
    let parse_digit = |token: &str| token.parse::<usize>().ok().filter(|_| token.len() == 1);
    let tokens: Option<Vec<_>> =
        tokens.filter(|token| !token.is_empty()).map(parse_digit).collect();
    let Some(tokens) = tokens.filter(|tokens| !tokens.is_empty() && !options.is_empty()) else {
        return parse_free_text(input);
    };
    let selected = |number: usize| Some(options.get(number.checked_sub(1)?)?.as_str());
    let selected: Option<Vec<_>> = tokens.into_iter().map(selected).collect();
    let hint = || format!("enter numbers from 1 to {}, or free text", options.len());
    Ok(selected.ok_or_else(hint)?.join("; "))
}

fn parse_free_text(input: &str) -> Result<String, String> {
    crate::blueprint::validate_input_text(input, "answer").map_err(|error| error.details.message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_answer_maps_single_digits_to_options() {
        let options = ["card", "cash", "both"].map(String::from);
        for (input, expected) in [
            ("2", Some("cash")),
            ("1, 3", Some("card; both")),
            ("3. 1)", Some("both; card")),
            ("500", Some("500")),
            ("1,000", Some("1,000")),
            ("2 ways", Some("2 ways")),
            ("4", None),
            ("0", None),
            (",", None),
        ] {
            assert_eq!(parse_answer(input, &options).ok().as_deref(), expected, "{input}");
        }
    }
}
