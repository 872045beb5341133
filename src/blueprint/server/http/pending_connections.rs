//! Tracks the connections that are blocked on client I/O.
//!
//! At the limit the oldest is closed, which bounds the threads and memory of slow clients without
//! rejecting new ones.

use std::collections::VecDeque;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use crate::blueprint::mutex::lock_ignoring_poison;
use crate::limits;

#[derive(Default)]
pub struct PendingConnections(Mutex<VecDeque<Arc<TcpStream>>>);

impl PendingConnections {
    pub fn track_while<T>(&self, socket: &Arc<TcpStream>, operation: impl FnOnce() -> T) -> T {
        let mut pending = lock_ignoring_poison(&self.0);
        if pending.len() >= limits::MAX_PENDING_CONNECTIONS
            && let Some(oldest) = pending.pop_front()
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        pending.push_back(Arc::clone(socket));
        drop(pending);
        let result = operation();
        lock_ignoring_poison(&self.0).retain(|other| !Arc::ptr_eq(other, socket));
        result
    }
}
