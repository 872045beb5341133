use std::fs;

use crate::{CONFIG, DRY_RUN, create_project_with_config, get_planned_cycles, get_planned_models};
use insta::assert_snapshot;
use test_support::{CommandOutput, normalize_text};

#[test]
fn precedence_is_flag_profile_extra_file_project_file() {
    let (project, _) = create_project_with_config("cycles = 1\n[profile.night]\ncycles = 3");
    project.write_file("extra.toml", "cycles = 2");
    for (flags, cycles) in [
        ("", 1),
        ("--config extra.toml", 2),
        ("--config extra.toml --profile night", 3),
        ("--config extra.toml --profile night --cycles 4", 4),
    ] {
        assert_eq!(get_planned_cycles(&project, flags).len(), cycles, "{flags}");
    }
}

#[test]
fn profile_inherits_unset_keys() {
    let (project, _) = create_project_with_config(
        "cycles = 3
        routing.composer_tier = 'fast'
        profile.low_cost.routing_profile = 'cheap'
        profile.mixed = {routing_profile = 'cheap', opus_enabled = true}
        routing_profile.cheap.opus_enabled = false",
    );
    let fast = "composer-2.5-fast composer-2.5-fast";
    assert_eq!(
        get_planned_models(&project, "--profile low_cost"),
        format!("{fast} composer-2.5-fast")
    );
    assert_eq!(
        get_planned_models(&project, "--profile mixed"),
        format!("{fast} opus-high-thinking")
    );
    assert_eq!(
        get_planned_models(&project, "--profile mixed --no-opus"),
        format!("{fast} composer-2.5-fast")
    );
}

