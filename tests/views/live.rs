use insta::assert_snapshot;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::{ESCAPES_AND_MARKDOWN, edit_task, normalize_output};
use test_support::fake::*;
use test_support::terminal::Terminal;
use test_support::{BINARY, Project};

/// The agent completes the first cycle, and blocks on the barrier during the second.
fn create_project_blocked_in_second_cycle() -> (Project, FakeBridge, Barrier) {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending 4:pending");
    edit_task(
        &project,
        1,
        "title",
        "Show 日本語の題名 and 🎉 in a title that is too long for a narrow terminal",
    );
    edit_task(&project, 1, "complexity", 4);
    let barrier = fake.create_barrier();
    let plan =
        [("Read the parser", "completed"), ("Add the flag", "inProgress"), ("Test it", "pending")];
    let steps = [
        update_todos(&plan),
        call_tool("read", json!({"path": "src/parser.rs"})),
        emit_text("First line.\n\nNow the "),
        emit_text("tests."),
        StartTool("shell".into(), json!({"command": "cargo test"})),
        barrier.to_step(),
        DefaultBehavior,
    ];
    fake.script_task_turn(Implement, "2", steps);
    (project, fake, barrier)
}

fn start_run(project: &Project, flags: &str, columns: u16, rows: u16) -> Terminal {
    Terminal::start(
        &project.build_command(&format!("run --cycles 3 --check true {flags}")),
        columns,
        rows,
    )
}

/// Runs `script` in a shell with job control, which prints `prompt` when the script ends.
fn start_in_shell(project: &Project, script: &str) -> Terminal {
    let mut shell = project.build_program_command("sh", "-mc");
    shell.arg(format!("echo earlier; {script}; echo prompt; read -r line")).arg(&*BINARY);
    Terminal::start(&shell, 100, 40)
}

#[test]
fn live_view_renders_below_finished_cycles_at_any_width() {
    let terminals = [100, 60].map(|columns| {
        let (project, fake, barrier) = create_project_blocked_in_second_cycle();
        project.write_file("ai-context.md", "Context");
        (columns, start_run(&project, "", columns, 30), project, fake, barrier)
    });
    for (columns, mut terminal, _project, fake, barrier) in terminals {
        let text = normalize_output(&terminal.wait_for_text("in a tool for"));
        let turn = fake.list_turns().pop().unwrap();
        let ids = format!("agent {}, run {}", turn.agent, turn.run);
        assert!(columns < 100 || text.contains(&ids), "{text}");
        let text = text
            .replace(&turn.agent, &"a".repeat(turn.agent.len()))
            .replace(&turn.run, &"r".repeat(turn.run.len()));
        // The estimate depends on the machine's speed.
        let view = text[text.find('◐').unwrap()..].replace("  under a minute left", "");
        assert_snapshot!(format!("live_at_{columns}_columns"), view);
        assert!(text.contains("[1/3] task 1: done · Ts · 3.0k tokens"), "{text}");

        barrier.release();
        assert_eq!(terminal.wait_for_exit(), 0);
        let end = terminal.get_text();
        assert!(end.contains("Finished: ran 3 cycles") && !end.contains("Phase"), "{end}");
        assert_eq!(end.matches("] task ").count(), 3, "{end}");
    }
}

