//! Selects the grace period of a child whose supervisor has lost its parent.

/// What a child must release when it receives SIGTERM.
#[derive(Clone, Copy)]
pub enum Cleanup {
    /// At most a lock file.
    Local,
    /// A job in an engine's queue, which takes a request over the network.
    Remote,
}