#[test]
fn unknown_profile_error_lists_defined_profiles() {
    let (project, _) = create_project_with_config("[profile.night]\nrouting_profile = 'missing'");
    assert_snapshot!(project.run_cli("run --profile nigth"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: unknown profile "nigth"; defined in the config: night
    next: add [profile.nigth] to cyclopsctl.toml, or select a defined one
    "#);
    assert_snapshot!(project.run_cli("run --profile night"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: unknown routing_profile "missing"; defined in the config: none
    next: add [routing_profile.missing] to cyclopsctl.toml, or select a defined one
    "#);
}

#[test]
fn paths_resolve_against_project_root_or_home() {
    let (project, fake) =
        create_project_with_config("cycles = 1\nupdate_handover = 'a/u.md'\nai_context = '~/c.md'");
    project.write_file("a/u.md", "Custom update prompt.");
    fs::write(project.home_directory.join("c.md"), "Custom context.").unwrap();
    let mut command = project.build_command("run --require-ai-context");
    command.current_dir(project.root.join("a"));
    CommandOutput::from(command).assert_success();
    let turns = fake.list_turns();
    assert!(turns[0].text.contains("Custom context."), "{}", turns[0].text);
    assert!(turns[1].text.contains("Custom update prompt."), "{}", turns[1].text);
}

#[test]
fn unknown_key_warns_with_line_and_suggestion() {
    let (project, _) = create_project_with_config(
        "cycles = 1
        max_cots = 5
        [[routing.rules]]
        min_score = 1
        max_score = 2
        model = 'opus'
        modle = 'grok'
        [agents.mine]
        comand = ['mine']
        [profile.night]
        comit = true",
    );
    assert_snapshot!(normalize_text(&project.run_cli(DRY_RUN).assert_success().stderr), @"
    warning: [ROOT]/cyclopsctl.toml, line 11: unknown key `comit` is ignored; did you mean `commit`?
    warning: [ROOT]/cyclopsctl.toml, line 9: unknown key `agents.mine.comand` is ignored; did you mean `command`?
    warning: [ROOT]/cyclopsctl.toml, line 2: unknown key `max_cots` is ignored; did you mean `max_cost`?
    warning: [ROOT]/cyclopsctl.toml, line 7: unknown key `routing.rules.0.modle` is ignored; did you mean `model`?
    ");
}

#[test]
fn top_level_key_inside_table_is_rejected() {
    let outputs = ["routing", "agents.gemini"].map(|table| {
        let (project, fake) =
            create_project_with_config(&format!("cycles = 1\n[{table}]\n\nmax_cost = 5"));
        let output = project.run_cli("run");
        assert!(fake.list_launches().is_empty());
        output.to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 4: `max_cost` has no effect under [routing]
    next: move that line above the first [table], or into a [profile.NAME]

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 4: `max_cost` has no effect under [agents.gemini]
    next: move that line above the first [table], or into a [profile.NAME]
    ");
}

#[test]
fn config_accepts_case_crlf_bom_and_utf16() {
    let (project, _) = create_project_with_config("");
    let text = "Cycles = ' 3'\r\n\r\n[Routing]\r\nOpus-Enabled = 'No' # too expensive\r\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        project.write_file(CONFIG, contents);
        assert_eq!(get_planned_models(&project, ""), "composer-2.5 composer-2.5 composer-2.5");
    }
}

#[test]
fn keys_of_routing_rules_are_case_insensitive() {
    let (project, _) = create_project_with_config("");
    for table in ["Routing.Rules", "Rules"] {
        let rule = "Min-Score = 1\nMAX_SCORE = 10\nModel = 'composer-2.5'";
        project.write_file(CONFIG, format!("cycles = 3\n[[{table}]]\n{rule}\n"));
        assert_eq!(get_planned_models(&project, ""), "composer-2.5 composer-2.5 composer-2.5");
    }
}

#[test]
fn python_tool_config_loads_without_warnings() {
    let (project, _) = create_project_with_config("");
    let config = format!(
        "project_root = '{}'
        cycles = '5'
        current_handover = 'current-handover-prompt.md'
        update_handover = 'update-handover-prompt.md'
        first_prompt = 'prompts/setup-ai-workflow.md'
        complexity_report = '.cyclopsctl/reports/complexity-report.json'
        tag = ''
        default_model = 'composer-2.5'
        task_source = 'handover'
        task_backend = 'native'
        retry_on = false
        retry_backoff_seconds = [5, 15]
        state_file = '.'
        history_file = ''
        [run]
        git_summary = true
        cycle_log = ''
        [tasks]
        backend = 'native'
        parse_model = 'auto'
        default_num_tasks = '20'
        [routing]
        grok_tier = 'fast'
        fable_enabled = true
        [profile.pinned]
        pinned_task_id = 3
        [profile.low-credits]
        composer_tier = 'fast'
        routing_profile = 'fast-default'
        [routing_profile.fast-default]
        fable_enabled = false",
        project.root.display()
    );
    project.write_file(CONFIG, config);
    assert_eq!(get_planned_cycles(&project, "--config cyclopsctl.toml").len(), 5);
    assert_eq!(get_planned_cycles(&project, "--profile pinned")[0]["task"], "3");
    assert_eq!(
        get_planned_models(&project, "--profile low-credits"),
        ["composer-2.5-fast"; 5].join(" ")
    );

    let mut scheduled =
        project.build_command(&format!("{DRY_RUN} --config '../my project/{CONFIG}'"));
    scheduled.current_dir(&project.home_directory);
    assert_eq!(
        CommandOutput::from(scheduled).assert_success().parse_json()["cycles"][0]["title"],
        "Title 1"
    );
}

#[test]
fn copied_project_ignores_configured_project_root() {
    let (project, _) = create_project_with_config("");
    project.write_file(
        CONFIG,
        format!("cycles = 1\nproject_root = '{}'", project.home_directory.display()),
    );
    project
        .run_cli(DRY_RUN)
        .assert_success()
        .assert_stderr_contains("is ignored: the project root is")
        .assert_stdout_contains("Title 1");
}

#[test]
fn documented_config_examples_are_valid() {
    let (project, _) = create_project_with_config("");
    let pages = [include_str!("../../docs/configuration.md"), include_str!("../../docs/agents.md")];
    let examples: Vec<_> = pages.iter().flat_map(|page| page.split("```toml").skip(1)).collect();
    assert!(examples.len() > 3);
    for example in examples {
        project.write_file(CONFIG, example.split("```").next().unwrap());
        assert_eq!(get_planned_cycles(&project, "--cycles 1").len(), 1);
    }
}
