//! Output to a terminal or a pipe.

use std::process::Stdio;

use serde_json::json;

use test_support::{CommandOutput, Project};

#[test]
fn output_escapes_control_codes_in_queue_text() {
    let control_text = "\u{1b}]0;x\u{7}\u{1b}[2J\u{9b}31m\r\u{8}";
    let task = json!({
        "id": 1, "title": control_text, "description": control_text, "details": control_text, "priority": control_text,
        "statusReason": control_text, "subtasks": [{"id": control_text, "title": control_text, "status": control_text}],
    });
    let tasks = json!({"tasks": [task, {"id": 2, "status": control_text}]});
    let mut project =
        Project::with_queue(json!({"master": tasks, control_text: tasks}).to_string());
    // Without `CLICOLOR_FORCE`, piped output is stripped of all escape sequences.
    project.set_variable("CLICOLOR_FORCE", 1);
    for command in ["list", "show 1", "show 2", "next", "tags", "validate", "graph", "list --tag x"]
    {
        for format in ["plain", "json"] {
            let output = project.run_cli(&format!("tasks {command} --format {format}"));
            let style_codes =
                ["0", "1", "2", "31", "32", "33"].map(|code| format!("\u{1b}[{code}m"));
            let text = style_codes
                .iter()
                .fold(output.stdout + &output.stderr, |all, code| all.replace(code, ""));
            let is_code = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
            assert!(!text.is_empty() && !text.contains(is_code), "{command}: {text:?}");
        }
    }
    assert_eq!(project.run_tasks_json("show 1")["task"]["title"], control_text);
}

#[test]
fn list_collapses_whitespace_in_title() {
    let project = Project::with_records(json!([{"id": 1, "title": "a\tb\r\n2\tc"}]));
    assert!(project.run_tasks("list").ends_with("\n1\ta b 2 c\tpending\t-\t-\n"));
}

#[test]
fn closed_pipe_exits_zero_with_empty_stderr() {
    // The output exceeds the pipe buffer, so the write fails regardless of when the pipe closes.
    let project = Project::with_records(json!([{"id": 1, "title": "long ".repeat(100_000)}]));
    for arguments in ["list", "list --format json", "show 1", "graph"] {
        let mut command = project.build_command(&format!("tasks {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(
            CommandOutput::from(child.wait_with_output().unwrap()).assert_success().stderr,
            ""
        );
    }
}

#[cfg(unix)]
mod in_a_pseudo_terminal {
    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    fn capture_screen(arguments: &str, cols: u16) -> vt100::Parser {
        let project = Project::with_records(json!([
            {"id": 1, "title": "日本語の題名 and a tail that is far too long for the line", "status": "done"},
            {"id": 2, "title": "Short", "status": "in-progress", "complexity": 7, "dependencies": [1]},
        ]));
        let pty = native_pty_system().openpty(PtySize { cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(&*test_support::BINARY);
        command.args(arguments.split(' '));
        command.cwd(&project.root);
        command.env_clear();
        command.env("TERM", "xterm-256color");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut parser = vt100::Parser::new(24.try_into().unwrap(), cols.try_into().unwrap(), 0);
        // On Linux, reading a closed pseudo-terminal returns `EIO` instead of EOF.
        let mut bytes = Vec::new();
        let _ = std::io::copy(&mut pty.master.try_clone_reader().unwrap(), &mut bytes);
        assert!(child.wait().unwrap().success());
        parser.process(&bytes);
        parser
    }

    #[test]
    fn list_truncates_title_to_align_columns() {
        let parser = capture_screen("tasks list", 64);
        assert_eq!(
            parser.screen().contents(),
            "ID  Title                  Status       Complexity  Dependencies\n\
             1   日本語の題名 and a t…  done         -           -\n\
             2   Short                  in-progress  7           1"
        );
        assert_eq!(parser.screen().cell(2, 0).unwrap().fgcolor(), vt100::Color::Idx(2));
    }

    #[test]
    fn rows_do_not_wrap_in_narrow_terminal() {
        for cols in [24, 40] {
            assert_eq!(
                capture_screen("tasks list", cols).screen().cursor_position(),
                (3, 0),
                "{cols}"
            );
        }
    }

    #[test]
    fn plain_table_does_not_truncate() {
        let contents = capture_screen("tasks list --plain-table", 200).screen().contents();
        assert!(contents.contains("far too long for the line"));
    }
}
