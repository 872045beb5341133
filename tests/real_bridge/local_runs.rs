//! Local agents, the kind that users run. Offline, each run retries for about 15s and then fails.

use std::fs;

use nix::sys::signal::{SIGINT, SIGTERM};

use crate::fixture::{Fixture, get_bridge_directory};
use crate::proxy::AgentKind;
use test_support::acp::list_remaining_processes;
use test_support::{BackgroundProcess, wait_until};

const RUN: &str = "run --cycles 1 --retry-backoff-seconds 0";

/// Starts a run in which a descendant of the bridge calls `setsid`, as agent commands do.
fn spawn_run_with_detached_child(fixture: &Fixture) -> BackgroundProcess {
    fixture.set_prompt_hook("setsid sleep 600 </dev/null >/dev/null 2>&1 &");
    let run = fixture.project.spawn_cli(RUN);
    fixture.wait_for_turns(1);
    wait_until("the detached child starts", || {
        list_remaining_processes(&fixture.project)
            .iter()
            .any(|command| command.starts_with("sleep\0"))
    });
    run
}

/// Returns the agent ids of the first turn and of the resumed turn.
fn resume_and_terminate_run(fixture: &Fixture) -> [serde_json::Value; 2] {
    let resumed = fixture.project.spawn_cli(&format!("{RUN} --resume --retry-on off"));
    fixture.wait_for_turns(2);
    resumed.send_signal(SIGTERM);
    resumed.wait_for_exit().assert_exit_code(143);
    fixture.assert_no_leaks();
    fixture.list_turn_agents().try_into().unwrap()
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn failure_after_reconnect_is_reported_without_resend() {
    let mut fixture = Fixture::new("1:pending");
    let proxy = fixture.install_proxy(AgentKind::Local);
    proxy.disconnect_after("RUNNING");
    fixture
        .project
        .run_cli("run --cycles 1 --retry-on off")
        .assert_exit_code(2)
        .assert_stdout_contains("exchange endpoint not found");
    assert_eq!(
        (proxy.list_requests("Send").len(), proxy.list_requests("ObserveRun").len()),
        (1, 1)
    );
    assert_eq!(proxy.list_run_statuses(), ["ERROR"]);
    assert_eq!(fixture.project.list_statuses(), "1:pending");
    fixture.assert_no_leaks();
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn sigint_cancels_run_with_or_without_reconnect() {
    for trigger in ["matches no frame", "RUNNING"] {
        let mut fixture = Fixture::new("1:pending");
        let proxy = fixture.install_proxy(AgentKind::Local);
        proxy.disconnect_after(trigger);
        let run = fixture.project.spawn_cli(RUN);
        fixture.wait_for_turns(1);
        run.send_signal(SIGINT);
        run.wait_for_exit().assert_exit_code(130);
        assert_eq!(proxy.list_run_statuses(), ["CANCELLED"], "{trigger}");
    }
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn sigint_terminates_descendants_and_leaves_agent_resumable() {
    let fixture = Fixture::new("1:pending");
    let run = spawn_run_with_detached_child(&fixture);
    run.send_signal(SIGINT);
    run.wait_for_exit().assert_exit_code(130).assert_stdout_contains("--resume");
    fixture.assert_no_leaks();
    let [first, second] = resume_and_terminate_run(&fixture);
    assert_eq!(first, second);
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn sigkill_terminates_descendants_and_leaves_agent_resumable() {
    let fixture = Fixture::new("1:pending");
    spawn_run_with_detached_child(&fixture).kill();
    wait_until("all processes exit", || list_remaining_processes(&fixture.project).is_empty());
    let [first, second] = resume_and_terminate_run(&fixture);
    assert_eq!(first, second);
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn resume_replaces_unknown_agent() {
    let fixture = Fixture::new("1:pending");
    let run = spawn_run_with_detached_child(&fixture);
    run.send_signal(SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    fs::remove_dir_all(fixture.project.home_directory.join(".cursor")).unwrap();
    let [first, second] = resume_and_terminate_run(&fixture);
    assert_ne!(first, second);
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn killed_bridge_restarts_with_same_agent() {
    let mut fixture = Fixture::new("1:pending");
    let proxy = fixture.install_proxy(AgentKind::Local);
    let run = fixture.project.spawn_cli(RUN);
    fixture.wait_for_turns(1);
    proxy.kill_bridge();
    fixture.wait_for_turns(2);
    run.send_signal(SIGINT);
    run.wait_for_exit().assert_exit_code(130).assert_output_lacks("already has active run");
    let agents = fixture.list_turn_agents();
    assert_eq!(agents[0], agents[1]);
    let calls =
        ["CreateAgent", "ResumeAgent", "Send"].map(|method| proxy.list_requests(method).len());
    assert_eq!(calls, [1, 1, 2]);
    fixture.assert_no_leaks();
}

/// The shell tool is unreachable offline, so a hook emulates it: a login shell, then the prelude.
#[test]
#[ignore = "needs Cursor's bridge"]
fn prelude_restores_path_after_login_profile() {
    let sdk = get_bridge_directory().join("node_modules/@cursor/sdk/dist/esm/804.js");
    let prelude_lookup = "process.env.__CURSOR_SANDBOX_ENV_RESTORE";
    assert!(fs::read_to_string(sdk).unwrap().contains(prelude_lookup));

    let fixture = Fixture::new("1:pending");
    let home = &fixture.project.home_directory;
    fs::write(home.join(".profile"), "PATH=/usr/bin:/bin").unwrap();
    fixture.set_prompt_hook(
        r#"(env; eval "$__CURSOR_SANDBOX_ENV_RESTORE"; cyclopsctl tasks next) >~/seen; touch ~/done"#,
    );
    let run = fixture.project.spawn_cli(RUN);
    wait_until("the hook has run", || home.join("done").exists());
    run.send_signal(SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    let hook_output = fs::read_to_string(home.join("seen")).unwrap();
    for expected in ["\nPATH=/usr/bin:/bin\n", "CYCLOPSCTL_RUN_ID=", "Title 1"] {
        assert!(
            format!("\n{hook_output}").contains(expected),
            "{expected:?} is not in {hook_output}"
        );
    }
    fixture.assert_no_leaks();
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn planning_agent_has_read_only_tools_without_hooks() {
    let mut fixture = Fixture::new("");
    let proxy = fixture.install_proxy(AgentKind::Local);
    fixture.project.write_file("prd.md", "# Counter\n\nCount the words in a file.\n");
    fixture.set_prompt_hook("touch hooked");
    let planning = fixture.project.spawn_cli("bootstrap");
    fixture.wait_for_turns(1);
    planning.send_signal(SIGINT);
    planning.wait_for_exit().assert_exit_code(130);
    let tools = &proxy.list_requests("CreateAgent")[0]["options"]["tools"]["names"];
    assert_eq!(*tools, serde_json::json!(["read", "grep", "glob", "ls"]));
    assert!(!fixture.project.root.join("hooked").exists());
}
