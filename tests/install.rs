//! Installation of Cursor's bridge. No test wheel has the pinned SHA-256, so a hash mismatch shows
//! that the download itself succeeded.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use insta::assert_snapshot;
use test_support::server::{MockServer, Request, ResponseWriter};
use test_support::{BINARY, BackgroundProcess, CommandOutput, Project};

const WRONG_HASH: &str = "not the pinned";
const PLATFORMS: [&str; 5] = [
    "manylinux2014_x86_64.manylinux_2_17_x86_64",
    "manylinux2014_aarch64.manylinux_2_17_aarch64",
    "macosx_11_0_arm64",
    "macosx_11_0_x86_64",
    "win_amd64",
];

/// Starts a package index whose wheel links have the prefix `files`.
fn start_index(
    files: &str,
    serve_wheel: impl Fn(ResponseWriter) + Send + Sync + 'static,
) -> MockServer {
    let link = |version, platform| {
        format!("<a href=\"{files}cursor_sdk-{version}-py3-none-{platform}.whl#sha256=0\">.</a>\n")
    };
    let links = PLATFORMS.map(|platform| link("1.0.9", platform) + &link("1.1.0", platform));
    MockServer::start(move |request, reply| match &request.line {
        line if line.ends_with("/simple/cursor-sdk/") => {
            reply.write_head(200, "Content-Type: text/html").write_body(links.concat());
        }
        line if line.contains("cursor_sdk-1.1.0-") => serve_wheel(reply),
        _ => drop(reply.write_head(404, "Content-Length: 0")),
    })
}

fn send_wrong_wheel(reply: ResponseWriter) {
    reply.write_head(200, "Content-Length: 11").write_body("other wheel");
}

fn send_partial_wheel(reply: ResponseWriter) -> ResponseWriter {
    let mut reply = reply.write_head(200, "Content-Length: 10");
    reply.write_body("wheel");
    reply
}

fn start_default_index() -> MockServer {
    start_index("../../files/", send_wrong_wheel)
}

fn create_project(index: &MockServer) -> Project {
    let mut project = Project::new_empty();
    let cache = project.home_directory.join("cache");
    for name in ["XDG_CACHE_HOME", "LOCALAPPDATA"] {
        project.set_variable(name, cache.display());
    }
    project.set_variable("PIP_CONFIG_FILE", "/dev/null");
    project.set_variable("PIP_INDEX_URL", format!("{}/simple", index.url));
    // Prevents a failing test from connecting to the real index.
    project.set_variable("HTTPS_PROXY", &index.url);
    project
}

fn get_cache_directory(project: &Project) -> PathBuf {
    project.home_directory.join("cache/cyclopsctl")
}

