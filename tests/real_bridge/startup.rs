//! Startup before the first turn, with the installed bridge and no test proxy.

use std::fs;
use std::os::unix::fs::symlink;

use crate::fixture::{Fixture, get_bridge_directory};
use test_support::fake::KEY;
use test_support::server::MockServer;

#[test]
#[ignore = "needs Cursor's bridge"]
fn catalog_request_bypasses_http_proxy() {
    let mut fixture = Fixture::new("1:pending");
    let proxy = MockServer::start(|_, _| {});
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        fixture.project.set_variable(name, &proxy.url);
    }
    let models = fixture.project.run_cli("models -vv").assert_success().assert_output_lacks(KEY);
    models
        .assert_stdout_contains("composer-2.5")
        .assert_stdout_contains("claude-opus-4-8")
        .assert_stdout_contains("context=300k");
    fixture.project.run_cli("doctor").assert_success();
    assert!(fixture.api.server.list_request_lines().contains(&"GET /v1/models".into()));
    assert!(proxy.list_request_lines().is_empty());
    fixture.assert_no_leaks();
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn rejected_key_is_redacted_in_error() {
    let mut fixture = Fixture::new("1:pending");
    fixture.project.set_variable("CURSOR_API_KEY", "key_that_was_revoked");
    let output = fixture
        .project
        .run_cli("run --cycles 1")
        .assert_exit_code(1)
        .assert_output_lacks("key_that_was_revoked");
    output
        .assert_stderr_contains("Invalid User API Key")
        .assert_stderr_contains("set CURSOR_API_KEY");
    assert!(fixture.list_turn_agents().is_empty());
    fixture.assert_no_leaks();
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn service_errors_have_specific_hints() {
    let fixture = Fixture::new("1:pending");
    for (status, message, hint) in [
        (429, "Slow down", "try again"),
        (429, "You have hit your usage limit", "check your plan"),
        (503, "Service Unavailable", "status page"),
    ] {
        fixture.api.reject_all_requests(status, message);
        fixture
            .project
            .run_cli("run --cycles 1")
            .assert_exit_code(1)
            .assert_stderr_contains(message)
            .assert_stderr_contains(hint);
    }
    assert!(fixture.list_turn_agents().is_empty());
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn incomplete_bridge_reports_reinstall_hint() {
    let mut fixture = Fixture::new("1:pending");
    let cache = fixture.project.home_directory.join("cache");
    let incomplete = cache.join("cyclopsctl/cursor-bridge-1.1.0");
    fs::create_dir_all(incomplete.join("dist/bin")).unwrap();
    symlink(get_bridge_directory().join("bin"), incomplete.join("bin")).unwrap();
    for file in ["package.json", "dist/bin/cursor-sdk-bridge.js"] {
        fs::copy(get_bridge_directory().join(file), incomplete.join(file)).unwrap();
    }
    fixture.project.set_variable("XDG_CACHE_HOME", cache.display());
    let output = fixture
        .project
        .run_cli("models")
        .assert_exit_code(1)
        .assert_stderr_contains("Cannot find package");
    output.assert_stderr_contains(&format!("delete {}", incomplete.display()));
}
