//! Selects the agent and the model for a task by its complexity score.

mod backend_name;
mod catalog;
mod lookup;
mod model;
mod name;
mod policy;
mod routes;
mod rule;
#[cfg(test)]
mod tests;
mod usage_limit;
mod variant;

pub use backend_name::BackendName;
pub use catalog::{Catalog, ListedModel};
pub use model::{Model, Parameter};
pub use name::ModelName;
pub use policy::{RoutingInputs, RoutingSettings};
pub use routes::Routes;
pub use usage_limit::{LimitDetails, LimitScope, RetryTime};
