//! The stages that generate the documents, in order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A generation stage, named after the document that it produces.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Stage")]
pub enum DesignStage {
    Requirements,
    Architecture,
    Database,
    Api,
    Devops,
}

display_as_serialized!(DesignStage);
