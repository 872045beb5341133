//! Where the agent's key may appear: only in the agent's environment, and only with `--forward-keys`.

use crate::fixture::{Engine, EngineFixture, KEY_VARIABLE, list_files_containing};
use crate::network::Host;
use crate::slurm_cluster::run_slurm_client;

const KEY: &str = "made-up-key-9876543210";

test_each_engine!(forwarded_key_reaches_only_the_agent, key_is_not_sent_without_the_flag);

fn forwarded_key_reaches_only_the_agent(engine: Engine) {
    assert_eq!(run_and_list_agent_keys(engine, "--forward-keys"), [KEY]);
}

fn key_is_not_sent_without_the_flag(engine: Engine) {
    assert_eq!(run_and_list_agent_keys(engine, ""), [""; 0]);
}

/// Runs one task with `KEY` in the coordinator's environment, and searches for the key during a turn
/// and after the run. Returns the distinct keys that the agents received.
fn run_and_list_agent_keys(engine: Engine, flags: &str) -> Vec<String> {
    let mut fixture = EngineFixture::new(engine, "1:pending", "");
    fixture.project.set_variable(KEY_VARIABLE, KEY);
    fixture.block_turns("update");
    let mut run = fixture.spawn_run(flags);
    fixture.wait_for_turn_count(2, &mut run);

    let has_key = |strings: &[String]| strings.iter().any(|text| text.contains(KEY));
    let remote_processes = fixture.hosts.iter().flat_map(Host::list_processes);
    for process in remote_processes.chain(fixture.network.list_processes()) {
        assert!(!has_key(&process.arguments), "{process:?}");
    }
    let launchers = fixture.list_launchers();
    assert!(!launchers.is_empty());
    for launcher in launchers {
        assert!(!has_key(&launcher.read_environment()), "{launcher:?}");
    }
    if engine == Engine::Slurm {
        let records = run_slurm_client(&fixture.project, "scontrol", "--details show job");
        assert!(records.contains("JobName=cyclopsctl") && !records.contains(KEY), "{records}");
    }
    assert_no_file_has_key(&fixture);

    fixture.release_turns("update");
    run.wait_for_exit().assert_success().assert_output_lacks(KEY);
    fixture.assert_tasks_merged(1);
    fixture.wait_for_cleanup();
    assert_no_file_has_key(&fixture);

    let launches = fixture.agent.list_launches().into_iter();
    let mut keys: Vec<_> = launches.filter_map(|mut launch| launch.remove(KEY_VARIABLE)).collect();
    keys.dedup();
    keys
}

/// The directories include the workers' clones, and Slurm's state and spool.
#[track_caller]
fn assert_no_file_has_key(fixture: &EngineFixture) {
    for disk in fixture.hosts.iter().map(|host| &host.disk).chain([&fixture.project]) {
        let mut paths = list_files_containing(disk.root.parent().unwrap(), KEY);
        // The fake agent logs its own environment.
        paths.retain(|path| !path.ends_with("/fake-acp/log.jsonl"));
        assert_eq!(paths, [""; 0]);
    }
}
