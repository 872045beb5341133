//! Test hosts: each has its own network, PID, mount and UTS namespaces, and a veth link to the
//! coordinator's bridge. No namespace has a route out.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use nix::libc;
use test_support::{BINARY, BackgroundProcess, CommandOutput, Project, wait_until};

use crate::processes::{self, Process};

/// Host names, in the order of their addresses in 192.0.2.0/24, which is reserved for examples.
const HOST_NAMES: [&str; 5] = ["coordinator", "build-host", "controller", "node1", "node2"];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// PID 1 of a host. It replaces the system's accounts, and reaps orphaned processes.
const INIT_SCRIPT: &str = r#"set -e
hostname "$1"
for file in hosts passwd shadow; do mount --bind "$file" "/etc/$file"; done
mount -t tmpfs -o mode=755 tmpfs /var
mkdir /var/empty
echo ready
sleep infinity &
wait"#;

/// Returns a path in the directory that `.ci/worker-engines` installs.
pub fn get_engine_path(path: &str) -> String {
    let directory = env::var("REAL_ENGINES").expect("run these with .ci/worker-engines");
    format!("{directory}/{path}")
}

/// Returns a `PATH` with cyclopsctl, the engines and the system's programs.
pub fn build_search_path() -> String {
    let binary_directory = Path::new(&*BINARY).parent().unwrap().display();
    format!("{binary_directory}:{}:{SYSTEM_PATH}", get_engine_path("bin"))
}

pub fn get_address(host_name: &str) -> String {
    format!("192.0.2.{}", HOST_NAMES.iter().position(|name| *name == host_name).unwrap() + 1)
}

/// The coordinator's network namespace, which is that of the test's thread and of its children.
pub struct Network(());

impl Network {
    pub fn enter_namespace() -> Self {
        test_support::assert_isolated(".ci/worker-engines");
        // SAFETY: the call has no pointer arguments, and affects only this thread.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "these tests need root");
        run_ip("link set lo up");
        run_ip("link add name bridge0 up type bridge");
        run_ip(&format!("address add {}/24 dev bridge0", get_address("coordinator")));
        Self(())
    }

    pub fn start_host(&self, name: &'static str) -> Host {
        let mut disk = Project::new_empty();
        disk.set_variable("PATH", build_search_path());
        let hosts = HOST_NAMES.map(|name| format!("{} {name}\n", get_address(name))).concat();
        disk.write_file("hosts", format!("127.0.0.1 localhost\n{hosts}"));
        let home = disk.home_directory.display();
        disk.write_file(
            "passwd",
            format!("root:x:0:0::{home}:/bin/sh\nsshd:*:99:99::/:/bin/false\n"),
        );
        disk.write_file("shadow", "root:*:::::::\n");
        let mut command = disk.build_program_command(
            "setpriv",
            "--pdeathsig KILL unshare --net --uts --pid --mount-proc --kill-child sh -c",
        );
        command.args([INIT_SCRIPT, "init", name]);
        let init = BackgroundProcess::start(command);
        init.wait_for_output("ready");
        run_ip(&format!(
            "link add name {name} up master bridge0 type veth peer name eth0 netns {}",
            init.pid()
        ));
        let host = Host { name, init, servers: Vec::new(), disk };
        host.run_command(&format!("ip address add {}/24 dev eth0", get_address(name)));
        host.run_command("ip link set eth0 up");
        host.run_command("ip link set lo up");
        host
    }

    /// Returns the coordinator's processes, which include the launchers.
    pub fn list_processes(&self) -> Vec<Process> {
        let namespace = fs::read_link("/proc/thread-self/ns/net").unwrap();
        let mut processes = processes::list_processes(Path::new("/proc"));
        processes.retain(|process| {
            fs::read_link(process.directory.join("ns/net")).is_ok_and(|link| link == namespace)
        });
        processes
    }
}

fn run_ip(arguments: &str) {
    let mut command = Command::new("ip");
    command.args(arguments.split(' ')).env_clear().env("PATH", SYSTEM_PATH);
    CommandOutput::from(command).assert_success();
}

/// Dropping it kills its PID 1, and so all its processes.
pub struct Host {
    pub name: &'static str,
    init: BackgroundProcess,
    servers: Vec<BackgroundProcess>,
    /// `root` has the servers' configuration and state. Commands run with its environment.
    pub disk: Project,
}

impl Host {
    fn get_proc_path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/{path}", self.init.pid()).into()
    }

    fn build_command(&self, command_line: &str) -> Command {
        let pid_namespace = self.get_proc_path("ns/pid_for_children");
        let (pid, pid_namespace) = (self.init.pid(), pid_namespace.display());
        let flags = format!("--target {pid} --net --uts --mount --wd --pid={pid_namespace}");
        self.disk.build_program_command("nsenter", &format!("{flags} {command_line}"))
    }

    #[track_caller]
    pub fn run_command(&self, command_line: &str) -> String {
        CommandOutput::from(self.build_command(command_line)).assert_success().stdout
    }

    /// Returns once the server has printed `ready_text`.
    #[track_caller]
    pub fn start_server(&mut self, command_line: &str, ready_text: &str) {
        let mut server = BackgroundProcess::start(self.build_command(command_line));
        wait_until(&format!("`{command_line}` is ready"), || {
            server.has_output(ready_text) || server.has_exited()
        });
        assert!(!server.has_exited(), "{command_line}: {}", server.wait_for_exit());
        self.servers.push(server);
    }

    pub fn format_server_logs(&self) -> String {
        self.servers.iter().map(BackgroundProcess::read_stderr).collect()
    }

    pub fn set_variables(&mut self, variables: &BTreeMap<String, String>) {
        self.disk.environment.extend(variables.clone());
    }

    /// Mounts an empty, read-only file system on `directory`, for this host only.
    pub fn hide_directory(&self, directory: &Path) {
        self.run_command(&format!("mount -t tmpfs -o ro tmpfs '{}'", directory.display()));
    }

    /// Calls `function` in a thread whose sockets belong to this host.
    pub fn call_in_network<T: Send>(&self, function: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.get_proc_path("ns/net")).unwrap();
        thread::scope(|scope| {
            let thread = scope.spawn(|| {
                let descriptor = std::os::fd::AsRawFd::as_raw_fd(&namespace);
                // SAFETY: `descriptor` is open, and the call affects only this thread.
                assert_eq!(unsafe { libc::setns(descriptor, libc::CLONE_NEWNET) }, 0);
                function()
            });
            thread.join().unwrap()
        })
    }

    /// Drops every packet from and to this host. Both ends keep their routes and their sockets.
    pub fn disconnect_link(&self) {
        run_ip(&format!("link set dev {} nomaster", self.name));
    }

    pub fn reconnect_link(&self) {
        run_ip(&format!("link set dev {} master bridge0", self.name));
    }

    pub fn list_processes(&self) -> Vec<Process> {
        processes::list_processes(&self.get_proc_path("root/proc"))
    }

    /// Returns every process but those of `INIT_SCRIPT` and of the engine.
    pub fn list_user_processes(&self) -> Vec<Process> {
        let mut processes = self.list_processes();
        processes.retain(|process| {
            let is_init = process.pid == 1 || process.arguments == ["sleep", "infinity"];
            !is_init
                && !["sshd", "munged", "slurm"].iter().any(|name| process.name.starts_with(name))
        });
        processes
    }
}
