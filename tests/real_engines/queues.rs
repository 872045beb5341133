//! Runs without a fault.

use nix::sys::signal::Signal;
use serde_json::json;
use test_support::wait_until;

use crate::fixture::{Engine, EngineFixture};
use crate::slurm_cluster::{list_jobs, run_slurm_client};

const TASK_SPECS: &str = "1:pending 2:pending 3:pending 4:pending:1,2,3";
const EXPECTED_TURNS: &str =
    "1:implement 1:update 2:implement 2:update 3:implement 3:update 4:implement 4:update";

test_each_engine!(doctor_passes_each_step, sigint_ends_workers_and_resume_continues);

fn doctor_passes_each_step(engine: Engine) {
    let fixture = EngineFixture::new(engine, "1:pending", "");
    fixture
        .project
        .run_cli(&format!("doctor --workers {}", engine.get_worker_name()))
        .assert_success()
        .assert_stdout_contains("with a clone in")
        .assert_stdout_contains("a worktree is prepared in");
    assert_eq!(fixture.format_turn_labels(), "");
    fixture.wait_for_cleanup();
}

fn sigint_ends_workers_and_resume_continues(engine: Engine) {
    let fixture = EngineFixture::new(engine, "1:pending 2:pending", "");
    fixture.block_turns("update");
    let mut run = fixture.spawn_run("");
    fixture.wait_for_turn_count(4, &mut run);
    run.send_signal(Signal::SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    fixture.wait_for_cleanup();

    fixture.release_turns("update");
    fixture.spawn_run("--resume").wait_for_exit().assert_success();
    fixture.assert_tasks_merged(2);
    assert_eq!(fixture.format_turn_labels().matches("implement").count(), 2);
}

#[test]
#[ignore = "needs OpenSSH; run .ci/worker-engines"]
fn ssh_runs_a_queue_in_both_slots() {
    let fixture = EngineFixture::new(Engine::Ssh, TASK_SPECS, "");
    // More than the window of an SSH channel, and not compressible.
    let large_file: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(5 << 20).collect();
    fixture.project.write_file("large.bin", large_file);
    fixture.project.commit_all();
    fixture.block_turns("implement");
    let mut run = fixture.spawn_run("");
    fixture.wait_for_turn_count(2, &mut run);
    fixture.release_turns("implement");
    run.wait_for_exit().assert_success();

    fixture.assert_tasks_merged(4);
    assert_eq!(fixture.format_turn_labels(), EXPECTED_TURNS);
    assert!(fixture.list_turns().iter().all(|turn| turn.host_name == "build-host"));
    fixture.wait_for_cleanup();
}

#[test]
#[ignore = "needs Slurm; run .ci/worker-engines"]
fn slurm_runs_a_queue_on_both_nodes_while_a_pending_job_holds_no_task() {
    let fixture = EngineFixture::new(Engine::Slurm, TASK_SPECS, "");
    let project = &fixture.project;
    fixture.block_turns("implement");
    let mut run = fixture.spawn_run("");
    fixture.wait_for_turn_count(2, &mut run);
    let mut host_names: Vec<_> =
        fixture.list_turns().into_iter().map(|turn| turn.host_name).collect();
    host_names.sort();
    assert_eq!(host_names, ["node1", "node2"]);

    run.wait_for_output("queued and waiting for resources");
    assert_eq!(list_jobs(project, "pending").len(), 1);
    let waiting = fixture.list_events("workers_waiting").pop().unwrap()["workers"].clone();
    let cycles = fixture.list_events("cycle_started");
    assert_eq!((waiting.as_array().unwrap().len(), cycles.len()), (1, 2));
    assert!(cycles.iter().all(|cycle| cycle["remote_worker"].is_string()));
    assert!(cycles.iter().all(|cycle| json!([cycle["remote_worker"]]) != waiting));
    project.run_cli("status").assert_stdout_contains(waiting[0].as_str().unwrap());

    fixture.release_turns("implement");
    run.wait_for_exit().assert_success();
    fixture.assert_tasks_merged(4);
    assert_eq!(fixture.format_turn_labels(), EXPECTED_TURNS);
    fixture.wait_for_cleanup();
}

/// With both nodes drained, a job that is not cancelled stays pending.
#[test]
#[ignore = "needs Slurm; run .ci/worker-engines"]
fn pending_slurm_jobs_are_cancelled_when_the_coordinator_ends() {
    let fixture = EngineFixture::new(Engine::Slurm, "1:pending 2:pending 3:pending", "");
    let project = &fixture.project;
    run_slurm_client(project, "scontrol", "update NodeName=node1,node2 State=DRAIN Reason=test");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let run = fixture.spawn_run("");
        wait_until("three jobs are pending", || list_jobs(project, "pending").len() == 3);
        run.send_signal(signal);
        run.wait_for_exit();
        fixture.wait_for_cleanup();
    }

    project.run_cli("run --cycles all --workers slurm,local").assert_success();
    fixture.assert_tasks_merged(3);
    fixture.wait_for_cleanup();
}
