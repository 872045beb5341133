//! Accepts connections and serves one request on each.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::error::ApiError;
use super::peer::{IO_TIMEOUT, Peer};
use super::pending_connections::PendingConnections;
use super::request::Request;
use super::response::{Body, Response};

/// Never returns.
pub fn accept_connections(
    listener: &TcpListener,
    handle_request: impl Fn(&Request) -> Response + Sync,
) {
    let pending = PendingConnections::default();
    thread::scope(|scope| {
        for socket in listener.incoming() {
            let (pending, handle_request) = (&pending, &handle_request);
            let started = socket.and_then(|socket| {
                let serve =
                    move || handle_connection(&Peer(Arc::new(socket)), pending, handle_request);
                thread::Builder::new().spawn_scoped(scope, serve)
            });
            if let Err(error) = started {
                tracing::warn!("a connection was dropped: {error}");
                thread::sleep(Duration::from_millis(50));
            }
        }
    });
}

fn handle_connection(
    peer: &Peer,
    pending: &PendingConnections,
    handle_request: impl Fn(&Request) -> Response,
) -> io::Result<()> {
    peer.0.set_nodelay(true)?;
    let request =
        pending.track_while(&peer.0, || Request::read_from(peer.with_timeout(IO_TIMEOUT)));
    let response = request.as_ref().map_or_else(ApiError::to_response, handle_request);
    let head = response.format_head();
    let bytes = match response.body {
        Body::Stream(write) => return peer.send_text(&head).and_then(|()| write(peer)),
        Body::Bytes(_) if request.as_ref().is_ok_and(|request| request.method == "HEAD") => {
            head.into()
        }
        Body::Bytes(bytes) => [head.into(), bytes].concat(),
    };
    pending.track_while(&peer.0, || {
        peer.with_timeout(IO_TIMEOUT).write_all(&bytes)?;
        if request.is_err() {
            // Drain the request: closing with unread data sends a TCP reset, which discards the
            // response.
            peer.0.shutdown(Shutdown::Write)?;
            io::copy(&mut peer.with_timeout(Duration::from_secs(2)), &mut io::sink())?;
        }
        Ok(())
    })
}
