//! A complete design.

use serde::{Deserialize, Serialize};

use super::{Api, Architecture, Database, DesignStage, Devops, Requirements, Understanding};

/// The confirmed understanding, and the documents generated so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub idea: String,
    pub understanding: Understanding,
    pub requirements: Option<Requirements>,
    pub architecture: Option<Architecture>,
    pub database: Option<Database>,
    pub api: Option<Api>,
    pub devops: Option<Devops>,
}

impl Design {
    /// Every stage is required until the architecture exists.
    pub fn requires_stage(&self, stage: DesignStage) -> bool {
        self.architecture.as_ref().is_none_or(|architecture| architecture.requires_stage(stage))
    }

    /// Returns whether the architecture exists, with the database and API documents it requires.
    pub fn has_implementation_documents(&self) -> bool {
        self.architecture.is_some()
            && (self.database.is_some() || !self.requires_stage(DesignStage::Database))
            && (self.api.is_some() || !self.requires_stage(DesignStage::Api))
    }
}
