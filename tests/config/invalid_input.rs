use insta::assert_snapshot;
use proptest::prelude::*;

use crate::{CONFIG, DRY_RUN, create_project_with_config};
use test_support::build_proptest_config;

#[test]
fn invalid_config_reports_line_without_side_effects() {
    let (project, fake) = create_project_with_config("");
    let rule = |min, max| format!("{{min_score = {min}, max_score = {max}, model = 'opus'}}");
    let mut outputs = String::new();
    for line in [
        "check = 'open",
        "cycles = 2",
        "<<<<<<< HEAD",
        "corrections = -1",
        "commit = 'maybe'",
        "max_time = 8",
        "max_cost = '1,50'",
        "max_tokens = 0",
        "task_source = 'random'",
        "check = ['cargo', 'test']",
        "agents.mine.command = []",
        "profile.unused.idle_timeout = 'soon'",
        &format!("routing.rules = [{}]", rule(5, 2)),
        &format!("routing.rules = [{}, {}]", rule(1, 5), rule(5, 9)),
    ] {
        project.write_file(CONFIG, format!("cycles = 1\n{line}\n"));
        let before = project.read_all_files();
        outputs += &format!("# {line}\n{}\n", project.run_cli("run"));
        assert_eq!(project.read_all_files(), before);
    }
    assert_snapshot!(outputs, @r#"
    # check = 'open
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: invalid TOML: invalid literal string, expected `'`
    next: fix that line

    # cycles = 2
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: invalid TOML: duplicate key
    next: fix that line

    # <<<<<<< HEAD
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: invalid TOML: key with no value, expected `=`
    next: fix that line

    # corrections = -1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: corrections: "-1" is not an integer from 0 to 4294967295
    next: fix that line

    # commit = 'maybe'
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: commit: "maybe" is not a boolean (true or false)
    next: fix that line

    # max_time = 8
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: max_time: "8" is not a duration such as 90s, 45m or 8h
    next: fix that line

    # max_cost = '1,50'
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: max_cost: "1,50" is not an amount of US dollars such as 5 or 12.50
    next: fix that line

    # max_tokens = 0
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: max_tokens: "0" is not a number of tokens such as 500000, 500k or 2M
    next: fix that line

    # task_source = 'random'
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: task_source: unknown variant `random`, expected `handover` or `sequential`
    next: fix that line

    # check = ['cargo', 'test']
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: check: invalid type: sequence, expected a string
    next: fix that line

    # agents.mine.command = []
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: agents: command must start with a program name
    next: fix that line

    # profile.unused.idle_timeout = 'soon'
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: idle_timeout: "soon" is not a duration such as 90s, 45m or 8h
    next: fix that line

    # routing.rules = [{min_score = 5, max_score = 2, model = 'opus'}]
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: routing: a rule's min_score 5 is greater than its max_score 2
    next: fix that line

    # routing.rules = [{min_score = 1, max_score = 5, model = 'opus'}, {min_score = 5, max_score = 9, model = 'opus'}]
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: routing: two rules cover the score 5
    next: fix that line
    "#);
    assert!(fake.list_launches().is_empty());
}

#[test]
fn config_syntax_error_names_non_ascii_character() {
    let (project, _) = create_project_with_config("");
    project.write_file(CONFIG, "cycles =\u{a0}1");
    assert_snapshot!(project.run_cli(DRY_RUN), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: invalid TOML: string values must be quoted, expected literal string (the line has a no-break space)
    next: fix that line
    ");
    project.write_file(CONFIG, "check = “make”");
    assert_snapshot!(project.run_cli(DRY_RUN), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: invalid TOML: string values must be quoted, expected literal string (the line has curly quotes)
    next: fix that line
    ");
}

#[test]
fn queue_syntax_error_names_curly_quotes() {
    let (project, _) = create_project_with_config("");
    project.write_file(test_support::QUEUE, "{“tasks”: []}");
    assert_snapshot!(project.run_cli("tasks list"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/tasks.json is not a valid queue: key must be a string at line 1 column 2, near `{“tasks”: []}` (the line has curly quotes)
    next: fix the file, or restore it from version control; it was not modified
    ");
}

#[test]
fn invalid_flag_value_reports_flag() {
    let (project, _) = create_project_with_config("");
    assert_snapshot!(project.run_cli("run --cycles 0"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: --cycles: "0" is not an integer from 1 to 4294967295, or `all`
    next: see --help for valid values
    "#);
    assert_snapshot!(project.run_cli("run --config missing.toml"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --config missing.toml does not exist
    next: check the path
    ");
    assert_snapshot!(project.run_cli("models --agent gemnii"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: unknown agent "gemnii"; available agents: cursor, claude, codex, copilot, cursor-cli, gemini, opencode, qwen
    next: select one of them, or add [agents.NAME] with command = ["PROGRAM", "ARGUMENT"] to cyclopsctl.toml
    "#);
}

#[test]
fn binary_oversized_or_deeply_nested_config_is_rejected() {
    let (project, _) = create_project_with_config("");
    let outputs = [
        b"cycles = 1 # caf\xe9".to_vec(),
        vec![b'#'; 2 << 20],
        format!("a = {}", "[".repeat(100_000)).into(),
        format!("{}b = 1", "a.".repeat(100_000)).into(),
    ]
    .map(|contents| {
        project.write_file(CONFIG, contents);
        project.run_cli(DRY_RUN).to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml is not UTF-8 text, from line 1
    next: save it as plain text, in UTF-8

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml is larger than the limit of 1 MiB
    next: check that the path is correct, or reduce the file's size

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: invalid TOML: cannot recurse further; max recursion depth met
    next: fix that line

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: invalid TOML: cannot recurse further; max recursion depth met
    next: fix that line
    ");
}

#[test]
fn missing_or_corrupt_rules_file_is_rejected() {
    let (project, _) = create_project_with_config("cycles = 1\nrouting.rules_file = 'r.json'");
    assert_snapshot!(project.run_cli(DRY_RUN), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: rules_file [ROOT]/r.json does not exist
    next: fix that file, or remove rules_file from the config
    ");
    let outputs = [
        "{\n\"rules\": [",
        "{}\n{\"rules\": []}",
        "[]",
        r#"[{"min_score": 1, "max_score": 9, "model": "opus"}]"#,
        r#"{"rules": [{"min_score": 1, "model": "opus"}]}"#,
    ]
    .map(|contents| {
        project.write_file("r.json", contents);
        project.run_cli(DRY_RUN).to_string()
    });
    assert_snapshot!(outputs.join("\n"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/r.json is not a valid rules file: EOF while parsing a list at line 2 column 10
    next: fix that file, or remove rules_file from the config

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/r.json is not a valid rules file: trailing characters at line 2 column 1
    next: fix that file, or remove rules_file from the config

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/r.json is not a valid rules file: expected an object, such as {"rules": [...]}
    next: fix that file, or remove rules_file from the config

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/r.json is not a valid rules file: expected an object, such as {"rules": [...]}
    next: fix that file, or remove rules_file from the config

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/r.json is not a valid rules file: missing field `max_score` at line 1 column 44
    next: fix that file, or remove rules_file from the config
    "#);
}

proptest! {
    #![proptest_config(build_proptest_config(8))]

    #[test]
    fn arbitrary_value_types_never_panic(lines in prop::collection::vec(generate_config_line(), 12)) {
        let (project, _) = create_project_with_config("");
        for line in lines {
            project.write_file(CONFIG, &line);
            let output = project.run_cli(&format!("{DRY_RUN} --cycles 1 --profile p"));
            match output.code {
                Some(0) => prop_assert!(output.parse_json()["cycles"].is_array(), "{line}: {output}"),
                Some(1) => prop_assert!(output.stderr.contains("error: "), "{line}: {output}"),
                _ => prop_assert!(false, "{line}: {output}"),
            }
        }
    }
}

fn generate_config_line() -> impl Strategy<Value = String> {
    let key =
        "(profile|p|run|tasks|routing|routing_profile|rules|fallback|agents|max_cost|task_id)";
    let value = r"(1|-1|nan|1e400|true|''|'p'|\[\]|\[\[1\]\]|\[\{\}\]|\{\}|2020-01-01)";
    prop::string::string_regex(&format!(r"(profile\.p\.)?({key}\.){{0,2}}{key} = {value}")).unwrap()
}
