//! Binds the listening socket, serves requests and shuts down on a signal.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::auth::{AccessPolicy, WebOrigin};
use super::concurrency_limit::ConcurrencyLimit;
use super::event_stream::EventStreams;
use super::http::{self, ApiError, Request, Response, StatusCode};
use super::state::{AppState, EventLogger};
use super::{routes, swagger_ui};
use crate::blueprint::{BlueprintService, ProviderConnection};
use crate::error::HintExt;
use crate::process::{Signal, platform};
use crate::secrets::Secret;

pub struct ServerOptions {
    pub host: String,
    pub port: u16,
    pub token: Option<Secret>,
    pub origins: Vec<WebOrigin>,
    pub max_generations: usize,
    pub max_streams: usize,
}

pub struct Server {
    listener: TcpListener,
    access_policy: AccessPolicy,
    generation_limit: ConcurrencyLimit,
    stream_limit: ConcurrencyLimit,
}

impl Server {
    pub fn bind(options: ServerOptions) -> Result<Self> {
        let ServerOptions { host, port, token, origins, max_generations, max_streams } = options;
        platform::raise_open_file_limit();
        let listener = TcpListener::bind((host.trim_matches(['[', ']']), port))
            .with_context(|| format!("cannot listen on port {port} of {host}"))
            .with_hint("choose another --port or --host")?;
        Ok(Self {
            access_policy: AccessPolicy::new(listener.local_addr()?.ip(), token, origins)?,
            listener,
            generation_limit: ConcurrencyLimit::new(
                max_generations,
                "generations",
                "--max-generations",
            ),
            stream_limit: ConcurrencyLimit::new(max_streams, "open streams", "--max-streams"),
        })
    }

    pub fn get_address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Serves until a signal arrives, then waits for active generations to save their state.
    pub fn run(
        self,
        service: BlueprintService,
        connection: ProviderConnection,
        log_event: EventLogger,
    ) -> Signal {
        let Self { listener, access_policy, generation_limit, stream_limit } = self;
        let app = Arc::new(AppState {
            service,
            connection,
            log_event,
            event_streams: EventStreams::default(),
            generation_limit,
            stream_limit,
        });
        let shared_app = Arc::clone(&app);
        thread::spawn(move || {
            http::accept_connections(&listener, |request| {
                access_policy.handle_request(request, || route_request(&shared_app, request))
            });
        });
        let signal = loop {
            if let Err(signal) = app.connection.interrupt.sleep(Duration::from_mins(1)) {
                break signal;
            }
        };
        // Open streams get a grace period to deliver their final events.
        let mut grace_period_start = None;
        while app.generation_limit.is_in_use()
            || app.stream_limit.is_in_use()
                && grace_period_start.get_or_insert_with(Instant::now).elapsed()
                    < Duration::from_secs(3)
        {
            thread::sleep(Duration::from_millis(10));
        }
        signal
    }
}

fn route_request(app: &Arc<AppState>, request: &Request) -> Response {
    let response =
        routes::dispatch_request(app, request).or_else(|| swagger_ui::serve_asset(&request.path));
    response.unwrap_or_else(|| {
        ApiError::new(StatusCode::NOT_FOUND, "there is no such path", "see /docs").to_response()
    })
}
