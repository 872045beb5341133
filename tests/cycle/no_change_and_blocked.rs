//! The `no_change` and `blocked` outcomes.

use crate::*;
use test_support::QUEUE;
use test_support::fake::*;

fn report_no_change() -> Step {
    call_cli("tasks no-change --reason 'task 0 built it'")
}

pub fn block_task() -> Step {
    call_cli("tasks set-status --id $TASK --status blocked --reason 'needs a password'")
}

#[test]
fn no_change_task_is_listed_with_reason() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [report_no_change()]).script_task_turn(Implement, "2", []);
    let output = project.run_cli(&format!("run --cycles 2 {CHECK}")).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 2 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken'
    ");
    output.assert_stdout_contains("Task 1: no change: task 0 built it");
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn no_change_requires_passing_check() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("broken", "");
    fake.script_next_turn(Implement, [report_no_change()]);
    let output = project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken'
    ");
}

#[test]
fn blocked_task_checks_only_base_and_exits_3() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    fake.script_next_turn(Implement, [block_task()]);
    let output = project.run_cli(&format!("run --cycles 2 {CHECK}")).assert_exit_code(3);
    let output = output
        .assert_stdout_contains("Task 1: blocked: needs a password")
        .assert_stdout_contains("1 done, 1 blocked");
    assert_snapshot!(format_stop(&output), @"
    exit code: 3
    --- stdout
    Stopped: ran 2 cycles, with 1 task blocked
    Next: cyclopsctl tasks show 1
    ");
    assert_eq!(project.list_statuses(), "1:blocked 2:done 3:pending");
    let checks = read_events(&project, "check_ended");
    assert_eq!(
        Vec::from_iter(checks.iter().map(|check| &check["purpose"])),
        ["delivered", "base", "delivered"]
    );
}

#[test]
fn blocked_task_with_changes_stops_run() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [write_file("half.txt", "half"), block_task()]);
    let output = project.run_cli("run --cycles 2").assert_exit_code(3);
    assert_snapshot!(format_stop(&output), @"
    exit code: 3
    --- stdout
    Stopped: task 1 is blocked, and its unfinished work is in the tree
    Next: cyclopsctl tasks show 1
    ");
    assert_eq!(
        (&*project.list_statuses(), &*project.read_file("half.txt")),
        ("1:blocked 2:pending", "half")
    );
}

#[test]
fn unblocking_during_update_does_not_bypass_check() {
    let direct_edit = format!("sed s/blocked/done/ {QUEUE} >\"$HOME/q\" && cp \"$HOME/q\" {QUEUE}");
    let mut snapshot = String::new();
    for (unblock, code) in
        [(call_cli("tasks set-status --id 1 --status done"), 3), (run_shell(direct_edit), 2)]
    {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Implement, [write_file("broken", ""), block_task()])
            .script_next_turn(Update, [unblock, DefaultBehavior]);
        snapshot += &format_stop(
            &project
                .run_cli(&format!("run --cycles 1 {CHECK}"))
                .assert_exit_code(code)
                .assert_stdout_contains("0 done"),
        );
    }
    assert_snapshot!(snapshot, @"
    exit code: 3
    --- stdout
    Stopped: task 1 is blocked, and its unfinished work is in the tree
    Next: cyclopsctl tasks show 1
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken'
    ");
}
