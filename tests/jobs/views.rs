use serde_json::json;
use test_support::fake::*;
use test_support::terminal::Terminal;

use crate::*;

#[test]
fn status_logs_live_view_and_stop_cover_every_worker() {
    let (project, fake) = create_project("1:pending 2:pending 3:pending");
    let barriers = ["1", "2"].map(|task| {
        let barrier = fake.create_barrier();
        let steps = [run_shell(format!("echo marker-{task}")), barrier.to_step(), DefaultBehavior];
        fake.script_task_turn(Implement, task, steps);
        barrier
    });
    let mut terminal =
        Terminal::start(&project.build_command("run --cycles all --jobs 2"), 100, 30);
    barriers.iter().for_each(Barrier::wait_for_agent);
    terminal.wait_for_text("0 of 3 cycles, 2 running");
    let screen = terminal.wait_for_text("Job 2  ▸ implement");
    assert!(screen.contains("1: Title 1") && screen.contains("Merge  idle"), "{screen}");

    let status = project.run_cli("status --format json").parse_json();
    let describe = |cycle: &Value| json!([cycle["worker"], cycle["task"], cycle["phase"]]);
    let mut cycles: Vec<_> =
        status["run"]["open_cycles"].as_array().unwrap().iter().map(describe).collect();
    cycles.sort_by_key(|cycle| cycle[0].as_u64());
    assert_eq!(cycles, [json!([1, "1", "implement"]), json!([2, "2", "implement"])]);

    project.run_cli("stop").assert_success();
    barriers.iter().for_each(Barrier::release);
    assert_eq!(terminal.wait_for_exit(), 3);
    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending");
    for (cycle, other) in [(1, 2), (2, 1)] {
        project
            .run_cli(&format!("logs --cycle {cycle}"))
            .assert_stdout_contains(&format!("[{cycle}/all] tool: shell echo marker-{cycle}"))
            .assert_stdout_contains(&format!("[{cycle}/all] task {cycle}: done"))
            .assert_output_lacks(&format!("[{other}/all]"));
    }
}

#[test]
fn doctor_runs_the_checks_in_a_worktree() {
    let (project, _fake) = create_project("1:pending");
    project
        .run_cli("doctor --jobs 2")
        .assert_success()
        .assert_stdout_contains("pass in a worktree");

    project.write_file("cyclopsctl.toml", "check = 'test -e uncommitted'");
    project.write_file("uncommitted", "");
    project
        .run_cli("doctor --jobs 2")
        .assert_exit_code(1)
        .assert_stdout_contains("but not in a worktree");
}
