//! A minimal Connect client, independent of the one under test.

use std::io::Read;

use reqwest::blocking::{Client, Response};
use serde_json::Value;

use test_support::TEST_TIMEOUT;

pub const READY_PREFIX: &str = "cursor-sdk-bridge ready ";

pub fn is_stream(method: &str) -> bool {
    method.ends_with("/Send") || method.ends_with("/ObserveRun")
}

/// `method` includes the service, as in `SdkAgentService/Send`.
pub fn send_rpc(ready: &Value, token: &str, method: &str, request: &Value) -> Option<Response> {
    let (content_type, body) = match is_stream(method) {
        true => ("application/connect+json", encode_frame(0, request)),
        false => ("application/json", request.to_string().into()),
    };
    let client =
        Client::builder().no_proxy().tls_certs_only([]).timeout(TEST_TIMEOUT).build().unwrap();
    let request = client.post(format!("{}/sdk.v1.{method}", ready["url"].as_str().unwrap()));
    request.bearer_auth(token).header("Content-Type", content_type).body(body).send().ok()
}

pub fn encode_frame(flag: u8, message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&[flag][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat()
}

pub fn read_frames(mut stream: impl Read) -> impl Iterator<Item = (u8, Value)> {
    std::iter::from_fn(move || {
        let mut header = [0; 5];
        stream.read_exact(&mut header).ok()?;
        let [flag, length @ ..] = header;
        let mut json = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut json).ok()?;
        Some((flag, serde_json::from_slice(&json).unwrap()))
    })
}

/// Replaces `options.local` with `options.cloud`. The cloud API is public, so it can be mocked.
pub fn convert_to_cloud_request(request: &mut Value) {
    let Some(options) = request.get_mut("options").and_then(Value::as_object_mut) else { return };
    if options.remove("local").is_some() {
        options.insert("cloud".into(), serde_json::json!({}));
    }
}
