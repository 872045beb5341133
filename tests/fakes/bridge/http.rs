//! Minimal HTTP/1.1 and Connect framing, with one call per connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

pub struct RpcCall {
    pub method: String,
    pub request: Value,
    pub token: String,
    is_stream: bool,
    socket: TcpStream,
}

pub struct RpcError {
    pub code: String,
    pub message: String,
}

pub fn make_error(code: &str, message: impl ToString) -> RpcError {
    RpcError { code: code.into(), message: message.to_string() }
}

impl RpcCall {
    pub fn from_socket(socket: TcpStream) -> Option<Self> {
        socket.set_nodelay(true).ok()?;
        let mut reader = BufReader::new(&socket);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let method = lines.next()?.split(' ').nth(1)?.rsplit('/').next()?.to_owned();
        let headers: HashMap<_, _> = lines
            .map_while(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
            .collect();
        let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        let is_stream = headers.get("content-type")? == "application/connect+json";
        let request = serde_json::from_slice(body.get(if is_stream { 5.. } else { 0.. })?).ok()?;
        let token = headers.get("authorization")?.strip_prefix("Bearer ")?.to_owned();
        Some(Self { method, request, token, is_stream, socket })
    }

    pub fn send_json(self, body: &Value) {
        self.send_response(200, "application/json", &body.to_string());
    }

    pub fn send_response(mut self, status: u16, content_type: &str, body: &str) {
        let head = format_head(status, content_type, &format!("Content-Length: {}", body.len()));
        let _ = self.socket.write_all((head + body).as_bytes());
    }

    pub fn send_error(self, RpcError { code, message }: RpcError) {
        let error = json!({"code": code, "message": message});
        if self.is_stream {
            return self.into_stream().write_trailer(&json!({"error": error}));
        }
        let status = match &*code {
            "invalid_argument" => 400,
            "unauthenticated" => 401,
            "not_found" => 404,
            "resource_exhausted" => 429,
            _ => 500,
        };
        self.send_response(status, "application/json", &error.to_string());
    }

    pub fn into_stream(mut self) -> Stream {
        let head = format_head(200, "application/connect+json", "Transfer-Encoding: chunked");
        let _ = self.socket.write_all(head.as_bytes());
        Stream(self.socket)
    }
}

fn format_head(status: u16, content_type: &str, framing: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\nContent-Type: {content_type}\r\nConnection: close\r\n{framing}\r\n\r\n"
    )
}

/// Ignores write errors, because a run continues after the client disconnects.
pub struct Stream(TcpStream);

impl Stream {
    pub fn write_chunk(&mut self, bytes: &[u8]) {
        let chunk = [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
        let _ = self.0.write_all(&chunk);
    }

    fn write_frame(&mut self, flag: u8, json: &str) {
        self.write_chunk(
            &[&[flag][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat(),
        );
    }

    pub fn write_message(&mut self, json: &str) {
        self.write_frame(0, json);
    }

    pub fn write_trailer(mut self, trailer: &Value) {
        self.write_frame(2, &trailer.to_string());
        self.write_chunk(b"");
    }
}
