//! Sends the same requests to the real bridge and to the fake. The fake may omit fields, but must
//! not add any, and must return the same statuses and error codes.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::fixture::{Fixture, get_bridge_directory};
use crate::wire;
use test_support::Project;
use test_support::fake::{self, FakeBridge, Hang, KEY, Other};

struct Bridge {
    child: Child,
    ready: Value,
    token: String,
    /// The label of each call, with its HTTP status followed by its body or frames.
    responses: Vec<(&'static str, Vec<Value>)>,
}

impl Bridge {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let ready: Value = lines
            .find_map(|line| serde_json::from_str(line.strip_prefix(wire::READY_PREFIX)?).ok())
            .unwrap();
        std::thread::spawn(move || lines.count());
        let token = fs::read_to_string(ready["authTokenFile"].as_str().unwrap()).unwrap();
        Self { child, token, responses: vec![("the ready line", vec![ready.clone()])], ready }
    }

    fn send_request(&self, method: &str, request: &Value) -> Box<dyn Iterator<Item = Value>> {
        let service = if method == "ListModels" { "Cursor" } else { "Agent" };
        let method = format!("Sdk{service}Service/{method}");
        let response = wire::send_rpc(&self.ready, &self.token, &method, request).unwrap();
        let status = [json!({"http": response.status().as_u16()})].into_iter();
        match wire::is_stream(&method) {
            true => Box::new(status.chain(wire::read_frames(response).map(|(_, frame)| frame))),
            false => Box::new(status.chain([response.json().unwrap()])),
        }
    }