#[test]
fn live_view_adapts_to_terminal_size() {
    let (project, _fake, _barrier) = create_project_blocked_in_second_cycle();
    let terminal = start_run(&project, "", 60, 40);
    terminal.wait_for_text("▸ shell cargo test");
    terminal.resize(110, 40);
    let wide = terminal.wait_for_text("for a narrow terminal");
    assert_eq!(wide.matches("Cycle 2 of 3").count(), 1, "{wide}");
    assert!(wide.contains("task 1: done"), "{wide}");

    let (project, _fake, _barrier) = create_project_blocked_in_second_cycle();
    let terminal = start_run(&project, "", 60, 12);
    let short = terminal.wait_for_text("▸ shell cargo test");
    assert!(short.contains("Cycle 2 of 3") && short.contains("▸ Add the flag"), "{short}");
    for (columns, rows) in [(1, 1), (3, 4), (80, 24)] {
        // The emulator does not support these sizes.
        terminal.resize_pty_only(columns, rows);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    terminal.resize(80, 24);
    terminal.wait_for_text("○ Test it");
}

#[test]
fn live_view_shows_idle_time_and_retry_delay() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(
        Implement,
        "1",
        [emit_text("Thinking."), barrier.to_step(), fail_turn("something odd")],
    );
    let terminal = start_run(&project, "--retry-backoff-seconds 600", 80, 30);
    terminal.wait_for_text("idle for");
    barrier.release();
    assert!(terminal.wait_for_text("retry in 9m").contains("something odd"));
}

#[test]
fn warnings_print_above_live_view() {
    let (project, fake, barrier) = create_project_blocked_in_second_cycle();
    let later = fake.create_barrier();
    fake.script_task_turn(Implement, "3", [emit_text("Blocked again."), later.to_step()]);
    let terminal = start_run(&project, "-v", 200, 200);
    barrier.wait_for_agent();
    project.write_file(UPDATE_PROMPT, project.read_file(UPDATE_PROMPT) + "\nOne more thing.\n");
    barrier.release();
    let text = terminal.wait_for_text("Blocked again.");
    let (above, view) = text.split_once(" Cycle 3 of 3").unwrap();
    assert!(
        above.contains("\nwarning: update-handover-prompt.md changed during the cycle"),
        "{text}"
    );
    assert!(
        !above.contains("Phase") && view.lines().skip(1).all(|row| row.starts_with("  ")),
        "{text}"
    );
}

