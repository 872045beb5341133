//! Token, `Host` and `Origin` validation.

use insta::assert_snapshot;
use serde_json::json;

use test_support::Project;
use test_support::client::{Api, assert_status};

const TOKEN: &str = "made-up-token-0123456789";

#[test]
fn configured_token_is_required_on_every_endpoint() {
    let project = Project::new_empty();
    project.write_file(".env", format!("CYCLOPSCTL_API_TOKEN={TOKEN}\n"));
    let api = Api::start(&project, "");
    let paths = api.request_json("GET /openapi.json")["paths"].take();
    for (path, methods) in paths.as_object().unwrap() {
        let method = methods.as_object().unwrap().keys().next().unwrap().to_uppercase();
        let call = || api.build_request(&format!("{method} {path}"));
        assert_status(401, call());
        assert_status(401, call().bearer_auth(&TOKEN[1..]));
        assert_status(401, call().header("Authorization", TOKEN));
        assert_ne!(call().bearer_auth(TOKEN).send().unwrap().status(), 401);
    }
    api.server.kill().assert_output_lacks(TOKEN);
}

#[test]
fn non_loopback_host_requires_token() {
    let output =
        Project::new_empty().run_cli("blueprint serve --provider demo --port 0 --host 0.0.0.0");
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --host 0.0.0.0 is not a loopback address, so it requires a token
    next: set CYCLOPSCTL_API_TOKEN to a long random string, or omit --host
    ");
}

#[test]
fn bind_error_names_port_in_use() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let port = api.address.rsplit_once(':').unwrap().1;
    let output = project.run_cli(&format!("blueprint serve --provider demo --port {port}"));
    // The operating system's error text follows the prefix.
    output
        .assert_exit_code(1)
        .assert_stderr_contains(&format!("cannot listen on port {port} of 127.0.0.1: "))
        .assert_stderr_contains("choose another --port or --host");
}

#[test]
fn only_allowed_origins_and_loopback_hosts_are_accepted() {
    let project = Project::new_empty();
    let api = Api::start(&project, "--allow-origin HTTP://localhost:3000/");
    let create = |header: &str, value: &str| {
        api.build_request("POST /api/projects")
            .header(header, value)
            .json(&json!({"business_idea": "A shop"}))
    };
    for origin in ["https://page.example", "http://localhost:3001", "null"] {
        assert_status(403, create("Origin", origin));
    }
    for host in ["page.example", "localhost.page.example", "127.0.0.1.page.example:80"] {
        assert_status(403, create("Host", host).header("Origin", format!("http://{host}")));
    }
    project
        .run_cli("blueprint list")
        .assert_success()
        .assert_stdout_contains("There are no blueprints");

    assert_status(200, create("Origin", &format!("http://{}", api.address)));
    for host in ["localhost:9000", "LOCALHOST", "[::1]", "[::1]:9000"] {
        assert_status(200, create("Host", host));
    }
    let allowed_origin = "http://localhost:3000";
    let preflight =
        api.build_request("OPTIONS /api/projects").header("Access-Control-Request-Method", "POST");
    for request in [create("Origin", allowed_origin), preflight.header("Origin", allowed_origin)] {
        let response = request.send().unwrap();
        assert!(response.status().is_success());
        assert_eq!(response.headers()["access-control-allow-origin"], allowed_origin);
    }
}

#[test]
fn wildcard_origin_is_rejected() {
    let project = Project::new_empty();
    assert_snapshot!(project.run_cli("blueprint serve --allow-origin '*'"), @"
    exit code: 1
    --- stderr
    error: invalid value '*' for '--allow-origin <ORIGIN>': expected a single origin, such as http://localhost:[PORT]

    For more information, try '--help'.
    ");
}