fn list_cache_entries(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(get_cache_directory(project)).unwrap().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_install_fails(project: &Project, expected: &str) -> CommandOutput {
    let output =
        project.run_cli("install-bridge").assert_exit_code(1).assert_stderr_contains(expected);
    assert_eq!(list_cache_entries(project), ["install.lock"]);
    output
}

/// Formats `output` for a snapshot, with a placeholder for the platform tag of the wheel.
fn format_output(output: &CommandOutput) -> String {
    PLATFORMS.iter().fold(output.to_string(), |text, tag| text.replace(tag, "[PLATFORM]"))
}

fn list_authorization_headers(server: &MockServer) -> Vec<Option<String>> {
    let header = |mut request: Request| request.headers.remove("authorization");
    server.list_requests().into_iter().map(header).collect()
}

#[test]
fn wheel_with_wrong_hash_is_not_unpacked() {
    let index = start_default_index();
    let project = create_project(&index);
    assert_install_fails(&project, WRONG_HASH)
        .assert_output_lacks("unpacking")
        .assert_stderr_contains("--wheel");
    let lines = index.list_request_lines();
    assert_eq!(lines[0], "GET /simple/cursor-sdk/");
    assert!(lines[1].starts_with("GET /files/cursor_sdk-1.1.0-py3-none-"), "{lines:?}");
}

#[test]
fn automatic_install_sends_no_api_key_to_index() {
    let index = start_default_index();
    let mut project = create_project(&index);
    project.set_variable("CURSOR_API_KEY", test_support::fake::KEY);
    project.run_cli("models").assert_exit_code(1).assert_stderr_contains(WRONG_HASH);
    assert!(!format!("{:?}", index.list_requests()).contains(test_support::fake::KEY));
}

#[test]
fn local_wheel_is_verified_without_download() {
    let index = start_default_index();
    let project = create_project(&index);
    project.write_file("my.whl", "other wheel");
    assert_snapshot!(format_output(&project.run_cli("install-bridge --wheel my.whl")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot install Cursor's bridge: cannot use my.whl: the wheel's SHA-256 is [HASH], not the pinned [HASH]
    next: download cursor_sdk-1.1.0-py3-none-[PLATFORM].whl and run `cyclopsctl install-bridge --wheel FILE`
    ");
    let output = project.run_cli("install-bridge --wheel absent.whl");
    output.assert_exit_code(1).assert_stderr_contains("cannot use absent.whl");
    assert_eq!(project.read_file("my.whl"), "other wheel");
    assert!(index.list_request_lines().is_empty());
}

#[test]
fn index_failure_is_reported_without_partial_files() {
    let truncating = start_index("/", |reply| drop(send_partial_wheel(reply)));
    let unavailable = start_index("/", |reply| drop(reply.write_head(503, "Content-Length: 0")));
    let empty =
        MockServer::start(|_, reply| reply.write_head(200, "Server: empty").write_body("<html>"));
    let outputs = [truncating, unavailable, empty].map(|index| {
        format_output(&assert_install_fails(&create_project(&index), "cannot install"))
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    downloading Cursor's bridge 1.1.0, once; Cursor's terms of service apply to it
    cyclopsctl: error: cannot install Cursor's bridge: the transfer was interrupted: end of file before message length reached
    next: check the network, and PIP_INDEX_URL or HTTPS_PROXY if you need them; or download cursor_sdk-1.1.0-py3-none-[PLATFORM].whl and run `cyclopsctl install-bridge --wheel FILE`

    exit code: 1
    --- stderr
    cyclopsctl: error: cannot install Cursor's bridge: cannot fetch http://127.0.0.1:[PORT]/cursor_sdk-1.1.0-py3-none-[PLATFORM].whl: HTTP status server error (503 -)
    next: check the network, and PIP_INDEX_URL or HTTPS_PROXY if you need them; or download cursor_sdk-1.1.0-py3-none-[PLATFORM].whl and run `cyclopsctl install-bridge --wheel FILE`

    exit code: 1
    --- stderr
    cyclopsctl: error: cannot install Cursor's bridge: http://127.0.0.1:[PORT]/simple/cursor-sdk/ does not list cursor_sdk-1.1.0-py3-none-[PLATFORM].whl
    next: check the network, and PIP_INDEX_URL or HTTPS_PROXY if you need them; or download cursor_sdk-1.1.0-py3-none-[PLATFORM].whl and run `cyclopsctl install-bridge --wheel FILE`
    ");
}

#[test]
fn pip_config_applies_unless_variable_overrides_it() {
    let (configured, named) = (start_default_index(), start_default_index());
    let mut project = create_project(&named);
    project.environment.remove("PIP_CONFIG_FILE");
    let variable = project.environment.remove("PIP_INDEX_URL").unwrap();
    let file = project.home_directory.join(".config/pip/pip.conf");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let url = format!("{}/simple/", configured.url);
    let texts = [
        format!("[global]\nindex-url = {url}\n"),
        format!("\u{feff}# Comment\r\n\r\n[global]\r\nIndex_URL: {url} \r\n"),
        format!("[install]\nindex-url =\n    {url}\n[global]\nindex-url = {variable}\n"),
    ];
    for text in &texts {
        fs::write(&file, text).unwrap();
        assert_install_fails(&project, WRONG_HASH);
    }
    assert_eq!(
        (configured.list_request_lines().len(), named.list_request_lines().len()),
        (2 * texts.len(), 0)
    );

    project.set_variable("PIP_INDEX_URL", variable);
    assert_install_fails(&project, WRONG_HASH);
    assert_eq!(named.list_request_lines().len(), 2);
}

#[test]
fn index_password_is_sent_only_to_index_origin() {
    let with_password = |index: &MockServer, password: &str| {
        let mut project = create_project(index);
        let url = index.url.replace("//", &format!("//me:{password}@"));
        project.set_variable("PIP_INDEX_URL", format!("{url}/simple"));
        project.set_variable("RUST_LOG", "trace");
        project
    };
    let basic = Some("Basic bWU6aHVudGVyMi9A".to_owned());
    let own = start_default_index();
    assert_install_fails(&with_password(&own, "hunter2%2F%40"), WRONG_HASH)
        .assert_output_lacks("hunter2");
    assert_eq!(list_authorization_headers(&own), [basic.clone(), basic.clone()]);

    let other = MockServer::start(|_, reply| drop(reply.write_head(403, "Content-Length: 0")));
    let location = format!("Location: {}/wheel?signature=hunter2", other.url);
    let linking = start_index(&format!("{}/", other.url), send_wrong_wheel);
    let redirecting = start_index("/", move |reply| drop(reply.write_head(302, &location)));
    for index in [&linking, &redirecting] {
        assert_install_fails(&with_password(index, "hunter2%2F%40"), "403")
            .assert_output_lacks("hunter2");
        assert_eq!(list_authorization_headers(index)[0], basic);
    }
    assert_eq!(list_authorization_headers(&other), [None, None]);

    assert_install_fails(&with_password(&own, "hunter2#"), "percent-encoded")
        .assert_output_lacks("hunter2");
}

#[test]
fn download_uses_proxy_settings() {
    let (direct, proxy) = (start_default_index(), start_default_index());
    let listing = format!("GET {}/simple/cursor-sdk/", direct.url);
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "PIP_PROXY"] {
        let mut project = create_project(&direct);
        project.set_variable(name, proxy.url.replace("//", "//me:hunter2@"));
        assert_install_fails(&project, WRONG_HASH).assert_output_lacks("hunter2");
    }
    assert_eq!(proxy.list_request_lines().iter().filter(|line| **line == listing).count(), 4);
    assert!(
        proxy
            .list_requests()
            .iter()
            .all(|request| request.headers.contains_key("proxy-authorization"))
    );
    assert!(direct.list_request_lines().is_empty());

    let mut project = create_project(&proxy);
    project.set_variable("PIP_INDEX_URL", direct.url.replace("http:", "https:"));
    assert_install_fails(&project, "cannot fetch https://127.0.0.1");
    assert_eq!(
        proxy.list_request_lines().last().unwrap(),
        &direct.url.replace("http://", "CONNECT ")
    );

    let mut project = create_project(&direct);
    project.set_variable("HTTP_PROXY", &proxy.url);
    project.set_variable("NO_PROXY", "127.0.0.1");
    assert_install_fails(&project, WRONG_HASH);
    assert_eq!(direct.list_request_lines().len(), 2);
}

#[test]
fn invalid_certificate_file_is_reported() {
    let index = start_default_index();
    for (name, file) in [("PIP_CERT", "absent.pem"), ("REQUESTS_CA_BUNDLE", "empty.pem")] {
        let mut project = create_project(&index);
        project.write_file("empty.pem", "no certificate");
        project.set_variable(name, file);
        assert_install_fails(&project, &format!("cannot read the certificates in {file}"));
    }
}

#[test]
fn second_install_acquires_lock_after_first_is_killed() {
    let has_stalled = AtomicBool::new(false);
    let index = start_index("/", move |reply| match has_stalled.swap(true, SeqCst) {
        false => send_partial_wheel(reply).wait_for_disconnect(),
        true => send_wrong_wheel(reply),
    });
    let project = create_project(&index);
    let first = project.spawn_cli("install-bridge");
    first.wait_for_output("downloading");
    let second = project.spawn_cli("install-bridge");
    second.wait_for_output("waiting for another");
    assert_eq!(index.list_request_lines().len(), 2);
    first.kill();
    second.wait_for_exit().assert_exit_code(1).assert_stderr_contains(WRONG_HASH);
    assert_eq!(list_cache_entries(&project), ["install.lock"]);
}

#[test]
#[ignore = "downloads Cursor's wheel twice from the package index"]
fn real_wheel_installs_once_after_killed_install() {
    let project = Project::new_empty();
    let install = || {
        // Inherit the host's index, proxy and certificate settings.
        let mut command = Command::new(&*BINARY);
        command.args(["install-bridge", "--format", "json"]);
        command.envs(
            ["XDG_CACHE_HOME", "LOCALAPPDATA"]
                .map(|name| (name, project.home_directory.join("cache"))),
        );
        BackgroundProcess::start(command)
    };
    let mut killed = install();
    let is_unpacking = || get_cache_directory(&project).join("staging/cursor_sdk/_vendor").exists();
    test_support::wait_until("unpacking starts", || is_unpacking() || killed.has_exited());
    killed.kill().assert_stderr_contains("unpacking");
    assert_eq!(list_cache_entries(&project), ["install.lock", "staging"]);

    let installs =
        [(); 3].map(|()| install()).map(|install| install.wait_for_exit().assert_success());
    assert_eq!(installs.iter().filter(|output| output.stderr.contains("downloading")).count(), 1);
    assert_eq!(list_cache_entries(&project), ["cursor-bridge-1.1.0", "install.lock"]);
    let directory = PathBuf::from(installs[0].parse_json()["folder"].as_str().unwrap());
    let manifest = fs::read_to_string(directory.join("manifest.json")).unwrap();
    assert!(manifest.contains(r#""sdkVersion": "1.1.0""#), "{manifest}");
}

#[test]
fn download_retries_status_503() {
    let has_failed = AtomicBool::new(false);
    let index = start_index("../../files/", move |reply| match has_failed.swap(true, SeqCst) {
        false => drop(reply.write_head(503, "Content-Length: 0")),
        true => send_wrong_wheel(reply),
    });
    assert_install_fails(&create_project(&index), WRONG_HASH);
}

#[test]
fn extra_index_is_used_with_credentials_from_netrc() {
    let primary = MockServer::start(|_, reply| drop(reply.write_head(404, "Content-Length: 0")));
    let extra = start_default_index();
    let mut project = create_project(&primary);
    project.set_variable("PIP_EXTRA_INDEX_URL", format!("/wheels {}/simple", extra.url));
    project.write_file("netrc", "machine 127.0.0.1\r\n  login me\r\n  password secret\r\n");
    project.set_variable("NETRC", project.root.join("netrc").display().to_string());
    assert_install_fails(&project, WRONG_HASH);
    assert_eq!(list_authorization_headers(&extra), vec![Some("Basic bWU6c2VjcmV0".into()); 2]);
}
