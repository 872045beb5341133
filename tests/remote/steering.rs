use crate::*;

const LAUNCHER: &str = "exec \"$@\"";

/// The coordinator learns of a turn shortly after it starts.
fn wait_for_implement_turn(project: &Project, barrier: &Barrier) {
    barrier.wait_for_agent();
    test_support::wait_until("the turn", || {
        project.run_cli("status").stdout.contains(": implement")
    });
}

#[test]
fn notes_reach_the_remote_agent() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    project.run_cli("note --task 1 'Use tabs.'").assert_success();
    let barrier = script_barrier(&fake, Implement, "1", &[]);
    fake.script_next_turn(Continue, [write_file("work.txt", "")]);
    let run = project.spawn_cli(RUN);
    wait_for_implement_turn(&project, &barrier);
    project.run_cli("note --now 'Skip the docs.'").assert_success();
    run.wait_for_exit().assert_success();
    let turns = fake.list_turns();
    assert!(turns[0].text.contains("Use tabs.") && turns[1].text.contains("Skip the docs."));
}

#[test]
fn cancelling_the_running_task_ends_its_turn_and_saves_its_work() {
    let (project, fake) = create_project("1:pending 2:pending", LAUNCHER, "");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [write_file("partial.txt", "work"), barrier.to_step()]);
    let run = project.spawn_cli(&format!("{RUN} --format json"));
    wait_for_implement_turn(&project, &barrier);
    project.run_cli("tasks set-status --id 1 --status cancelled").assert_success();
    let summary = run.wait_for_exit().assert_success().parse_json();
    assert_eq!(project.list_statuses(), "1:cancelled 2:done");
    let branch = summary["cycles"][0]["branch"].as_str().unwrap();
    assert_eq!(project.run_git(&format!("show {branch}:partial.txt")), "work");
}
