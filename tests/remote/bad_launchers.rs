use crate::*;

#[test]
fn bad_launcher_gives_an_error_that_names_the_worker_before_any_turn() {
    let greeting = r#"{"greeting":{"role":"worker","protocol":2,"version":"VERSION"}}"#;
    let greet = |version| format!("echo '{}'\n", greeting.replace("VERSION", version));
    let greet_as_worker = greet(env!("CARGO_PKG_VERSION"));
    for (launcher, expected) in [
        (
            "echo 'Permission denied' >&2; exit 255".into(),
            "code 255; its last output: Permission denied",
        ),
        ("exec missing-cyclopsctl worker".into(), "code 127"),
        ("exec sleep 600".into(), "did not start within its start_timeout"),
        ("exec cat".into(), "echoes its input"),
        ("exec yes".into(), "neither a greeting nor a text banner"),
        ("exec cat /dev/urandom".into(), "neither a greeting nor a text banner"),
        (greet("0.0.1") + "exec sleep 600", "it runs cyclopsctl 0.0.1 (protocol 2), expected"),
        (greet_as_worker.clone() + "echo garbage; exec sleep 600", "invalid frame"),
        (greet_as_worker.clone() + "exec cat /dev/zero", "exceeds the limit of 64 MiB"),
        (greet_as_worker.repeat(2) + "exec sleep 600", "more than one worker"),
        (greet_as_worker + "exec sleep 600", "it sent no heartbeat"),
    ] {
        let launcher: String = launcher;
        // A short timeout in the other cases would expire first on a loaded machine.
        let timeouts = match expected {
            _ if expected.contains("start_timeout") => "start_timeout = '1s'",
            _ if expected.contains("heartbeat") => "heartbeat_timeout = '3s'",
            _ => "",
        };
        let (project, fake) = create_project("1:pending", &launcher, timeouts);
        project
            .run_cli(RUN)
            .assert_exit_code(1)
            .assert_stderr_contains("worker box-1 failed")
            .assert_stderr_contains(expected);
        assert_eq!((project.list_statuses(), fake.list_turns().len()), ("1:pending".into(), 0));
        assert_nothing_remains(&project, &fake);
    }
}

#[test]
fn banner_is_reported_and_stderr_is_stored() {
    let launcher = "printf 'Welcome\\r\\nto the host'; echo 'job 7 queued' >&2; exec \"$@\"";
    let (project, _fake) = create_project("1:pending", launcher, "");
    let output = project.run_cli(&format!("{RUN} --format json")).assert_success();
    let output =
        output.assert_stderr_contains("worker box-1 printed to stdout: Welcome to the host");
    let run = output.parse_json()["run"].as_str().unwrap().to_owned();
    assert_eq!(
        project.read_file(&format!(".cyclopsctl/runs/{run}/worker-box-1.log")),
        "job 7 queued\n"
    );
}

#[test]
fn check_that_fails_only_on_the_worker_is_rejected_before_any_turn() {
    let (project, fake) = create_project("1:pending", "IS_WORKER=1 exec \"$@\"", "");
    project
        .run_cli(&format!("{RUN} --check 'test -z \"$IS_WORKER\"'"))
        .assert_exit_code(1)
        .assert_stderr_contains("passes on the coordinator, but not on the worker");
    assert!(fake.list_turns().is_empty());
}

#[test]
fn waiting_worker_is_shown_and_holds_no_task() {
    let (project, fake) = create_project("1:pending 2:pending", "exec sleep 600", "");
    let barrier = script_barrier(&fake, Implement, "2", &[DefaultBehavior]);
    let run = project.spawn_cli("run --workers box,local --cycles all");
    barrier.wait_for_agent();
    project.run_cli("status").assert_stdout_contains("box-1: waiting for its launcher");
    barrier.release();
    run.wait_for_exit().assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert_nothing_remains(&project, &fake);
}

#[test]
fn stop_ends_a_run_whose_workers_all_wait() {
    let (project, fake) = create_project("1:pending", "exec sleep 600", "");
    let run = project.spawn_cli(RUN);
    test_support::wait_until("the launch", || !list_launcher_pids(&project).is_empty());
    project.run_cli("stop").assert_success();
    run.wait_for_exit().assert_exit_code(3);
    assert_nothing_remains(&project, &fake);
}

#[test]
fn invalid_worker_settings_are_rejected() {
    let (project, _fake) = create_project("1:pending", "exit 1", "[workers.empty]\nSlots = 2");
    for (flags, expected) in [
        ("--workers bx", "unknown worker \"bx\"; available: box, empty, local"),
        ("--workers box,", "--workers: \"box,\" is not a list of names"),
        ("--workers empty", "[workers.empty] has no launcher"),
        ("--workers box --fresh", "the first prompt needs an agent in the checkout"),
    ] {
        project
            .run_cli(&format!("run --cycles 1 {flags}"))
            .assert_exit_code(1)
            .assert_stderr_contains(expected);
    }
    assert!(list_launcher_pids(&project).is_empty());
}

#[test]
fn config_file_cannot_forward_keys() {
    let (project, _fake) = create_project("1:pending", "exec \"$@\"", "forward_keys = true");
    let config = project.read_file("cyclopsctl.toml");
    project.write_file(
        "cyclopsctl.toml",
        format!("forward_keys = true\nuse_workers = 'box'\n{config}"),
    );
    project
        .run_cli("run --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains("CURSOR_API_KEY is not set");
}

#[test]
fn launcher_may_discard_output_until_it_attaches() {
    let launcher = "(sleep 1; touch ~/attached; exec cat) | \"$@\" |
        while IFS= read -r line; do test -e ~/attached && printf '%s\\n' \"$line\"; done";
    let (project, _fake) = create_project("1:pending", launcher, "");
    project.run_cli(RUN).assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}
