//! A fake `cursor-sdk-bridge`, which tests configure through the support module's `fake.rs`.

mod http;
mod run;
mod script;
mod service;
mod state_directory;

use std::net::TcpListener;
use std::sync::Arc;
use std::{env, fs, process, thread};

use serde_json::json;

use script::{Launch, Record, StartupBehavior};

fn main() {
    let pid = process::id();
    state_directory::append_record(Record::Launched(Launch {
        pid,
        arguments: env::args().skip(1).collect(),
        working_directory: env::current_dir().unwrap(),
        environment: env::vars().collect(),
    }));
    if let StartupBehavior::Failing(reason) = state_directory::read_account().start {
        eprintln!("cursor-sdk-bridge failed: {reason}");
        process::exit(1);
    }

    let token_directory = env::temp_dir().join(format!("cursor-sdk-bridge-{pid}"));
    fs::create_dir_all(&token_directory).unwrap();
    let token_file = token_directory.join("auth-token");
    fs::write(&token_file, service::TOKEN).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ready = json!({
        "schemaVersion": 1, "pid": pid, "transport": "tcp", "protocol": "connect",
        "url": format!("http://{}", listener.local_addr().unwrap()), "authTokenFile": token_file,
    });
    eprintln!("cursor-sdk-bridge ready {ready}");

    let service = Arc::new(service::Service::default());
    for socket in listener.incoming().flatten() {
        let service = service.clone();
        thread::spawn(move || {
            http::RpcCall::from_socket(socket).map(|call| service.handle_call(call))
        });
    }
}
