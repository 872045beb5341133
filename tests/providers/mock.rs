//! An HTTP server that returns scripted responses and records each request.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

#[derive(Clone)]
pub struct RecordedRequest {
    /// Such as `POST /v1/agents`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub struct MockResponse {
    bytes: String,
    ending: Ending,
}

#[derive(Clone)]
pub enum Ending {
    Close,
    Hang,
    /// Sends the text repeatedly until the client disconnects.
    Repeat(String),
}

impl MockResponse {
    pub fn new(status: u16, headers: &str, body: impl ToString) -> Self {
        let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\n{headers}\r\n");
        Self { bytes: head + &body.to_string(), ending: Ending::Close }
    }

    pub fn from_json(status: u16, body: Value) -> Self {
        Self::new(status, "Content-Type: application/json\r\n", body)
    }

    pub fn from_events(text: impl ToString) -> Self {
        Self::new(200, "Content-Type: text/event-stream\r\n", text)
    }

    pub fn empty() -> Self {
        Self { bytes: String::new(), ending: Ending::Close }
    }

    pub fn with_ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    fn send(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.write_all(self.bytes.as_bytes())?;
        match &self.ending {
            Ending::Close => Ok(()),
            Ending::Hang => socket.read(&mut [0]).map(drop),
            Ending::Repeat(text) => loop {
                socket.write_all(text.as_bytes())?;
            },
        }
    }
}

pub struct MockServer {
    pub address: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl MockServer {
    /// The callback also receives the number of earlier requests with the same method and path.
    pub fn start(
        response: impl Fn(&RecordedRequest, usize) -> MockResponse + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}/v1", listener.local_addr().unwrap());
        let mock = Self { address, requests: Arc::default() };
        let requests = Arc::clone(&mock.requests);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let Some(request) = read_request(&socket) else { continue };
                let mut requests = requests.lock().unwrap();
                let response = response(
                    &request,
                    requests.iter().filter(|earlier| earlier.line == request.line).count(),
                );
                requests.push(request);
                thread::spawn(move || response.send(&socket));
            }
        });
        mock
    }

    /// Returns `responses` in order for chat completions, and then repeats the last one.
    pub fn with_responses(responses: impl Into<Vec<MockResponse>>) -> Self {
        let responses = responses.into();
        Self::start(move |request, call_index| match request.line.as_str() {
            "POST /v1/chat/completions" => responses[call_index.min(responses.len() - 1)].clone(),
            _ => MockResponse::new(404, "", ""),
        })
    }

    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub fn list_bodies(&self) -> Vec<Value> {
        self.list_requests()
            .into_iter()
            .map(|request| request.body)
            .filter(|body| !body.is_null())
            .collect()
    }
}

fn read_request(socket: &TcpStream) -> Option<RecordedRequest> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let line = lines.next()?.rsplit_once(' ')?.0.to_owned();
    let headers: HashMap<_, _> = lines
        .map_while(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(RecordedRequest { line, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}
