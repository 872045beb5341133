//! Parses JUnit XML, Jest's JSON, and the output of `cargo test`, nextest and `go test -v`.

use std::io::{BufRead, Read};

use anyhow::{Result, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde::Deserialize;

use super::inventory::{Inventory, TestStatus};

const MAX_OUTPUT_LINE_BYTES: u64 = 4096;

/// Counts `testcase` elements, since the totals in a suite's attributes are often wrong.
pub fn parse_junit(xml: &str, inventory: &mut Inventory) -> Result<()> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut has_root, mut test) = (0usize, false, None);
    loop {
        match reader.read_event()? {
            Event::Start(element) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut test) {
                    ("testsuites" | "testsuite", _) => has_root = true,
                    (name, _) if depth == 1 => bail!("its root element is <{name}>"),
                    ("testcase", _) => {
                        let class_name = get_attribute(&element, "classname")?;
                        let name = format!("{class_name}::{}", get_attribute(&element, "name")?);
                        inventory.suites.extend([class_name, get_attribute(&element, "file")?]);
                        test = Some((name.trim_start_matches("::").to_owned(), TestStatus::Passed));
                    }
                    // Node reports an expected failure as both skipped and failed.
                    ("skipped", Some((_, status))) => *status = TestStatus::Skipped,
                    ("failure" | "error", Some((_, status @ TestStatus::Passed))) => {
                        *status = TestStatus::Failed
                    }
                    _ => {}
                }
            }
            Event::End(element) => {
                depth = depth.saturating_sub(1);
                if let Some((name, status)) =
                    test.take_if(|_| element.local_name().as_ref() == "testcase")
                {
                    inventory.add_test(name, status);
                }
            }
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(has_root, "it has no <testsuite> element");
    ensure!(depth == 0, "it is truncated");
    Ok(())
}

fn get_attribute(element: &BytesStart, name: &str) -> Result<String> {
    let Some(attribute) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
}

pub fn parse_jest_json(json: &str, inventory: &mut Inventory) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Report {
        test_results: Vec<Suite>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Suite {
        name: String,
        status: String,
        assertion_results: Vec<Test>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Test {
        full_name: String,
        status: String,
    }
    for suite in serde_json::from_str::<Report>(json)?.test_results {
        if suite.assertion_results.is_empty() && suite.status == "failed" {
            inventory.add_count(TestStatus::Failed, 1);
        }
        for Test { full_name, status } in suite.assertion_results {
            inventory.add_test(full_name, parse_status(&status).unwrap_or(TestStatus::Skipped));
        }
        inventory.suites.insert(suite.name);
    }
    Ok(())
}

/// Returns whether `output` has test results. It fails if a test binary ended before its summary.
pub fn parse_output(mut output: impl BufRead, inventory: &mut Inventory) -> Result<bool> {
    let (mut buffer, mut has_results, mut open_binary_count) = (Vec::new(), false, 0i64);
    let mut suite = String::new();
    while output.by_ref().take(MAX_OUTPUT_LINE_BYTES).read_until(b'\n', &mut buffer)? > 0 {
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(&buffer)).to_string();
        buffer.clear();
        // nextest indents the output of each test, which has libtest's lines.
        let is_indented = line.starts_with(' ');
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["running", count, "test" | "tests"]
                if !is_indented && count.parse::<u32>().is_ok() =>
            {
                open_binary_count += 1
            }
            ["test", "result:", "ok." | "FAILED.", ref counts @ ..] if !is_indented => {
                (has_results, open_binary_count) = (true, open_binary_count - 1);
                add_counts(counts, inventory);
            }
            ["test", name, "...", status, ..] if !is_indented => {
                if let Some(status) = parse_status(status) {
                    inventory.add_name(format!("{suite}::{name}"), status);
                }
            }
            ["Running", .., path, _] if path.ends_with(".rs") => {
                suite = path.into();
                inventory.suites.insert(suite.clone());
            }
            ["Summary", ref words @ ..] if words.contains(&"run:") => {
                has_results = true;
                add_counts(words, inventory);
            }
            ["---", status @ ("PASS:" | "FAIL:" | "SKIP:"), name, _] => {
                // Without `-v`, Go lists only the failures.
                has_results |= status != "FAIL:";
                parse_status(status).inspect(|status| inventory.add_test(name.into(), *status));
            }
            _ => {}
        }
    }
    ensure!(open_binary_count <= 0, "a test binary exited before it printed its results");
    Ok(has_results)
}

/// Adds each pair of words such as `3 passed;`.
fn add_counts(words: &[&str], inventory: &mut Inventory) {
    for [count, status] in words.array_windows() {
        if let (Ok(count), Some(status)) = (count.parse(), parse_status(status)) {
            inventory.add_count(status, count);
        }
    }
}

fn parse_status(word: &str) -> Option<TestStatus> {
    match word.trim_end_matches([',', ';', ':']) {
        "ok" | "passed" | "PASS" => Some(TestStatus::Passed),
        "FAILED" | "failed" | "FAIL" => Some(TestStatus::Failed),
        "ignored" | "skipped" | "SKIP" => Some(TestStatus::Skipped),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = r#"<?xml version="1.0"?><testsuite tests="99"><testsuite>
        <testcase classname="cart" name="a &amp; b"/>
        <testcase name="c"><skipped/><failure/></testcase>
        <testcase name="d"><error><![CDATA[<testcase/>]]></error></testcase>
        </testsuite></testsuite>"#;

    #[test]
    fn junit_parser_counts_test_cases_and_rejects_every_truncation() {
        let mut inventory = Inventory::default();
        parse_junit(REPORT, &mut inventory).unwrap();
        let Inventory { test_count, skip_count, failure_count, executed_names, .. } = inventory;
        assert_eq!((test_count, skip_count, failure_count), (3, 1, 1));
        assert_eq!(Vec::from_iter(executed_names), ["cart::a & b", "d"]);
        for length in 0..REPORT.len() {
            assert!(parse_junit(&REPORT[..length], &mut Inventory::default()).is_err(), "{length}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::build_proptest_config())]
        #[test]
        fn junit_parser_survives_corruption(offset in 0..REPORT.len(), text in "[<>/&\"a-z é]{0,8}") {
            let mut inventory = Inventory::default();
            let _ = parse_junit(&[&REPORT[..offset], &text, &REPORT[offset..]].concat(), &mut inventory);
            assert!(inventory.skip_count + inventory.failure_count <= inventory.test_count);
        }
    }
}
