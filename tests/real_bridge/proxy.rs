//! A proxy between the binary and the real bridge, so that the product needs no test-only option.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::wire;
use test_support::Project;
use test_support::server::{MockServer, Request, ResponseWriter};

#[derive(Clone, Copy, PartialEq)]
pub enum AgentKind {
    /// Forwards requests unchanged. A local run needs Cursor's private service, so it always fails.
    Local,
    Cloud,
}

pub struct Proxy {
    directory: PathBuf,
    server: MockServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    disconnect_triggers: Vec<&'static str>,
    frames: Vec<Value>,
}

impl Proxy {
    pub fn install(project: &mut Project, bridge: &Path, agent_kind: AgentKind) -> Self {
        let (directory, state) = (project.home_directory.clone(), Arc::<Mutex<State>>::default());
        let server = MockServer::start({
            let (directory, state) = (directory.clone(), state.clone());
            move |request, reply| {
                _ = forward_request(
                    request,
                    reply,
                    &read_ready_line(&directory),
                    agent_kind,
                    &state,
                )
            }
        });
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real_bridge/proxy.sh");
        project.set_variable("CURSOR_SDK_BRIDGE_BIN", script);
        project.set_variable("REAL_BRIDGE", bridge.display());
        project.set_variable("PROXY_DIRECTORY", directory.display());
        project.set_variable("TEST_PROXY_URL", &server.url);
        Self { directory, server, state }
    }

    /// Closes one stream after the first frame that contains `text`.
    pub fn disconnect_after(&self, text: &'static str) {
        self.state.lock().unwrap().disconnect_triggers.push(text);
    }

    pub fn list_requests(&self, method: &str) -> Vec<Value> {
        let requests = self.server.list_requests();
        requests
            .iter()
            .filter(|request| request.line.ends_with(&format!("/{method}")))
            .map(parse_message)
            .collect()
    }

    /// Returns the final status of each run, such as `FINISHED`.
    pub fn list_run_statuses(&self) -> Vec<String> {
        let status =
            |frame: &Value| Some(frame["result"]["status"].as_str()?.rsplit('_').next()?.into());
        self.state.lock().unwrap().frames.iter().filter_map(status).collect()
    }

    pub fn kill_bridge(&self) {
        let pid = nix::unistd::Pid::from_raw(
            read_ready_line(&self.directory)["pid"].as_i64().unwrap() as i32,
        );
        nix::sys::signal::kill(pid, nix::sys::signal::SIGKILL).unwrap();
    }
}

fn read_ready_line(directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("ready")).unwrap()).unwrap()
}

fn parse_message(request: &Request) -> Value {
    match wire::is_stream(&request.line) {
        true => wire::read_frames(&*request.body).next().unwrap().1,
        false => serde_json::from_slice(&request.body).unwrap(),
    }
}

fn forward_request(
    request: &Request,
    reply: ResponseWriter,
    ready: &Value,
    agent_kind: AgentKind,
    state: &Mutex<State>,
) -> Option<()> {
    let method = request.line.strip_prefix("POST /sdk.v1.")?;
    let token = request.headers["authorization"].strip_prefix("Bearer ")?;
    let mut message = parse_message(request);
    if agent_kind == AgentKind::Cloud {
        wire::convert_to_cloud_request(&mut message);
    }
    let response = wire::send_rpc(ready, token, method, &message)?;
    if !wire::is_stream(method) {
        reply.write_json(response.status().as_u16(), &response.json().ok()?);
        return Some(());
    }
    let mut reply = reply.write_head(200, "Content-Type: application/connect+json");
    for (flag, frame) in wire::read_frames(response) {
        let mut state = state.lock().unwrap();
        state.frames.push(frame.clone());
        reply.write_body(wire::encode_frame(flag, &frame));
        if let Some(index) =
            state.disconnect_triggers.iter().position(|text| frame.to_string().contains(text))
        {
            state.disconnect_triggers.remove(index);
            break;
        }
    }
    Some(())
}
