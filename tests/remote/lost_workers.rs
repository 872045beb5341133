use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::*;

const LAUNCHER: &str = "exec \"$@\"";

fn signal_latest_worker(project: &Project, signal: Signal) {
    kill(Pid::from_raw(*list_launcher_pids(project).last().unwrap()), signal).unwrap();
}

#[test]
fn lost_worker_is_launched_again_and_repeats_no_finished_turn() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGSTOP] {
        let (project, fake) = create_project("1:pending", LAUNCHER, "heartbeat_timeout = '5s'");
        let work = "echo new >new.txt; rm shared.txt; cyclopsctl tasks add Later";
        fake.script_task_turn(Implement, "1", [run_shell(work)]);
        let barrier = script_barrier(&fake, Update, "1", &[]);
        let run = project.spawn_cli("run --workers box --forward-keys --cycles 1 --keep-going");
        barrier.wait_for_agent();
        signal_latest_worker(&project, signal);
        run.wait_for_exit()
            .assert_success()
            .assert_stderr_contains("worker box-1 is launched again");

        assert_eq!(project.list_statuses(), "1:done 2:pending");
        assert_eq!(project.run_git("ls-files *.txt"), "new.txt");
        assert_eq!((count_turns(&fake, Implement), count_turns(&fake, Update)), (1, 2));
        assert_nothing_remains(&project, &fake);
    }
}

#[test]
fn turn_that_was_running_starts_again_with_a_new_agent() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [write_file("partial.txt", ""), barrier.to_step()]);
    let run = project.spawn_cli(RUN);
    barrier.wait_for_agent();
    signal_latest_worker(&project, Signal::SIGKILL);
    run.wait_for_exit().assert_success();
    assert_eq!(project.run_git("ls-files *.txt"), "shared.txt\ntask-1.txt");
    assert_eq!(count_turns(&fake, Implement), 2);
}

#[test]
fn lock_files_of_a_crashed_machine_do_not_disable_its_worker() {
    let (project, fake) = create_project("1:pending 2:pending", LAUNCHER, "");
    project.run_cli("run --workers box --forward-keys --cycles 1").assert_success();
    wait_for_processes_to_end(&project, &fake);
    let script = "find ~/worker -name index -exec touch {}.lock ';' -print | grep -c .";
    let output = project.build_program_command("sh", "-c").arg(script).output().unwrap();
    assert_eq!(output.stdout, b"2\n");
    project.run_cli(RUN).assert_success();
}

#[test]
fn cycle_stays_open_if_its_worker_does_not_return() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    let barrier = script_barrier(&fake, Update, "1", &[]);
    let run = project.spawn_cli(&format!("{RUN} --keep-going --retry-max-attempts 2"));
    barrier.wait_for_agent();
    fs::remove_file(project.home_directory.join("launcher.sh")).unwrap();
    write_launcher(&project, "echo 'No route to host' >&2; exit 255");
    signal_latest_worker(&project, Signal::SIGKILL);
    run.wait_for_exit().assert_exit_code(2).assert_stdout_contains("No route to host");
    assert_eq!(project.list_statuses(), "1:pending");

    // The new machine has neither the clone nor the agent's session.
    write_launcher(&project, LAUNCHER);
    wait_for_processes_to_end(&project, &fake);
    fs::remove_dir_all(get_worker_directory(&project)).unwrap();
    fake.reject_call("ResumeAgent", "not_found", "no such agent");
    project.run_cli(&format!("{RUN} --resume")).assert_success();
    assert_eq!(project.run_git("ls-files task-1.txt"), "task-1.txt");
    assert_nothing_remains(&project, &fake);
}

#[test]
fn killed_coordinator_leaves_no_process_and_resumes_without_repeating_a_turn() {
    let (project, fake) = create_project("1:pending 2:pending", LAUNCHER, "slots = 2");
    let barriers = ["1", "2"].map(|task| script_barrier(&fake, Update, task, &[]));
    let run = project.spawn_cli(RUN);
    barriers.iter().for_each(Barrier::wait_for_agent);
    test_support::wait_until("both updates", || {
        project.run_cli("status").stdout.matches(": update").count() == 2
    });
    run.kill();
    wait_for_processes_to_end(&project, &fake);

    project.run_cli(&format!("{RUN} --resume")).assert_success();
    assert_eq!(
        (project.list_statuses(), count_turns(&fake, Implement)),
        ("1:done 2:done".into(), 2)
    );
    assert_nothing_remains(&project, &fake);
}

#[test]
fn interrupt_saves_the_running_turns_work() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [write_file("partial.txt", "work"), barrier.to_step()]);
    let run = project.spawn_cli(RUN);
    barrier.wait_for_agent();
    run.send_signal(Signal::SIGINT);
    run.wait_for_exit().assert_exit_code(130);

    let output = project.run_cli("run --accept --format json").assert_success();
    let branch = output.parse_json()["cycles"][0]["branch"].as_str().unwrap().to_owned();
    assert_eq!(project.run_git(&format!("show {branch}:partial.txt")), "work");
}

#[test]
fn worker_that_is_lost_after_its_merge_does_not_repeat_the_task() {
    let launcher = "test -e ~/is-second && exec \"$@\"\ntouch ~/is-second\n\
                    \"$@\" | sed -u '/\"finished\"/{s/.*/garbage/;q}'";
    let (project, fake) = create_project("1:pending", launcher, "");
    project.run_cli(RUN).assert_success();
    assert_eq!((project.list_statuses(), fake.list_turns().len()), ("1:done".into(), 2));
    assert_nothing_remains(&project, &fake);
}

#[test]
fn deferred_result_is_merged_later_without_a_turn() {
    let (project, fake) = create_project("1:pending", LAUNCHER, "");
    fake.script_task_turn(Implement, "1", [write_file("shared.txt", "task\n")]);
    project.write_file("shared.txt", "draft\n");
    project.run_cli(RUN).assert_exit_code(3).assert_stdout_contains("cyclopsctl-waiting-");
    project.run_git("checkout shared.txt");
    project.run_cli(&format!("{RUN} --resume")).assert_success();
    assert_eq!((project.read_file("shared.txt"), fake.list_turns().len()), ("task\n".into(), 2));
    assert_nothing_remains(&project, &fake);
}

#[test]
fn worker_starts_no_turn_while_its_output_is_dropped() {
    let launcher = "rm -f ~/partitioned
        \"$@\" | while IFS= read -r line; do test -e ~/partitioned || printf '%s\\n' \"$line\"; done";
    let (project, fake) = create_project("1:pending", launcher, "heartbeat_timeout = '10s'");
    let barrier = script_barrier(&fake, Implement, "1", &[DefaultBehavior]);
    let run = project.spawn_cli(RUN);
    barrier.wait_for_agent();
    project.write_file("../outside/partitioned", "");
    barrier.release();

    run.wait_for_exit().assert_success();
    assert_eq!((count_turns(&fake, Implement), count_turns(&fake, Update)), (2, 1));
}

#[test]
fn launcher_has_time_to_cancel_its_job_after_the_coordinator_is_killed() {
    let launcher =
        "trap 'sleep 0.2; touch ~/cancelled; exit' TERM\ntouch ~/pending\nsleep 600 & wait";
    let (project, _fake) = create_project("1:pending", launcher, "");
    let run = project.spawn_cli(RUN);
    let exists = |name: &str| project.home_directory.join(name).exists();
    test_support::wait_until("the job is pending", || exists("pending"));
    run.kill();
    test_support::wait_until("the job is cancelled", || exists("cancelled"));
}
