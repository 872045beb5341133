//! OpenSSH on the host `build-host`, and the coordinator's client configuration for it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use test_support::Project;

use crate::network::{Host, get_address, get_engine_path};

/// Starts `sshd`, whose sessions get the environment of `host`, and authorizes `project`'s user.
pub fn start_ssh_server(host: &mut Host, project: &mut Project) {
    for key in ["host_key", "client_key"] {
        host.run_command(&format!("ssh-keygen -q -t ed25519 -N '' -f {key}"));
    }
    let disk = &host.disk;
    let variables = disk.environment.iter().map(|(name, value)| format!("{name}={value}\n"));
    disk.write_file("../outside/.ssh/environment", variables.collect::<String>());
    disk.write_file("../outside/.ssh/authorized_keys", disk.read_file("client_key.pub"));
    disk.write_file("known_hosts", format!("* {}", disk.read_file("host_key.pub")));
    let directory = disk.root.display();
    disk.write_file(
        "sshd_config",
        format!(
            "HostKey \"{directory}/host_key\"
            AuthenticationMethods publickey
            PermitUserEnvironment yes
            StrictModes no
            PidFile none\n"
        ),
    );
    disk.write_file(
        "ssh_config",
        format!(
            "Host {}
            HostName {}
            IdentityFile \"{directory}/client_key\"
            UserKnownHostsFile \"{directory}/known_hosts\"
            GlobalKnownHostsFile none\n",
            host.name,
            get_address(host.name)
        ),
    );

    // Without -F, ssh reads the configuration of the real user, whatever HOME is.
    let ssh = get_engine_path("bin/ssh");
    let wrapper = format!("#!/bin/sh\nexec '{ssh}' -F '{directory}/ssh_config' \"$@\"\n");
    disk.write_file("client/ssh", wrapper);
    fs::set_permissions(disk.root.join("client/ssh"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{directory}/client:{}", project.environment["PATH"]);
    project.set_variable("PATH", path);

    let command = format!("'{}' -D -e -f '{directory}/sshd_config'", get_engine_path("bin/sshd"));
    host.start_server(&command, "Server listening");
}
