//! Input over a limit is rejected in bounded memory and CPU time, and no file is modified.

// Only Linux counts the entire heap against `RLIMIT_DATA`.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::path::Path;

use insta::assert_snapshot;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use test_support::fake::{UPDATE_PROMPT, create_runnable_project};
use test_support::{BINARY, CommandOutput, HANDOVER, Project, QUEUE};

const REPORT: &str = ".cyclopsctl/reports/complexity-report.json";
const STATE: &str = ".cyclopsctl/tasks/state.json";
const TEMPLATE: &str = ".cyclopsctl/handover-template.md";
const CONFIG: &str = "cyclopsctl.toml";
const DRY_RUN: &str = "run --dry-run --cycles 1";

/// Each input file, a command that reads it, and its limit in MiB.
const FILES: [(&str, &str, u64); 12] = [
    (QUEUE, "tasks list", 512),
    (REPORT, "tasks list", 512),
    (".cyclopsctl/tasks/removed.json", "tasks add New", 512),
    ("other.json", "tasks import other.json", 512),
    (HANDOVER, DRY_RUN, 8),
    (UPDATE_PROMPT, DRY_RUN, 8),
    ("ai-context.md", DRY_RUN, 8),
    (TEMPLATE, "handover sync", 8),
    ("prd.md", "bootstrap --from-prd prd.md", 2),
    (STATE, "tasks list", 1),
    (CONFIG, "tasks list", 1),
    (".env", "models", 1),
];

/// Runs the binary with `arguments`, limited to 128 MiB of memory and 20 seconds of CPU time.
fn run_with_rlimits(project: &Project, arguments: &str) -> CommandOutput {
    let mut command = project.build_program_command("sh", "-c");
    command.args(["ulimit -d 131072 && ulimit -t 20 && exec \"$0\" \"$@\"", &BINARY]);
    command.args(arguments.split(' ')).env_remove("CURSOR_API_KEY");
    command.into()
}

/// Writes `contents` to `path`, asserts that the command modifies no file, and formats its output.
#[track_caller]
fn run_with_file(path: &str, contents: &str, arguments: &str) -> String {
    let (project, _fake) = create_runnable_project("1:pending");
    project.write_file(path, contents);
    let before = project.read_all_files();
    let output = run_with_rlimits(&project, arguments).assert_exit_code(1);
    assert!(output.stderr.len() < 2000, "the message for {path} repeats the input");
    assert!(project.read_all_files() == before, "{path}");
    format!("$ {arguments}\n{output}")
}

/// Formats the output for each entry of `FILES`, after `create` has replaced the file.
fn run_with_each_file(create: impl Fn(&Path, u64)) -> String {
    let outputs = FILES.map(|(path, arguments, limit_mib)| {
        let (project, _fake) = create_runnable_project("1:pending");
        project.write_file(path, "");
        fs::remove_file(project.root.join(path)).unwrap();
        create(&project.root.join(path), limit_mib << 20);
        format!("$ {arguments}\n{}", run_with_rlimits(&project, arguments).assert_exit_code(1))
    });
    outputs.join("\n")
}

