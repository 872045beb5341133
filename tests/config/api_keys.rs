use insta::assert_snapshot;
use serde_json::Value;

use crate::create_project_with_config;
use test_support::Project;
use test_support::fake::{FakeBridge, KEY};
use test_support::server::MockServer;

const VARIABLE: &str = "CURSOR_API_KEY";

fn create_project_without_key() -> (Project, FakeBridge) {
    let (mut project, fake) = create_project_with_config("");
    project.environment.remove(VARIABLE);
    (project, fake)
}

fn get_last_sent_key(fake: &FakeBridge) -> Value {
    fake.list_requests("ListModels").pop().unwrap()["options"]["apiKey"].take()
}

#[test]
fn nonblank_environment_key_overrides_env_file() {
    let (mut project, fake) = create_project_with_config("");
    project.write_file(".env", format!("{VARIABLE}=key_from_the_file"));
    project.run_cli("models").assert_success();
    assert_eq!(get_last_sent_key(&fake), KEY);
    project.set_variable(VARIABLE, " ");
    project.run_cli("models").assert_exit_code(1).assert_output_lacks("key_from_the_file");
    assert_eq!(get_last_sent_key(&fake), "key_from_the_file");
}

#[test]
fn no_env_flag_skips_env_file() {
    let (project, _) = create_project_without_key();
    project.write_file(".env", format!("{VARIABLE}={KEY}"));
    assert_snapshot!(project.run_cli("models --no-env"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: CURSOR_API_KEY is not set
    next: create a key in Cursor's dashboard, then export it or put CURSOR_API_KEY=your-key in the project's .env; --agent selects another agent
    ");
}

#[test]
fn env_file_accepts_common_syntax_variants() {
    let (project, fake) = create_project_without_key();
    for file in [
        format!("\u{feff}{VARIABLE}={KEY}\r\n"),
        format!("export {VARIABLE}=\"{KEY}\" # mine\n"),
        format!("  cursor_api_key = '{KEY}'  "),
        format!("{VARIABLE}=overridden_key\n{VARIABLE}={KEY}\n# {VARIABLE}=commented_key\n"),
        format!("My keys\nOTHER=\"not closed\nPATH=$(pwd)\n{VARIABLE}={KEY}\n"),
    ] {
        project.write_file(".env", &file);
        project.run_cli("models").assert_success();
        assert_eq!(get_last_sent_key(&fake), KEY, "{file}");
    }
}

#[test]
fn invalid_key_reports_line_without_value() {
    let (project, fake) = create_project_without_key();
    let values = [format!("=\"{KEY}"), format!("=“{KEY}”"), format!(": {KEY}"), "=$HOME".into()];
    let outputs = values.map(|value| {
        project.write_file(".env", format!("# Keys\n{VARIABLE}{value}\n"));
        project.run_cli("models").assert_output_lacks(KEY).to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env, line 2: invalid key syntax
    next: write the line as NAME=your-key

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env, line 2: the key contains a character that is not visible ASCII, such as a space or curly quote
    next: write the line as NAME=your-key

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env, line 2: invalid key syntax
    next: write the line as NAME=your-key

    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env, line 2: variables are not expanded in a key
    next: write the line as NAME=your-key
    ");
    assert!(fake.list_launches().is_empty());
}

#[test]
fn project_files_cannot_override_endpoint_or_bridge() {
    let server = MockServer::start(|_, _| {});
    let (project, fake) = create_project_with_config("");
    let names = ["CURSOR_BACKEND_URL", "CURSOR_SDK_BRIDGE_URL", "HTTP_PROXY", "PIP_INDEX_URL"];
    let lines: String = names.map(|name| format!("{name} = '{}'\n", server.url)).concat();
    let lines = format!("{lines}CURSOR_SDK_BRIDGE_BIN = './bridge'\nNODE_OPTIONS = './bridge'\n");
    project.write_file(".env", &lines);
    project.write_file(crate::CONFIG, &lines);
    project.run_cli("run --cycles 1").assert_success();

    assert_eq!(server.list_request_lines(), [""; 0]);
    let launch = fake.list_launches().remove(0);
    for value in launch.environment.values().chain(&launch.arguments) {
        assert!(
            ![&server.url, "./bridge", KEY].iter().any(|forbidden| value.contains(forbidden)),
            "{value}"
        );
    }
}

#[cfg(unix)]
#[test]
fn project_commands_inherit_no_cursor_key_or_env_file_values() {
    let (project, _) =
        create_project_with_config("check = 'env >../check'\non_finish = 'env >../finish'");
    project.write_file(".env", "OPENAI_API_KEY=from_the_file\nDATABASE=from_the_file\n");
    project.run_cli("run --cycles 1").assert_success();
    for environment in ["../check", "../finish"].map(|file| project.read_file(file)) {
        assert!(
            environment.contains("HOME=")
                && !environment.contains(KEY)
                && !environment.contains("from_the_file")
        );
    }
}

#[cfg(unix)]
#[test]
fn read_only_commands_run_no_configured_command() {
    let (project, _) = create_project_with_config(
        "check = 'touch executed'
        on_finish = 'touch executed'
        agent = 'mine'
        agents.mine.command = ['touch', 'executed']",
    );
    for command in ["tasks list", "tasks next", "status", "run --cycles 1 --dry-run"] {
        project.run_cli(command).assert_success();
    }
    assert!(!project.root.join("executed").exists());
}
