//! Extracts the assertions of tests that are inside source files.

const RUST_TEST_MARKERS: [&str; 5] =
    ["#[cfg(test)]", "#[cfg(all(test", "#[test]", "::test", "#[rstest"];
const VITEST_MARKER: &str = "import.meta.vitest";

/// Returns whether a source file at `path` can contain tests.
pub fn can_contain_tests(path: &str) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    ["rs", "py", "js", "jsx", "mjs", "ts", "tsx", "mts"].contains(&extension)
}

pub struct Assertion {
    pub text: String,
    /// `text` without whitespace and trailing commas, so that formatting is no change, and with
    /// whatever in its Rust function prevents it from failing a test.
    pub key: String,
}

impl Assertion {
    fn new(text: String, context: &str) -> Self {
        let key = text.replace(char::is_whitespace, "").replace(",)", ")").replace(",]", "]");
        Self { key: format!("{context}{key}"), text }
    }
}

/// Tracks the constructs that disable an assertion without changing its text.
#[derive(Default)]
struct RustContext {
    /// Those read since the previous function.
    attributes: String,
    description: String,
}

impl RustContext {
    /// `rest` is the source after `token`.
    fn read_token(&mut self, token: &str, rest: &str) {
        match token {
            "#" if rest.starts_with('[') => {
                self.attributes += rest.split_inclusive(']').next().unwrap_or_default()
            }
            "fn" if rest.starts_with(' ') => {
                let attributes = std::mem::take(&mut self.attributes).replace("[cfg(test)]", "");
                let marks = [
                    (!attributes.contains("test"), "helper:"),
                    (attributes.contains("should_panic"), "should_panic:"),
                    (attributes.contains("[cfg(any())]"), "disabled:"),
                    (attributes.contains("[ignore"), "ignore:"),
                ];
                self.description = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
            }
            "return" if rest.starts_with(';') => self.description += "return:",
            _ => {}
        }
    }
}

pub fn list_assertions(path: &str, source: &str) -> Vec<Assertion> {
    if path.ends_with(".py") {
        list_doctests(source)
    } else if path.ends_with(".rs") {
        let is_test_module =
            path.split('/').any(|name| name.trim_end_matches(".rs").ends_with("tests"));
        let is_marker = |line: &&str| {
            line.starts_with("#[") && RUST_TEST_MARKERS.iter().any(|marker| line.contains(marker))
        };
        let lines = || source.lines().map(str::trim);
        let doc_lines =
            lines().filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")));
        let test_lines = lines().skip_while(|line| !is_test_module && !is_marker(line));
        let mut assertions = list_calls(doc_lines, "assert");
        assertions.extend(list_calls(test_lines, "assert"));
        assertions
    } else {
        list_calls(source.lines().skip_while(|line| !line.contains(VITEST_MARKER)), "expect")
    }
}

/// Returns each `>>>` example with its expected output.
fn list_doctests(source: &str) -> Vec<Assertion> {
    let extract = |example: &str| {
        let example = example.split("\"\"\"").next().unwrap_or_default();
        example.lines().take_while(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
    };
    source.split(">>> ").skip(1).map(|example| Assertion::new(extract(example), "")).collect()
}

/// Returns the calls, with their chained methods, of functions whose name contains `name`.
/// The `let` statement of an expected value counts as one.
/// Comments are skipped, so an assertion that is commented out counts as removed.
fn list_calls<'a>(lines: impl Iterator<Item = &'a str>, name: &str) -> Vec<Assertion> {
    let source = lines.collect::<Vec<_>>().join("\n");
    let (mut calls, mut rest, mut open_call) = (Vec::new(), &*source, None::<(String, usize)>);
    let mut context = RustContext::default();
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(measure_token(rest));
        match &mut open_call {
            _ if token.starts_with("//") || token.starts_with("/*") => {}
            Some((call, depth)) => {
                *call += token;
                *depth += usize::from(token == "(");
                *depth = depth.saturating_sub(usize::from(token == ")"));
                if token == ")" && *depth == 0 && !rest.trim_start().starts_with('.') {
                    calls.extend(
                        open_call
                            .take()
                            .map(|(call, _)| Assertion::new(call, &context.description)),
                    );
                }
            }
            None if token.contains(name) && rest.trim_start_matches('!').starts_with('(') => {
                open_call = Some((token.into(), 0));
            }
            None if token == "let" && rest.starts_with(" expected") => {
                let statement = format!("let{}", rest.split(";\n").next().unwrap_or_default());
                calls.push(Assertion::new(statement, ""));
            }
            None => context.read_token(token, rest),
        }
    }
    calls
}

/// Returns the length of the comment, literal, identifier or other character that starts `text`.
fn measure_token(text: &str) -> usize {
    let find_end = |start: usize, closer: &str| {
        text[start..].find(closer).map_or(text.len(), |offset| start + offset + closer.len())
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    match text.as_bytes() {
        [b'/', b'/', ..] => find_end(2, "\n"),
        [b'/', b'*', ..] => find_end(2, "*/"),
        [b'r', b'#', b'"', ..] => find_end(3, "\"#"),
        [b'r', b'"', ..] => find_end(2, "\""),
        [b'\'', _, b'\'', ..] => 3,
        [b'\'', b'\\', _, b'\'', ..] => 4,
        [b'"', rest @ ..] => {
            let mut is_escaped = false;
            let end = rest.iter().position(|byte| {
                let is_end = *byte == b'"' && !is_escaped;
                is_escaped = *byte == b'\\' && !is_escaped;
                is_end
            });
            end.map_or(text.len(), |offset| offset + 2)
        }
        _ => text.find(|c| !is_word(c)).unwrap_or(text.len()).max(text.ceil_char_boundary(1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_active_assertions_of_tests_are_listed() {
        let rust = "/// assert!(documented());\nfn f() { assert!(invariant); }\n#[cfg(test)]\nmod tests {\n// assert!(a);\n/* assert!(b); */\nassert_eq!(\n f('('), // why\n \"\\\")\",\n);\n}";
        for (path, source, expected) in [
            ("src/a.rs", rust, r#"assert!(documented()) assert_eq!(f('('),"\")")"#),
            (
                "a.ts",
                "expect(0)\nif (import.meta.vitest) { expect(f(1))\n.toBe(2) }",
                "expect(f(1)).toBe(2)",
            ),
            ("a.py", "\"\"\"\n>>> f(1)\n2\n\nText\n\"\"\"", "f(1)2"),
        ] {
            let keys = list_assertions(path, source).into_iter().map(|assertion| assertion.key);
            assert_eq!(keys.collect::<Vec<_>>().join(" "), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::build_proptest_config())]
        #[test]
        fn assertions_are_parts_of_any_source(source in r##"(assert!\(|[)("'\\/*#ré \n]){0,40}"##) {
            for assertion in list_assertions("tests.rs", &source) {
                assert!(assertion.text.contains("assert") && assertion.text.ends_with(')'));
            }
        }
    }
}