#[test]
fn file_one_byte_over_limit_is_rejected_before_reading() {
    assert_snapshot!(run_with_each_file(|path, max_bytes| {
        File::create(path).unwrap().set_len(max_bytes + 1).unwrap();
    }), @"
    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/tasks.json is larger than the limit of 512 MiB
    next: check that the path is correct, or reduce the file's size

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/reports/complexity-report.json is larger than the limit of 512 MiB
    next: check that the path is correct, or reduce the file's size

    $ tasks add New
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/removed.json is larger than the limit of 512 MiB
    next: check that the path is correct, or reduce the file's size

    $ tasks import other.json
    exit code: 1
    --- stderr
    cyclopsctl: error: other.json is larger than the limit of 512 MiB
    next: check that the path is correct, or reduce the file's size

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/current-handover-prompt.md is larger than the limit of 8 MiB
    next: check that the path is correct, or reduce the file's size

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/update-handover-prompt.md is larger than the limit of 8 MiB
    next: check that the path is correct, or reduce the file's size

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/ai-context.md is larger than the limit of 8 MiB
    next: check that the path is correct, or reduce the file's size

    $ handover sync
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/handover-template.md is larger than the limit of 8 MiB
    next: check that the path is correct, or reduce the file's size

    $ bootstrap --from-prd prd.md
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/prd.md is larger than the limit of 2 MiB
    next: check that the path is correct, or reduce the file's size

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/state.json is larger than the limit of 1 MiB
    next: check that the path is correct, or reduce the file's size

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml is larger than the limit of 1 MiB
    next: check that the path is correct, or reduce the file's size

    $ models
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env is larger than the limit of 1 MiB
    next: check that the path is correct, or reduce the file's size
    ");
}

#[test]
fn fifo_is_rejected_without_blocking() {
    assert_snapshot!(run_with_each_file(|path, _| mkfifo(path, Mode::S_IRWXU).unwrap()), @"
    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/tasks.json is not a regular file
    next: check that the path is correct and the file is readable

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/reports/complexity-report.json is not a regular file
    next: check that the path is correct and the file is readable

    $ tasks add New
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/removed.json is not a regular file
    next: check that the path is correct and the file is readable

    $ tasks import other.json
    exit code: 1
    --- stderr
    cyclopsctl: error: other.json is not a regular file
    next: check that the path is correct and the file is readable

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/current-handover-prompt.md is not a regular file
    next: check that the path is correct and the file is readable

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/update-handover-prompt.md is not a regular file
    next: check that the path is correct and the file is readable

    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/ai-context.md is not a regular file
    next: check that the path is correct and the file is readable

    $ handover sync
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/handover-template.md is not a regular file
    next: check that the path is correct and the file is readable

    $ bootstrap --from-prd prd.md
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/prd.md is not a regular file
    next: check that the path is correct and the file is readable

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/state.json is not a regular file
    next: check that the path is correct and the file is readable

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml is not a regular file
    next: check that the path is correct and the file is readable

    $ models
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.env is not a regular file
    next: check that the path is correct and the file is readable
    ");
}

#[test]
fn deep_nesting_is_rejected() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let task = format!(r#"{{"tasks": [{{"id": 1, "extra": {deep}}}]}}"#);
    let entry = format!(r#"{{"complexityAnalysis": [{{"complexityScore": {deep}}}]}}"#);
    let cases = [
        (QUEUE, task.clone(), "tasks show 1"),
        (QUEUE, task.clone(), "handover sync"),
        ("other.json", task, "tasks import other.json"),
        (REPORT, entry, "tasks list"),
        (STATE, format!(r#"{{"currentTag": {deep}}}"#), "tasks list"),
        (CONFIG, format!("cycles = {deep}"), "tasks list"),
        (TEMPLATE, format!("{{{{ {deep} }}}}"), "handover sync"),
    ];
    let outputs =
        cases.map(|(path, contents, arguments)| run_with_file(path, &contents, arguments));
    assert_snapshot!(outputs.join("\n"), @"
    $ tasks show 1
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 in [ROOT]/.cyclopsctl/tasks/tasks.json cannot be read: recursion limit exceeded at line 1 column 146
    next: fix the file, or restore it from version control; it was not modified

    $ handover sync
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 in [ROOT]/.cyclopsctl/tasks/tasks.json cannot be read: recursion limit exceeded at line 1 column 146
    next: fix the file, or restore it from version control; it was not modified

    $ tasks import other.json
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 in other.json cannot be read: recursion limit exceeded at line 1 column 146
    next: fix the file, or restore it from version control; it was not modified

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/reports/complexity-report.json is not a valid complexity report: recursion limit exceeded at line 1 column 169, near `[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[…`
    next: fix the file, or delete it to use each task's `complexity` field

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/state.json is not valid: recursion limit exceeded at line 1 column 142
    next: delete the file, then select a tag with `cyclopsctl tasks use-tag NAME`

    $ tasks list
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: invalid TOML: cannot recurse further; max recursion depth met
    next: fix that line

    $ handover sync
    exit code: 1
    --- stderr
    cyclopsctl: error: syntax error: template exceeds maximum recursion limits (in .cyclopsctl/handover-template.md:1)
    next: fix .cyclopsctl/handover-template.md, or delete it to use the built-in template
    ");
}

#[test]
fn template_over_step_limit_is_rejected() {
    let loops = "{% for step in range(10000) %}".repeat(4) + &"{% endfor %}".repeat(4);
    assert_snapshot!(run_with_file(TEMPLATE, &loops, "handover advance 1"), @"
    $ handover advance 1
    exit code: 1
    --- stderr
    cyclopsctl: error: .cyclopsctl/handover-template.md exceeds the limit of 1000000 steps
    next: fix .cyclopsctl/handover-template.md, or delete it to use the built-in template
    ");
}

#[test]
fn checklist_over_limit_is_rejected() {
    let checklist = "- [ ] a\n".repeat((1 << 20) + 1);
    assert_snapshot!(run_with_file("TODO.md", &checklist, "tasks import TODO.md"), @"
    $ tasks import TODO.md
    exit code: 1
    --- stderr
    cyclopsctl: error: TODO.md is larger than the limit of 8 MiB for a checklist
    next: split it, and import each part
    ");
}

#[test]
fn tag_name_over_limit_is_rejected() {
    let arguments = format!("tasks add-tag {}", "t".repeat(101));
    assert_snapshot!(run_with_file(CONFIG, "", &arguments), @r#"
    $ tasks add-tag ttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt
    exit code: 1
    --- stderr
    cyclopsctl: error: "ttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt" is not a valid tag name in this queue
    next: use a short name that is not a top-level key of the file, such as phase-2
    "#);
}

#[test]
fn duration_over_limit_is_rejected() {
    assert_snapshot!(run_with_file(CONFIG, "max_time = '367d'", DRY_RUN), @r#"
    $ run --dry-run --cycles 1
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/cyclopsctl.toml, line 1: max_time: "367d" exceeds the limit of 365 days
    next: fix that line
    "#);
}

#[test]
fn deeply_nested_markdown_is_imported() {
    for level in ["> ", "- "] {
        let project = Project::with_tasks("");
        project.write_file("TODO.md", level.repeat(50_000) + "- [ ] Deep");
        run_with_rlimits(&project, "tasks import TODO.md").assert_success();
        assert_eq!(project.list_statuses(), "1:pending");
    }
}
