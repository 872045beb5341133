//! Each test interrupts two cycles during their second turns. Only those turns may be repeated.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use test_support::{BackgroundProcess, wait_until};

use crate::fixture::{Engine, EngineFixture};
use crate::network::Host;
use crate::processes::Process;
use crate::slurm_cluster::{list_jobs, run_slurm_client};

test_each_engine!(
    launcher_sigkill_loses_no_finished_turn,
    coordinator_sigkill_loses_no_finished_turn,
    network_partition_loses_no_finished_turn
);

/// Returns once tasks 1 and 2 are in their update turns, with the remote processes at that time.
fn start_blocked_run(
    engine: Engine,
    worker_settings: &str,
) -> (EngineFixture, BackgroundProcess, Vec<Process>) {
    let fixture = EngineFixture::new(engine, "1:pending 2:pending 3:pending:1,2", worker_settings);
    fixture.block_turns("update");
    let mut run = fixture.spawn_run("");
    fixture.wait_for_turn_count(4, &mut run);
    let processes = fixture.list_remote_processes();
    let agents = processes.iter().filter(|process| process.name == "fake-acp");
    assert_eq!(agents.count(), 2, "{processes:?}");
    (fixture, run, processes)
}

#[track_caller]
fn wait_for_exits(processes: &[Process]) {
    wait_until("the lost workers' processes exit", || processes.iter().all(Process::has_exited));
}

#[track_caller]
fn finish_run(fixture: &EngineFixture, run: BackgroundProcess) {
    fixture.release_turns("update");
    run.wait_for_exit().assert_success();
    fixture.assert_tasks_merged(3);
    assert_eq!(
        fixture.format_turn_labels(),
        "1:implement 1:update 1:update 2:implement 2:update 2:update 3:implement 3:update"
    );
    fixture.wait_for_cleanup();
}

fn launcher_sigkill_loses_no_finished_turn(engine: Engine) {
    let (fixture, run, processes) = start_blocked_run(engine, "");
    for launcher in fixture.list_launchers() {
        kill(Pid::from_raw(launcher.pid), Signal::SIGKILL).unwrap();
    }
    wait_for_exits(&processes);
    finish_run(&fixture, run);
}

fn coordinator_sigkill_loses_no_finished_turn(engine: Engine) {
    let (fixture, run, _) = start_blocked_run(engine, "");
    run.kill();
    fixture.wait_for_cleanup();
    finish_run(&fixture, fixture.spawn_run("--resume"));
}

fn network_partition_loses_no_finished_turn(engine: Engine) {
    let (fixture, run, processes) = start_blocked_run(engine, "heartbeat_timeout = '10s'");
    let worker_hosts = || fixture.hosts.iter().filter(|host| host.name != "controller");
    worker_hosts().for_each(Host::disconnect_link);
    // Each side must detect the partition by itself.
    wait_for_exits(&processes);
    run.wait_for_output("it sent no heartbeat for 10s");
    worker_hosts().for_each(Host::reconnect_link);
    finish_run(&fixture, run);
}

#[test]
#[ignore = "needs Slurm; run .ci/worker-engines"]
fn scancel_loses_no_finished_turn() {
    let (fixture, run, processes) = start_blocked_run(Engine::Slurm, "");
    let job_ids = list_jobs(&fixture.project, "running");
    assert_eq!(job_ids.len(), 2);
    run_slurm_client(&fixture.project, "scancel", &job_ids.join(" "));
    wait_for_exits(&processes);
    finish_run(&fixture, run);
}