    /// Returns the body, or the first frame.
    fn record_call(&mut self, label: &'static str, method: &str, request: &Value) -> Value {
        let response: Vec<_> = self.send_request(method, request).collect();
        self.responses.push((label, response.clone()));
        response[1].clone()
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn build_options(key: &str, model: &str) -> Value {
    json!({"options": {"apiKey": key, "model": {"id": model}, "local": {}}})
}

fn build_send_request(agent: &Value) -> Value {
    json!({"agentId": agent["agentId"], "message": {"text": "Hello"}})
}

fn call_with_invalid_requests(bridge: &mut Bridge) {
    bridge.record_call("the catalog", "ListModels", &build_options(KEY, ""));
    bridge.record_call("the catalog, with a wrong key", "ListModels", &build_options("wrong", ""));
    bridge.record_call(
        "creating, with a wrong key",
        "CreateAgent",
        &build_options("wrong", "composer-2.5"),
    );
    bridge.record_call("creating, with a wrong model", "CreateAgent", &build_options(KEY, "wrong"));
    let mut unknown = build_options(KEY, "composer-2.5");
    (unknown["agentId"], unknown["message"]) = ("agent-0".into(), json!({"text": "Hello"}));
    bridge.record_call("resuming an unknown agent", "ResumeAgent", &unknown);
    bridge.record_call("sending to an unknown agent", "Send", &build_send_request(&unknown));
    bridge.record_call("the usage of an unknown agent", "GetUsage", &unknown);
    bridge.record_call("closing an unknown agent", "CloseAgent", &unknown);
    bridge.token = "wrong".into();
    bridge.record_call("a call with a wrong token", "ListModels", &build_options(KEY, ""));
    bridge.record_call("a stream with a wrong token", "Send", &build_send_request(&unknown));
}

fn run_cancelled_and_failed_turns(bridge: &mut Bridge) {
    let agent = bridge.record_call("creating", "CreateAgent", &build_options(KEY, "composer-2.5"));
    let mut stream = bridge.send_request("Send", &build_send_request(&agent));
    let opening: Vec<_> = stream.by_ref().take(2).collect();
    let run = json!({"runId": opening[1]["sdkMessage"]["message"]["run_id"]});
    bridge.record_call("sending to a busy agent", "Send", &build_send_request(&agent));
    bridge.record_call("cancelling", "CancelRun", &run);
    bridge.responses.push(("a cancelled run", opening.into_iter().chain(stream).collect()));
    bridge.record_call("attaching to an ended run", "ObserveRun", &run);
    bridge.record_call("cancelling an ended run", "CancelRun", &run);
    bridge.record_call("a failed run", "Send", &build_send_request(&agent));
    bridge.record_call("closing", "CloseAgent", &agent);
    bridge.record_call("sending to a closed agent", "Send", &build_send_request(&agent));
    let mut resume = build_options(KEY, "composer-2.5");
    resume["agentId"] = agent["agentId"].clone();
    bridge.record_call("resuming", "ResumeAgent", &resume);
}

fn run_successful_turn(bridge: &mut Bridge) {
    let mut request = build_options(KEY, "composer-2.5");
    wire::convert_to_cloud_request(&mut request);
    let agent = bridge.record_call("creating", "CreateAgent", &request);
    bridge.record_call("a finished run", "Send", &build_send_request(&agent));
    bridge.record_call("its cost", "GetUsage", &agent);
}

/// Adds each field's path and type to `entries`. For a status or code it adds the value instead, as
/// in `.error.code=internal`.
fn collect_fields(path: &str, value: &Value, entries: &mut BTreeSet<String>) {
    let is_status = [".http", ".code", ".status"].iter().any(|name| path.ends_with(name));
    let entry = match value {
        Value::Object(fields) => {
            return fields
                .iter()
                .for_each(|(key, field)| collect_fields(&format!("{path}.{key}"), field, entries));
        }
        Value::Array(items) => {
            return items.iter().for_each(|item| collect_fields(path, item, entries));
        }
        _ if is_status => format!("={value}"),
        Value::String(_) => ": string".into(),
        Value::Number(_) => ": number".into(),
        _ => ": boolean".into(),
    };
    entries.insert(format!("{path}{entry}"));
}

fn assert_fake_conforms(calls: fn(&mut Bridge), script: impl FnOnce(&FakeBridge)) {
    let mut fixture = Fixture::new("1:pending");
    fixture.project.environment.remove("CURSOR_API_KEY");
    let mut node = fixture
        .project
        .build_program_command(get_bridge_directory().join("bin/node").to_str().unwrap(), "");
    node.arg(get_bridge_directory().join("dist/bin/cursor-sdk-bridge.js"));
    let mut project = Project::new_empty();
    script(&FakeBridge::install(&mut project));
    let fake_command = project.build_program_command(env!("CARGO_BIN_EXE_fake-bridge"), "");
    let [mut real, mut fake] = [node, fake_command].map(Bridge::start);
    calls(&mut real);
    calls(&mut fake);

    let mut mismatches = Vec::new();
    for ((label, real), (_, fake)) in real.responses.iter().zip(&fake.responses) {
        let [real, fake] = [real, fake].map(|response| {
            let mut entries = BTreeSet::new();
            response.iter().for_each(|part| collect_fields("", part, &mut entries));
            entries
        });
        // Usage requires a model response, which no offline local run receives.
        let is_comparable = |entry: &&String| {
            !entry.contains(".usage.") || *label == "a finished run" || *label == "its cost"
        };
        let extra = fake.difference(&real).filter(is_comparable);
        mismatches.extend(extra.map(|entry| format!("{label}: only the fake has {entry}")));
        let is_status = |entry: &&String| {
            [".http=", ".code=", ".error.code=", ".result.status="]
                .iter()
                .any(|prefix| entry.starts_with(prefix))
        };
        let missing = real.difference(&fake).filter(is_status);
        mismatches.extend(missing.map(|entry| format!("{label}: the fake is missing {entry}")));
    }
    assert!(mismatches.is_empty(), "\n{}", mismatches.join("\n"));
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn fake_matches_real_error_responses() {
    assert_fake_conforms(call_with_invalid_requests, |_| {});
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn fake_matches_real_cancelled_and_failed_runs() {
    assert_fake_conforms(run_cancelled_and_failed_turns, |bridge| {
        _ = bridge.script_next_turn(Other, [Hang]).script_next_turn(Other, [fake::fail_turn("No")])
    });
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn fake_matches_real_finished_run() {
    let steps = [fake::emit_text("Hello"), fake::update_todos(&[("Do it", "inProgress")])];
    assert_fake_conforms(run_successful_turn, |bridge| _ = bridge.script_next_turn(Other, steps));
}
