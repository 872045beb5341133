//! Real OpenCode on an SSH host. Only that host can reach the scripted model.

use serde_json::json;
use test_support::wait_until;

use crate::agent_fixture::{API_KEY, Agent, AgentFixture, end_turn};
use crate::fixture::{list_files_containing, read_recipe};
use crate::model::Step;
use crate::network::{Network, build_search_path};
use crate::ssh_server::start_ssh_server;

const WORDS: &str = include_str!("../../examples/demo/work/words.sh");

#[test]
#[ignore = "needs OpenSSH and OpenCode; run .ci/worker-engines"]
fn opencode_completes_a_task_through_ssh_with_a_forwarded_key() {
    let mut host = Network::enter_namespace().start_host("build-host");
    let mut fixture = host.call_in_network(|| AgentFixture::new(Agent::OpenCode, json!({})));
    // OpenCode and its configuration move from the coordinator to the host.
    let environment = &mut fixture.project.environment;
    host.set_variables(
        &environment.extract_if(.., |name, _| name.starts_with("OPENCODE_")).collect(),
    );
    let agent_path = environment.insert("PATH".into(), build_search_path()).unwrap();
    host.disk.set_variable("PATH", format!("{agent_path}:{}", build_search_path()));
    start_ssh_server(&mut host, &mut fixture.project);

    let AgentFixture { project, model, .. } = &fixture;
    host.hide_directory(project.root.parent().unwrap());
    fixture.append_config(&read_recipe("ssh").replace("slots = 2", "slots = 1"));
    project.commit_all();
    model.enqueue_steps([
        Step::Tool("write", json!({"filePath": "words.sh", "content": WORDS})),
        fixture.run_command("hostname >host.txt"),
        end_turn(),
    ]);
    model.enqueue_steps(fixture.advance_handover(1));

    let arguments = "run --cycles 1 --workers ssh --forward-keys --format json";
    let summary = project.run_cli(arguments).assert_success().parse_json();

    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
    assert_eq!(project.run_git("show HEAD:words.sh"), WORDS.trim());
    assert_eq!(project.run_git("show HEAD:host.txt"), "build-host");
    let calls = model.list_calls();
    assert_eq!((calls.len(), model.count_remaining_steps()), (5, 0));
    assert!(calls.iter().all(|call| call.has_api_key(API_KEY)));
    // Five calls of 1,100 tokens, at one dollar per million.
    assert!((summary["cost_cents"].as_f64().unwrap() - 0.55).abs() < 1e-6, "{summary}");
    wait_until("every remote process has exited", || host.list_user_processes().is_empty());
    assert_eq!(list_files_containing(&host.disk.home_directory, API_KEY), [""; 0]);
}