#[test]
fn live_view_is_erased_after_any_signal() {
    // A signal after Ctrl+C terminates the process immediately, like a second Ctrl+C.
    for (keys, signal) in
        [("\x03", None), ("\x03", Some(Signal::SIGTERM)), ("", Some(Signal::SIGKILL))]
    {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_task_turn(Implement, "1", [IgnoreCancel, emit_text("Working."), Hang]);
        let mut terminal = start_in_shell(&project, r#""$0" run --cycles 1"#);
        terminal.wait_for_text("» Working.");
        let pid =
            project.run_cli("status --format json").parse_json()["run"]["pid"].as_i64().unwrap();
        terminal.send_keys(keys);
        kill(Pid::from_raw(pid as i32), signal).unwrap();
        let screen =
            terminal.wait_until(|text| text.contains("prompt") && !text.contains("Working."));
        let text = screen.contents();
        assert!(text.starts_with("earlier\n") && !text.contains("Phase"), "{text}");
        assert!(!screen.hide_cursor() && !screen.alternate_screen());
        let received = terminal.get_raw_output();
        assert!(received.rfind("\x1b[?7h") > received.rfind("\x1b[?7l"), "wrapping is left off");
    }
}

#[test]
fn live_view_is_erased_while_suspended() {
    let (project, _fake, barrier) = create_project_blocked_in_second_cycle();
    let mut terminal =
        start_in_shell(&project, r#""$0" run --cycles 2; echo paused; read -r line; fg"#);
    terminal.wait_for_text("▸ shell cargo test");
    terminal.send_keys("\x1a");
    terminal.wait_until(|text| text.contains("paused") && !text.contains("cargo test"));
    terminal.send_keys("\n");
    assert!(terminal.wait_for_text("▸ shell cargo test").contains("paused"));
    barrier.release();
    terminal.wait_for_text("Finished: ran 2 cycles");
}

#[test]
fn background_job_disables_live_view() {
    let (project, _fake) = create_runnable_project("1:pending");
    let terminal = start_in_shell(&project, r#""$0" run --cycles 1 & wait"#);
    assert!(terminal.wait_for_text("prompt").contains("task 1: done"));
    assert!(!terminal.get_raw_output().contains("\x1b[K"));
}

#[test]
fn no_color_renders_live_view_without_styles() {
    let (mut project, _fake, _barrier) = create_project_blocked_in_second_cycle();
    project.set_variable("NO_COLOR", "1");
    let terminal = start_run(&project, "", 80, 30);
    terminal.wait_for_text("▸ shell cargo test");
    let received = terminal.get_raw_output();
    let code = |after: &str| after.chars().find(char::is_ascii_alphabetic);
    assert!(received.split('\x1b').skip(1).all(|after| code(after) != Some('m')));
}

#[test]
fn plain_quiet_or_dumb_terminal_disables_live_view() {
    for (flag, term, has_lines) in
        [("--plain", "xterm", true), ("", "dumb", true), ("--quiet", "xterm", false)]
    {
        let (mut project, _fake) = create_runnable_project("1:pending");
        project.set_variable("TERM", term);
        let mut terminal = start_run(&project, flag, 100, 40);
        assert_eq!(terminal.wait_for_exit(), 0);
        assert_eq!(terminal.get_text().contains("implement: finished in"), has_lines);
        assert!(!terminal.get_raw_output().contains("\x1b[K"), "{flag} {term}");
    }
}

#[test]
fn views_strip_escape_codes_and_api_keys() {
    let (project, fake) = create_runnable_project("1:pending");
    edit_task(&project, 0, "title", ESCAPES_AND_MARKDOWN);
    let barrier = fake.create_barrier();
    let (half, rest) = KEY.split_at(16);
    let steps = [
        update_todos(&[(ESCAPES_AND_MARKDOWN, "pending")]),
        call_tool("read", json!({"path": ESCAPES_AND_MARKDOWN})),
        emit_text(format!("\x1b[2J said {half}")),
        barrier.to_step(),
        emit_text(rest),
        DefaultBehavior,
    ];
    fake.script_task_turn(Implement, "1", steps);
    let mut run = start_run(&project, "", 120, 40);
    assert_eq!(run.wait_for_text("[2J said").matches("]0;owned").count(), 3);
    barrier.release();
    run.wait_for_exit();
    let others = ["status", "report", "report --format markdown", "logs"].map(|command| {
        let mut terminal = Terminal::start(&project.build_command(command), 120, 40);
        assert_eq!(terminal.wait_for_exit(), 0);
        terminal
    });
    for received in others.iter().chain([&run]).map(Terminal::get_raw_output) {
        assert!(received.contains("]0;owned"), "{received}");
        assert!(
            ["\x1b[2J", "\x1b]", "\x07", half].iter().all(|code| !received.contains(code)),
            "{received:?}"
        );
    }
}

#[test]
fn status_watch_ends_with_final_status() {
    let (project, _fake, barrier) = create_project_blocked_in_second_cycle();
    let run = project.spawn_cli("run --cycles 3");
    barrier.wait_for_agent();
    let mut terminal = Terminal::start(&project.build_command("status --watch"), 80, 24);
    terminal.wait_for_text("implement, for");
    barrier.release();
    run.wait_for_exit().assert_success();
    assert_eq!(terminal.wait_for_exit(), 0);
    assert_eq!(terminal.get_text(), project.run_cli("status").stdout.trim_end());
}

#[test]
fn report_shows_all_metrics_at_any_width() {
    let (project, fake, barrier) = create_project_blocked_in_second_cycle();
    barrier.release();
    fake.script_task_turn(Update, "3", [emit_text("All done!")]);
    project.run_cli("run --cycles 3 --check true --corrections 1").assert_success();
    for columns in [100, 60] {
        let mut terminal = Terminal::start(&project.build_command("report"), columns, 40);
        assert_eq!(terminal.wait_for_exit(), 0);
        assert_snapshot!(
            format!("report_at_{columns}_columns"),
            normalize_output(&terminal.get_screen().contents())
        );
    }
}
