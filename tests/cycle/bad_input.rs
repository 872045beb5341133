//! Invalid input, which `run` rejects before it starts a turn or writes a file.

use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE, build_tasks};

#[test]
fn run_rejects_missing_or_unreadable_prompt() {
    let (project, fake) = create_runnable_project("1:done 2:pending");
    assert_snapshot!(run_rejected(&project, &fake, "--require-ai-context"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the required context file, ai-context.md, does not exist
    next: write it, or have `cyclopsctl doctor --fix` start one
    ");
    assert_snapshot!(run_rejected(&project, &fake, "--fresh"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the first prompt, which --fresh sends, prompts/setup-ai-workflow.md, does not exist
    next: write it, or omit --fresh
    ");
    assert_snapshot!(run_rejected(&project, &fake, "--update-handover gone.md"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the update prompt, gone.md, does not exist
    next: write it; if it is missing, `cyclopsctl init` or `cyclopsctl doctor --fix` writes the standard one
    ");
    assert_snapshot!(run_rejected(&project, &fake, "--update-handover .cyclopsctl"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl is not a regular file
    next: check that the path is correct and the file is readable
    ");
    assert_snapshot!(run_rejected(&project, &fake, "--current-handover gone.md"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the handover, gone.md, does not exist
    next: run `cyclopsctl handover sync`
    ");
    project.write_file(UPDATE_PROMPT, " \n");
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the update prompt, update-handover-prompt.md, is empty
    next: write it; if it is missing, `cyclopsctl init` or `cyclopsctl doctor --fix` writes the standard one
    ");
    project.write_file(UPDATE_PROMPT, b"caf\xe9");
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/update-handover-prompt.md is not UTF-8 text, from line 1
    next: save it as plain text, in UTF-8
    ");
}

#[test]
fn run_rejects_handover_without_ready_task() {
    let (project, fake) = create_runnable_project("1:done 2:pending 3:pending:2 4:cancelled");
    let mut snapshot = String::new();
    for handover in [
        "Build the next thing.",
        "# Task ID: 2\n# Task ID: 3",
        "# Task ID: 1",
        "# Task ID: 3",
        "# Task ID: 4",
        "# Task ID: 99",
    ] {
        project.write_file(HANDOVER, handover);
        snapshot += &run_rejected(&project, &fake, "");
    }
    assert_snapshot!(snapshot, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/current-handover-prompt.md has no `# Task ID: N` line
    next: fix the marker, or run `cyclopsctl handover sync`, which backs up the file
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/current-handover-prompt.md names two tasks: 2 on line 1, and 3 on line 2
    next: fix the marker, or run `cyclopsctl handover sync`, which backs up the file
    exit code: 1
    --- stderr
    cyclopsctl: error: current-handover-prompt.md names a task that is not ready: task 1 is done
    next: run `cyclopsctl handover sync`
    exit code: 1
    --- stderr
    cyclopsctl: error: current-handover-prompt.md names a task that is not ready: task 3 has unmet dependencies: 2
    next: run `cyclopsctl handover sync`
    exit code: 1
    --- stderr
    cyclopsctl: error: current-handover-prompt.md names a task that is not ready: task 4 is cancelled
    next: run `cyclopsctl handover sync`
    exit code: 1
    --- stderr
    cyclopsctl: error: current-handover-prompt.md names a task that is not ready: tag master has no task 99
    next: run `cyclopsctl handover sync`
    ");
}

#[test]
fn run_rejects_corrupt_queue_report_or_config() {
    let cyclic_queue =
        json!({"tasks": build_tasks("1:pending 2:pending:3 3:pending:2")}).to_string();
    let mut snapshot = String::new();
    for (path, contents) in [
        (QUEUE, "{\"tasks\": [\n{\"id\": 1,"),
        (QUEUE, &cyclic_queue),
        (REPORT, "{\"complexityAnalysis\": ["),
        (CONFIG, "\ncheck = 'open"),
        (CONFIG, "corrections = 'many'"),
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(path, contents);
        snapshot += &run_rejected(&project, &fake, "");
    }
    assert_snapshot!(snapshot, @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/tasks.json is not a valid queue: EOF while parsing a value at line 2 column 9, near `{"id": 1,`
    next: fix the file, or restore it from version control; it was not modified
    exit code: 1
    --- stderr
    cyclopsctl: error: tasks 2, 3 depend on each other in a cycle
    next: remove one of those dependencies in .cyclopsctl/tasks/tasks.json
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/reports/complexity-report.json is not a valid complexity report: EOF while parsing a list at line 1 column 24, near `{"complexityAnalysis": [`
    next: fix the file, or delete it to use each task's `complexity` field
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 2: invalid TOML: invalid literal string, expected `'`
    next: fix that line
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: corrections: "many" is not an integer from 0 to 4294967295
    next: fix that line
    "#);
}

#[test]
fn run_rejects_invalid_or_conflicting_flags() {
    let (project, fake) = create_runnable_project("1:pending 2:pending:1");
    let mut snapshot = String::new();
    for flags in [
        "--tag nope",
        "--task-id 99",
        "--task-id 2",
        "--profile nope",
        "--max-time soon",
        "--max-cost=-1",
        "--idle-timeout 0s",
        "--keep-going",
        "--fresh --resume",
        "--resume --accept",
        "--corr 1",
    ] {
        snapshot += &format!("$ {flags}\n{}", run_rejected(&project, &fake, flags));
    }
    assert_snapshot!(snapshot, @r#"
    $ --tag nope
    exit code: 1
    --- stderr
    cyclopsctl: error: the queue has no tag "nope"; its tags are: master
    next: pass one with --tag, switch with `cyclopsctl tasks use-tag NAME`, or create one with `tasks add-tag NAME`
    $ --task-id 99
    exit code: 1
    --- stderr
    cyclopsctl: error: --task-id 99 cannot run: tag master has no task 99
    next: choose a ready task; `cyclopsctl tasks next` names one
    $ --task-id 2
    exit code: 1
    --- stderr
    cyclopsctl: error: --task-id 2 cannot run: task 2 has unmet dependencies: 1
    next: choose a ready task; `cyclopsctl tasks next` names one
    $ --profile nope
    exit code: 1
    --- stderr
    cyclopsctl: error: unknown profile "nope"; defined in the config: none
    next: add [profile.nope] to cyclopsctl.toml, or select a defined one
    $ --max-time soon
    exit code: 1
    --- stderr
    cyclopsctl: error: --max-time: "soon" is not a duration such as 90s, 45m or 8h
    next: see --help for valid values
    $ --max-cost=-1
    exit code: 1
    --- stderr
    cyclopsctl: error: --max-cost: "-1" is not an amount of US dollars such as 5 or 12.50
    next: see --help for valid values
    $ --idle-timeout 0s
    exit code: 1
    --- stderr
    cyclopsctl: error: --idle-timeout must be greater than 0
    next: use a duration such as `24h`
    $ --keep-going
    exit code: 1
    --- stderr
    cyclopsctl: error: --keep-going needs --commit
    next: add --commit, so that there is a verified commit to return to
    $ --fresh --resume
    exit code: 1
    --- stderr
    cyclopsctl: error: --fresh and --resume exclude each other
    next: remove one of them, from the flags or the config
    $ --resume --accept
    exit code: 1
    --- stderr
    error: the argument '--resume' cannot be used with '--accept'

    Usage: cyclopsctl run --cycles <N> --resume

    For more information, try '--help'.
    $ --corr 1
    exit code: 1
    --- stderr
    error: unexpected argument '--corr' found

      tip: a similar argument exists: '--corrections'

    Usage: cyclopsctl run --cycles <N> --corrections <N>

    For more information, try '--help'.
    "#);
    let output = project.run_cli("run").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the number of cycles is not set
    next: add --cycles N, or `cycles = N` to the config
    ");
    let output = project.run_cli("run --cycles 0").assert_exit_code(1);
    assert_snapshot!(output, @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: --cycles: "0" is not an integer from 1 to 4294967295, or `all`
    next: see --help for valid values
    "#);
}

#[test]
fn run_rejects_missing_or_invalid_api_key() {
    let (mut project, fake) = create_runnable_project("1:pending");
    fake.update_account(|account| account.key = "another".into());
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the key was rejected: Invalid User API Key
    next: create a key in Cursor's dashboard, and set CURSOR_API_KEY to it
    ");
    assert_eq!(fake.list_requests("ListModels").len(), 1);
    project.environment.remove("CURSOR_API_KEY");
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: CURSOR_API_KEY is not set
    next: create a key in Cursor's dashboard, then export it or put CURSOR_API_KEY=your-key in the project's .env; --agent selects another agent
    ");
}

#[test]
fn run_reports_bridge_startup_failure() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.update_account(|account| {
        account.start = StartupBehavior::Failing("no such library".into())
    });
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot list the account's models: Cursor's bridge did not start: the process exited; its last output: cursor-sdk-bridge failed: no such library
    next: check CURSOR_SDK_BRIDGE_BIN, or unset it to use the pinned bridge
    ");
    fake.update_account(|account| account.start = StartupBehavior::MalformedResponses);
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot list the account's models: protocol error from Cursor's bridge: HTTP 200 OK, expected value at line 1 column 1
    next: check CURSOR_SDK_BRIDGE_BIN, or unset it to use the pinned bridge
    ");
}

#[test]
fn preflight_does_not_retry_rate_limit() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.reject_call("ListModels", "resource_exhausted", "Slow down");
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot list the account's models: Slow down
    next: check the network and Cursor's status page, then try again
    ");
}

#[test]
fn run_rejects_update_prompt_with_other_project_root() {
    let (project, fake) = create_runnable_project("1:pending");
    let prompt = |root: &std::path::Path| {
        format!("Then:\n`cyclopsctl tasks next --project-root \"{}\"`", root.display())
    };
    project.write_file(UPDATE_PROMPT, prompt(&project.home_directory));
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: update-handover-prompt.md, line 2, would send the agent to another project: --project-root [HOME]
    next: run `cyclopsctl init --refresh-workflow`, which replaces the prompt and backs up the old one, or delete --project-root and its path from it
    ");
    project.write_file(UPDATE_PROMPT, prompt(&project.root));
    project.run_cli("run --cycles 1").assert_success();
}

#[test]
fn run_strips_escape_codes_from_task_and_agent_text() {
    const ESCAPES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}31m";
    let (project, fake) = create_runnable_project("1:pending");
    let mut queue = project.read_json(QUEUE);
    queue["master"]["tasks"][0]["title"] = format!("Cart{ESCAPES}").into();
    project.write_json(QUEUE, &queue);
    let steps =
        [emit_text(ESCAPES), call_tool("shell", json!({"command": ESCAPES})), fail_turn(ESCAPES)];
    fake.script_every_turn(Implement, steps);
    for flags in ["--dry-run", "--retry-on off -v"] {
        let output =
            project.run_cli(&format!("run --cycles 1 {flags}")).assert_stdout_contains("Cart");
        output
            .assert_output_lacks("\x1b")
            .assert_output_lacks("\x07")
            .assert_output_lacks("\u{9b}");
    }
}
