//! The bubblewrap recipe, as an unprivileged user.

use std::fs;

use serde_json::json;
use test_support::acp::{self, DefaultBehavior, FakeAcp, PROMPT, Shell};
use test_support::{BINARY, CommandOutput, find_binary, wait_until};

use crate::fixture::read_recipe;
use crate::network::{Network, build_search_path};

/// Relative to the user's home directory.
const SANDBOX_HOME: &str = "cyclopsctl-sandbox";

#[test]
#[ignore = "needs bubblewrap; run .ci/worker-engines"]
fn bubblewrap_hides_the_checkout_and_the_home_directory() {
    let network = Network::enter_namespace();
    let (mut project, _) = acp::create_acp_project("1:pending 2:pending:1");
    project.set_variable("PATH", build_search_path());
    project.set_variable("PRIVATE_VARIABLE", "private");
    project.write_file("../outside/private.txt", "private");
    let agent = FakeAcp::install_in(&project, &format!("{SANDBOX_HOME}/agent"));
    let agent_binary = project.home_directory.join(SANDBOX_HOME).join(".local/bin/fake-acp");
    fs::create_dir_all(agent_binary.parent().unwrap()).unwrap();
    fs::copy(find_binary("fake-acp"), agent_binary).unwrap();
    let config = format!(
        "agent = 'fake'\nagents.fake.command = {}\ncheck = 'true'\nreview = 'off'\n{}",
        json!(["fake-acp", "/sandbox/home/agent"]),
        read_recipe("sandbox")
    );
    project.write_file("cyclopsctl.toml", config);
    project.commit_all();

    let (root, home) = (project.root.display(), project.home_directory.display());
    let probe = format!(
        "for path in '{root}' '{home}' '{home}/private.txt' /root /home /usr/bin; do
            test -e \"$path\" && echo \"visible: $path\"
        done >probe.txt
        for path in /usr /etc /tmp \"$HOME\"; do test -w \"$path\" && echo \"writable: $path\"; done >>probe.txt
        echo \"uid: $(id -u), variable: ${{PRIVATE_VARIABLE-unset}}\" >>probe.txt"
    );
    agent.add_rule(PROMPT, Some(1), [Shell(probe), DefaultBehavior]);

    let unprivileged = "--user --map-user=1000 --map-group=1000";
    let arguments = format!("{unprivileged} '{}' run --cycles all --workers sandbox", *BINARY);
    CommandOutput::from(project.build_program_command("unshare", &arguments)).assert_success();

    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert_eq!(
        project.run_git("show HEAD:probe.txt"),
        "visible: /usr/bin\nwritable: /tmp\nwritable: /sandbox/home\nuid: 1000, variable: unset"
    );
    wait_until("the sandbox's processes exit", || network.list_processes().is_empty());
}
