use test_support::Project;

#[test]
fn cli_reference_matches_generated_markdown() {
    let generated = Project::new_empty().run_cli("man --markdown").assert_success().stdout;
    assert!(
        generated == include_str!("../../docs/cli.md"),
        "docs/cli.md is out of date: run `cargo run -q -- man --markdown > docs/cli.md`"
    );
}

#[test]
fn man_page_includes_commands_flags_and_examples() {
    let page = Project::new_empty()
        .run_cli("man")
        .assert_success()
        .assert_stdout_contains(".TH cyclopsctl 1");
    page.assert_stdout_contains(".SH \"CYCLOPSCTL TASKS SET-STATUS\"")
        .assert_stdout_contains("\\-\\-max\\-cost")
        .assert_stdout_contains("cyclopsctl logs \\-\\-follow");
}

#[test]
fn completions_include_flags_for_every_shell() {
    let project = Project::new_empty();
    for shell in ["bash", "zsh", "fish", "PowerShell", "elvish"] {
        project
            .run_cli(&format!("completions {shell}"))
            .assert_success()
            .assert_stdout_contains("max-cost")
            .assert_stdout_contains("set-status");
    }
}

#[test]
fn completions_rejects_unknown_shell() {
    insta::assert_snapshot!(Project::new_empty().run_cli("completions cmd"), @"
    exit code: 1
    --- stderr
    error: invalid value 'cmd' for '<SHELL>'
      [possible values: bash, elvish, fish, powershell, zsh]

    For more information, try '--help'.
    ");
}

#[test]
#[cfg(unix)]
fn bash_completes_subcommand_and_flag_value() {
    let project = Project::new_empty();
    project.write_file("completions.bash", project.run_cli("completions bash").stdout);
    for (arguments, expected) in [("rep", "report"), ("report --format mark", "markdown")] {
        let mut bash = project.build_program_command("bash", "-c");
        bash.arg(format!(
            r#". ./completions.bash; COMP_WORDS=(cyclopsctl {arguments}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _cyclopsctl cyclopsctl "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        ));
        assert_eq!(
            test_support::CommandOutput::from(bash).assert_success().stdout.trim(),
            expected
        );
    }
}
