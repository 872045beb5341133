//! An HTTP server on loopback that handles one request per connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `GET /v1/models`.
    pub line: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct MockServer {
    pub url: String,
    list_requests: Arc<Mutex<Vec<Request>>>,
}

impl MockServer {
    pub fn start(handler: impl Fn(&Request, ResponseWriter) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, handler) = (Arc::new(Mutex::new(Vec::new())), Arc::new(handler));
        let log = requests.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (log, handler) = (log.clone(), handler.clone());
                thread::spawn(move || {
                    let Some(request) = read_request(&socket) else { return };
                    log.lock().unwrap().push(request.clone());
                    handler(&request, ResponseWriter(socket));
                });
            }
        });
        Self { url, list_requests: requests }
    }

    pub fn list_requests(&self) -> Vec<Request> {
        self.list_requests.lock().unwrap().clone()
    }

    pub fn list_request_lines(&self) -> Vec<String> {
        self.list_requests().into_iter().map(|request| request.line).collect()
    }
}

fn read_request(socket: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let line = lines.next()?.rsplit_once(' ')?.0.to_owned();
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: HashMap<_, _> = lines.map_while(header).collect();
    let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    Some(Request { line, headers, body })
}

/// Dropping this ends the response body. Write errors from a disconnected client are ignored.
pub struct ResponseWriter(TcpStream);

impl ResponseWriter {
    pub fn write_head(mut self, status: u16, header: &str) -> Self {
        self.write_body(format!("HTTP/1.1 {status} -\r\nConnection: close\r\n{header}\r\n\r\n"));
        self
    }

    pub fn write_body(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.0.write_all(bytes.as_ref());
    }

    pub fn write_json(self, status: u16, body: &serde_json::Value) {
        self.write_head(status, "Content-Type: application/json").write_body(body.to_string());
    }

    pub fn wait_for_disconnect(mut self) {
        let _ = self.0.read(&mut [0]);
    }
}
