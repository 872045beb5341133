use insta::assert_snapshot;
use serde_json::{Value, json};

use test_support::acp::*;

const ENV_FILE: &str = "GEMINI_API_KEY=gemini-from-the-file
GOOGLE_API_KEY=google-from-the-file
MY_TOKEN=token-from-the-file
OPENAI_API_KEY=openai-from-the-file
GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:1
";

#[test]
fn agent_receives_only_configured_keys_from_env_file() {
    let (mut project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "gemini", "agents.gemini.keys = ['MY_TOKEN']");
    project.write_file(".env", ENV_FILE);
    project.set_variable("GOOGLE_API_KEY", "google-from-the-shell");
    project.set_variable("CURSOR_API_KEY", "cursor-from-the-shell");
    project.run_cli("models").assert_success();
    project.run_cli("models --no-env").assert_success();
    let get_launch_keys = |launch: usize| {
        let mut environment = agent.list_launches().remove(launch);
        environment.retain(|name, _| ["KEY", "TOKEN", "URL"].iter().any(|end| name.ends_with(end)));
        environment.into_values().collect::<Vec<_>>()
    };
    assert_eq!(
        get_launch_keys(0),
        ["gemini-from-the-file", "google-from-the-shell", "token-from-the-file"]
    );
    assert_eq!(get_launch_keys(1), ["google-from-the-shell"]);
}

#[cfg(unix)]
#[test]
fn keys_printed_by_agent_are_redacted_in_output_and_files() {
    let (mut project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "gemini", "agents.gemini.keys = ['MY_TOKEN']");
    project.write_file(".env", ENV_FILE.replace("from-the-file", "made-up-secret"));
    project.set_variable("OTHER_API_KEY", "other-made-up-secret");
    agent.script_turn(
        1,
        [
            Shell("env; cat .env # token-made-up-secret".into()),
            Stderr { text: "gemini-made-up-secret".into(), times: 1 },
            respond_with_error(401, "openai-made-up-secret is wrong"),
        ],
    );
    project
        .run_cli("run --cycles 1 --retry-on off -vv")
        .assert_exit_code(2)
        .assert_stdout_contains("[redacted] is wrong")
        .assert_output_lacks("made-up-secret");
    assert!(
        json!(read_records(&project, "transcript-1.jsonl"))
            .to_string()
            .contains("MY_TOKEN=[redacted]")
    );
    for (path, bytes) in project
        .read_all_files()
        .into_iter()
        .filter(|(path, _)| path != ".env" && !path.contains("/checkpoints/env/"))
    {
        assert!(!String::from_utf8_lossy(&bytes).contains("made-up-secret"), "{path}");
    }
}

#[test]
fn project_files_cannot_pass_cursor_key_to_agent() {
    let (mut project, agent) = create_acp_project("1:pending");
    project.set_variable("CURSOR_API_KEY", "cursor-from-the-shell");
    agent.write_config(&project, "fake", "agents.fake.keys = ['CURSOR_API_KEY']");
    assert_snapshot!(project.run_cli("models"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 3: agents: keys must not contain CURSOR_API_KEY; use the agent's own login command
    next: fix that line
    ");
    agent.write_config(&project, "gemini", "");
    project.write_file(".env", "GEMINI_API_KEY=${CURSOR_API_KEY}");
    assert_snapshot!(project.run_cli("models"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env, line 1: variables are not expanded in a key
    next: write the line as NAME=your-key
    ");
    assert!(agent.list_launches().is_empty());
}

#[test]
fn opencode_permission_variable_overrides_default_rules() {
    let (mut project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "opencode", "");
    project.set_variable("OPENCODE_PERMISSION", json!({"bash": "deny", "doom_loop": "allow"}));
    project.run_cli("models").assert_success();
    let rules: Value =
        serde_json::from_str(&agent.list_launches()[0]["OPENCODE_PERMISSION"]).unwrap();
    assert_eq!(
        ["bash", "doom_loop", "external_directory"].map(|rule| &rules[rule]),
        ["deny", "allow", "deny"]
    );
}

#[test]
fn opencode_password_is_random_for_each_launch() {
    let (project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "opencode", "");
    let [first, second] = [0, 1].map(|index| {
        project.run_cli("models").assert_success();
        agent.list_launches()[index]["OPENCODE_SERVER_PASSWORD"].clone()
    });
    assert_eq!((first.len(), second.len()), (32, 32));
    assert_ne!(first, second);
}
