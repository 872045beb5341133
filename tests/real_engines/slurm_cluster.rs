//! A Slurm controller and two nodes, each on its own host. They share the coordinator's home
//! directory, as the nodes of a cluster usually do.

use std::collections::BTreeMap;

use test_support::{CommandOutput, Project, wait_until};

use crate::network::{Host, Network, get_address, get_engine_path};

/// The CPUs that the recipe requests, so that a node runs one worker at a time.
const CPUS_PER_NODE: u32 = 8;

/// Returns the controller's host and the nodes, and configures the clients for `project`'s user.
pub fn start_slurm_cluster(network: &Network, project: &mut Project) -> Vec<Host> {
    let mut hosts = ["controller", "node1", "node2"].map(|name| network.start_host(name));
    // Slurm cannot parse a path with a space.
    let directory = hosts[0].disk.home_directory.display().to_string();
    let (libraries, plugins) = (get_engine_path("lib"), get_engine_path("lib/slurm-wlm"));
    let mut config = format!(
        "ClusterName=test
        SlurmctldHost=controller({})
        SlurmUser=root
        AuthInfo=socket={directory}/munge.socket
        PluginDir={plugins}
        StateSaveLocation={directory}/state
        SlurmdSpoolDir={directory}/spool-%n
        SlurmctldPidFile={directory}/controller.pid
        SlurmdPidFile={directory}/%n.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides\n",
        get_address("controller")
    );
    for Host { name, .. } in &hosts[1..] {
        config += &format!("NodeName={name} NodeAddr={} CPUs={CPUS_PER_NODE}\n", get_address(name));
    }
    config += "PartitionName=all Nodes=ALL Default=YES State=UP\n";
    hosts[0].disk.write_file("../outside/slurm.conf", config);

    let variables = BTreeMap::from([
        ("SLURM_CONF".to_owned(), format!("{directory}/slurm.conf")),
        ("LD_LIBRARY_PATH".to_owned(), format!("{libraries}:{plugins}")),
    ]);
    hosts.iter_mut().for_each(|host| host.set_variables(&variables));
    project.environment.extend(variables);

    let [controller, nodes @ ..] = &mut hosts;
    controller.run_command("mungekey --keyfile munge.key");
    let files = "--key-file munge.key --pid-file munge.pid --seed-file munge.seed";
    let socket = format!("--socket {directory}/munge.socket");
    controller
        .start_server(&format!("munged --foreground --force {files} {socket}"), "work threads");
    controller.start_server("slurmctld -D", "Running as primary controller");
    for node in nodes {
        let slurmstepd = get_engine_path("bin/slurmstepd");
        node.start_server(&format!("slurmd -D -d '{slurmstepd}'"), "slurmd started");
    }
    wait_until("both nodes are idle", || {
        run_slurm_client(project, "sinfo", "--noheader --format '%t %D'") == "idle 2"
    });
    hosts.into()
}

#[track_caller]
pub fn run_slurm_client(project: &Project, program: &str, arguments: &str) -> String {
    let command = project.build_program_command(program, arguments);
    CommandOutput::from(command).assert_success().stdout.trim().to_owned()
}

/// Returns the ids of the jobs in `states`, a comma-separated list.
pub fn list_jobs(project: &Project, states: &str) -> Vec<String> {
    let arguments = format!("--noheader --format %i --states {states}");
    run_slurm_client(project, "squeue", &arguments).lines().map(Into::into).collect()
}
