//! Finds the simple commands and the pipelines of a POSIX shell line, without executing it.

use std::ops::Range;

/// Runs each stage in a subshell that writes its exit status to descriptor 9. `set -o pipefail` is
/// missing from older versions of dash, and cannot exempt SIGPIPE (141).
const PIPELINE_START: &str = " ( { stage_statuses=$( { ";
const STAGE_START: &str = "{ trap 'echo $? >&9' EXIT; ( ";
const STAGE_END: &str = " ) 8>&- 9>&-; }";
const PIPELINE_END: &str = "; } 9>&1 >&8 ) || :; } 8>&1; for status in ${stage_statuses:-1}; do [ $status = 0 ] || [ $status = 141 ] || exit $status; done )";
const OPERATORS: [&str; 8] = ["&&", "||", "|", "&", ";", "\n", "(", ")"];

pub struct SimpleCommand {
    /// The unquoted words, without leading variable assignments.
    pub words: Vec<String>,
    /// The byte offset at which arguments can be appended.
    pub end: usize,
}

pub fn list_simple_commands(line: &str) -> Vec<SimpleCommand> {
    const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];
    let parse_command = |spans: &[Range<usize>]| {
        let words = spans.iter().map(|span| &line[span.clone()]);
        let words = words.skip_while(|word| KEYWORDS.contains(word) || word.contains('='));
        let unquote = |word: &str| shlex::split(word).map_or(word.into(), |parts| parts.concat());
        let words: Vec<_> = words.map(unquote).collect();
        let end = spans.last()?.end;
        (!words.is_empty()).then_some(SimpleCommand { words, end })
    };
    let tokens = split_tokens(line);
    tokens
        .split(|span| OPERATORS.contains(&&line[span.clone()]))
        .filter_map(parse_command)
        .collect()
}

/// A list of commands: the whole line, or the body of a compound command.
#[derive(Default)]
struct CommandList {
    /// The stages of the current pipeline.
    stages: Vec<Range<usize>>,
    is_stage_open: bool,
    /// Under `!` or in a condition, a failure is a result, so its meaning must not change.
    is_negated: bool,
    is_condition: bool,
    is_exempt: bool,
}

impl CommandList {
    fn extend_stage(&mut self, span: &Range<usize>) {
        match self.stages.last_mut().filter(|_| self.is_stage_open) {
            Some(stage) => stage.end = span.end,
            None => self.stages.push(span.clone()),
        }
        self.is_stage_open = true;
    }

    fn is_tested(&self) -> bool {
        self.is_negated || self.is_condition || self.is_exempt
    }

    fn end_pipeline(&mut self, insertions: &mut Vec<(usize, &'static str)>) {
        if let [first, .., last] = &self.stages[..]
            && !self.is_tested()
        {
            insertions.push((first.start, PIPELINE_START));
            for stage in &self.stages {
                insertions.extend([(stage.start, STAGE_START), (stage.end, STAGE_END)]);
            }
            insertions.push((last.end, PIPELINE_END));
        }
        self.stages.clear();
        (self.is_stage_open, self.is_negated) = (false, false);
    }
}

/// Rewrites `line` so that a pipeline fails if any stage fails, except by SIGPIPE. Pipelines in a
/// `case` command, or in a line with a here-document, are unchanged.
pub fn propagate_pipeline_failures(line: &str) -> String {
    let (mut list, mut outer_lists) = (CommandList::default(), Vec::new());
    let (mut insertions, mut is_command_start, mut case_depth) = (Vec::new(), true, 0);
    for span in split_tokens(line) {
        let token = &line[span.clone()];
        let keyword = if is_command_start || OPERATORS.contains(&token) { token } else { "" };
        is_command_start = true;
        match keyword {
            _ if token.trim_start_matches(char::is_numeric).starts_with("<<") => {
                return line.into();
            }
            "case" => {
                case_depth += 1;
                list.extend_stage(&span);
            }
            _ if case_depth > 0 => {
                case_depth -= usize::from(keyword == "esac");
                is_command_start = OPERATORS.contains(&token);
                list.extend_stage(&span);
            }
            "|" => list.is_stage_open = false,
            // A pipeline continues on the next line after `|`.
            "\n" if !list.is_stage_open => {}
            "&&" | "||" | "&" | ";" | "\n" => list.end_pipeline(&mut insertions),
            "!" => list.is_negated = true,
            "then" | "do" | "else" | "elif" => {
                list.end_pipeline(&mut insertions);
                list.is_condition = keyword == "elif";
            }
            "(" | "{" | "if" | "while" | "until" | "for" => {
                list.extend_stage(&span);
                let is_condition = !matches!(keyword, "(" | "{");
                let inner =
                    CommandList { is_condition, is_exempt: list.is_tested(), ..Default::default() };
                outer_lists.push(std::mem::replace(&mut list, inner));
            }
            ")" | "}" | "fi" | "done" => {
                list.end_pipeline(&mut insertions);
                let Some(outer) = outer_lists.pop() else { return line.into() };
                list = outer;
                list.extend_stage(&span);
            }
            _ => {
                is_command_start = false;
                list.extend_stage(&span);
            }
        }
    }
    list.end_pipeline(&mut insertions);
    insertions.sort_by_key(|(offset, _)| *offset);
    let (mut rewritten, mut start) = (String::new(), 0);
    for (offset, text) in insertions {
        rewritten.extend([&line[start..offset], text]);
        start = offset;
    }
    rewritten + &line[start..]
}

/// Returns the spans of the words and operators. Comments are omitted.
fn split_tokens(line: &str) -> Vec<Range<usize>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < line.len() {
        let rest = &line[start..];
        start += if rest.starts_with([' ', '\t']) {
            1
        } else if rest.starts_with("\\\n") {
            2
        } else if rest.starts_with('#') {
            rest.find('\n').unwrap_or(rest.len())
        } else {
            let operator = OPERATORS.iter().find(|operator| rest.starts_with(**operator));
            let length = operator.map_or_else(|| measure_word(rest), |operator| operator.len());
            tokens.push(start..start + length);
            length
        };
    }
    tokens
}

