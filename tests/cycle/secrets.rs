//! API keys must not reach child processes, the terminal or written files.

use crate::*;
use test_support::fake::*;

const OTHER_KEY: &str = "sk-made-up-other-provider-key";

#[test]
fn child_environment_excludes_api_key_and_env_file() {
    let (mut project, fake) = create_runnable_project("1:pending");
    project.set_variable("COLOUR", "blue");
    project.write_file(
        ".env",
        format!("CURSOR_API_KEY=loses-to-the-real-one\nOTHER_API_KEY={OTHER_KEY}"),
    );
    project.write_file(CONFIG, "check = 'env >$HOME/check'\non_finish = 'env >$HOME/on_finish'");
    project.run_cli("run --cycles 1").assert_success();

    let bridge = format!("{:?}", fake.list_launches()[0]);
    for environment in
        [bridge, project.read_file("../outside/check"), project.read_file("../outside/on_finish")]
    {
        assert!(
            environment.contains("blue")
                && !environment.contains("API_KEY")
                && !environment.contains(KEY),
            "{environment}"
        );
    }
}

#[test]
fn printed_api_keys_are_redacted_in_all_outputs() {
    let (mut project, fake) = create_runnable_project("1:pending");
    project.environment.remove("CURSOR_API_KEY");
    project.write_file(".env", format!("CURSOR_API_KEY={KEY}\nOTHER_API_KEY={OTHER_KEY}\n"));
    project.write_file(CONFIG, "on_finish = 'cat >summary.json'\ncycle_log = 'cycles.jsonl'");
    let (head, tail) = KEY.split_at(12);
    let leak = [
        emit_text(head),
        emit_text(tail),
        run_shell(format!("echo {KEY} {OTHER_KEY}")),
        DefaultBehavior,
    ];
    fake.script_next_turn(Implement, leak)
        .script_every_turn(Correction, [fail_turn(&format!("the key {KEY} broke"))]);

    let flags = "--check 'cat .env; exit 1' --corrections 1 --retry-on off -vv";
    let output = project
        .run_cli(&format!("run --cycles 1 {flags}"))
        .assert_exit_code(2)
        .assert_stdout_contains("[redacted]");
    output.assert_output_lacks(KEY).assert_output_lacks(OTHER_KEY);
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Correction:1");
    assert!(fake.list_turns().iter().all(|turn| !turn.text.contains(KEY)));
    for (path, bytes) in project
        .read_all_files()
        .into_iter()
        .filter(|(path, _)| path != ".env" && !path.contains("/checkpoints/env/"))
    {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(tail) && !text.contains(OTHER_KEY), "{path}: {text}");
    }
}

#[test]
fn project_env_file_cannot_override_bridge() {
    let (project, fake) = create_runnable_project("1:pending");
    project
        .write_file(".env", "CURSOR_SDK_BRIDGE_BIN=./mine\nCURSOR_BACKEND_URL=http://127.0.0.1:1");
    project.run_cli("run --cycles 1").assert_success();
    assert!(!fake.list_launches()[0].environment.contains_key("CURSOR_BACKEND_URL"));
}

#[test]
fn initial_check_log_has_no_secret_of_nested_env_file() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.write_file("api/.env", format!("OTHER_API_KEY={OTHER_KEY}"));
    project.run_cli("run --cycles 1 --review off --check 'cat api/.env'").assert_success();
    let log = &read_events(&project, "check_ended")[0]["log"];
    assert_eq!(project.read_file(log.as_str().unwrap()), "OTHER_API_KEY=[redacted]");
}

#[test]
fn secret_of_new_env_file_is_not_committed_unless_sample_has_it() {
    for (script, exit_code) in [
        ("cp .env config".to_owned(), 2),
        (format!("touch cache-{OTHER_KEY}"), 2),
        ("cp .env .env.example".into(), 0),
    ] {
        let (project, fake) = crate::commit::create_git_project("1:pending");
        let script = format!("echo OTHER_API_KEY={OTHER_KEY} >.env; {script}");
        fake.script_next_turn(Implement, [run_shell(script)]);
        let output = project.run_cli("run --cycles 1 --commit").assert_exit_code(exit_code);
        assert_eq!(output.stdout.contains("a secret from the environment"), exit_code == 2);
    }
}

#[test]
fn saved_branch_omits_file_with_secret_in_name() {
    let (project, fake) = crate::commit::create_git_project("1:pending");
    project.write_file(".env", format!("OTHER_API_KEY={OTHER_KEY}"));
    fake.script_next_turn(Implement, [run_shell(format!("touch work cache-{OTHER_KEY}"))]);
    project.run_cli("run --cycles 1 --commit --keep-going").assert_exit_code(2);
    let history = project.run_git("log --all --name-only --format=");
    assert!(history.lines().any(|path| path == "work") && !history.contains(OTHER_KEY));
}