/// Returns the length of the word at the start of `text`, with its quotes and substitutions.
fn measure_word(text: &str) -> usize {
    let (mut closers, mut previous, mut characters) = (Vec::new(), ' ', text.char_indices());
    while let Some((offset, character)) = characters.next() {
        match (closers.last().copied(), character) {
            (Some(closer), _) if closer == character => _ = closers.pop(),
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '(') if previous == '$' => closers.push(')'),
            (_, '{') if previous == '$' => closers.push('}'),
            (_, '`') => closers.push('`'),
            (Some('"'), _) => {}
            (_, '\'' | '"') => closers.push(character),
            (Some(')'), '(') => closers.push(')'),
            (None, '&' | '|') if matches!(previous, '<' | '>') => {}
            (None, ' ' | '\t' | '\n' | '&' | '|' | ';' | '(' | ')') => return offset,
            _ => {}
        }
        previous = character;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn pipeline_fails_if_any_stage_fails_except_by_sigpipe() {
        for (line, expected_code, expected_output) in [
            ("(echo a; exit 3) 2>&1 | tail -20", 3, "a\n"),
            ("yes | head -1", 0, "y\n"),
            ("yes | head -1 && false", 1, "y\n"),
            ("false | yes | head -1", 1, "y\n"),
            ("true|false # comment", 1, ""),
            ("false |\n cat || echo recovered", 0, "recovered\n"),
            ("set -e; { false; echo unreachable; } | cat; echo unreachable", 1, ""),
            ("for x in a b; do echo $x | cat; done | tr a c", 0, "c\nb\n"),
            ("for x in a; do (false|cat) || exit 4; done", 4, ""),
            ("echo 'a | b' \"$(echo c | cat)\" done | cat", 0, "a | b c done\n"),
            ("! (echo FAIL; false) | grep -q FAIL", 1, ""),
            ("if (echo FAIL; false) | grep -q FAIL; then exit 5; fi", 5, ""),
            ("case a in a|b) echo x; false;; esac | cat", 1, "x\n"),
            ("f() { false | cat; }; f", 1, ""),
            ("cat <<END | cat\na | b\nEND", 0, "a | b\n"),
        ] {
            let mut shell = std::process::Command::new("sh");
            let output = shell.arg("-c").arg(propagate_pipeline_failures(line)).output().unwrap();
            let actual = (output.status.code(), &*String::from_utf8_lossy(&output.stdout));
            assert_eq!(actual, (Some(expected_code), expected_output), "{line}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::build_proptest_config())]
        #[test]
        fn rewrite_only_inserts_text(line in r#"([|&;(){}'"`$\\#<\n é]|if |do |done|case |esac|a){0,30}"#) {
            let parts = [PIPELINE_START, PIPELINE_END, STAGE_START, STAGE_END];
            let rewritten = propagate_pipeline_failures(&line);
            assert_eq!(parts.iter().fold(rewritten, |text, part| text.replace(part, "")), line);
            assert!(list_simple_commands(&line).iter().all(|command| line.is_char_boundary(command.end)));
        }
    }
}
