//! The stage definitions. Execution order, concurrency and invalidation are derived from their
//! `inputs`.

use serde_json::{Value, json};

use super::model_client::{AgentRole, ModelClient};
use super::stage_inputs::StageInput;
use crate::blueprint::diff::preserve_ids;
use crate::blueprint::error::Result;
use crate::blueprint::model::{Design, DesignStage, Requirements};
use crate::prompts::blueprint as prompts;

pub struct StageDefinition {
    pub stage: DesignStage,
    pub inputs: &'static [StageInput],
    pub role: AgentRole,
}

pub static STAGES: [StageDefinition; 5] = [
    StageDefinition {
        stage: DesignStage::Requirements,
        inputs: &[StageInput::Understanding],
        role: AgentRole {
            instructions: prompts::REQUIREMENTS,
            chunked_properties: &["functional_requirements"],
        },
    },
    StageDefinition {
        stage: DesignStage::Architecture,
        inputs: &[
            StageInput::Scope,
            StageInput::FunctionalRequirements,
            StageInput::NonFunctionalRequirements,
        ],
        role: AgentRole {
            instructions: prompts::ARCHITECTURE,
            chunked_properties: &["components"],
        },
    },
    StageDefinition {
        stage: DesignStage::Database,
        inputs: &[
            StageInput::Scope,
            StageInput::FunctionalRequirements,
            StageInput::NonFunctionalRequirements,
            StageInput::Architecture,
        ],
        role: AgentRole { instructions: prompts::DATABASE, chunked_properties: &["entities"] },
    },
    StageDefinition {
        stage: DesignStage::Api,
        inputs: &[
            StageInput::Scope,
            StageInput::FunctionalRequirements,
            StageInput::NonFunctionalRequirements,
            StageInput::Architecture,
            StageInput::Entities,
        ],
        role: AgentRole { instructions: prompts::API, chunked_properties: &["endpoints"] },
    },
    StageDefinition {
        stage: DesignStage::Devops,
        inputs: &[
            StageInput::Scope,
            StageInput::NonFunctionalRequirements,
            StageInput::Architecture,
            StageInput::Engine,
        ],
        role: AgentRole {
            instructions: prompts::DEVOPS,
            chunked_properties: &["dockerfile", "docker_compose", "github_actions"],
        },
    },
];

impl StageDefinition {
    /// Returns 1 plus the maximum depth of the input stages. Stages of equal depth run
    /// concurrently.
    pub fn compute_depth(&self) -> usize {
        let is_dependency = |definition: &&StageDefinition| {
            self.inputs.iter().any(|input| input.get_source_stage() == Some(definition.stage))
        };
        1 + STAGES
            .iter()
            .filter(is_dependency)
            .map(StageDefinition::compute_depth)
            .max()
            .unwrap_or(0)
    }

    /// Returns `None` if `design` has no document for this stage.
    pub fn get_document(&self, design: &Design) -> Option<Value> {
        let document = match self.stage {
            DesignStage::Requirements => json!(design.requirements),
            DesignStage::Architecture => json!(design.architecture),
            DesignStage::Database => json!(design.database),
            DesignStage::Api => json!(design.api),
            DesignStage::Devops => json!(design.devops),
        };
        Some(document).filter(|document| !document.is_null())
    }

    /// Copies this stage's optional document from `from` to `to`.
    pub fn copy_document(&self, from: &Design, to: &mut Design) {
        match self.stage {
            DesignStage::Requirements => to.requirements.clone_from(&from.requirements),
            DesignStage::Architecture => to.architecture.clone_from(&from.architecture),
            DesignStage::Database => to.database.clone_from(&from.database),
            DesignStage::Api => to.api.clone_from(&from.api),
            DesignStage::Devops => to.devops.clone_from(&from.devops),
        }
    }

    /// Returns a copy of `design` with this stage's document regenerated from `prompt`.
    pub fn generate_document(
        &self,
        design: &Design,
        client: &ModelClient,
        prompt: &str,
    ) -> Result<Design> {
        let mut new = design.clone();
        match self.stage {
            DesignStage::Requirements => {
                let generated = client.request_document(&self.role, prompt)?;
                new.requirements =
                    Some(preserve_requirement_ids(generated, design.requirements.as_ref()));
            }
            DesignStage::Architecture => {
                new.architecture = Some(client.request_document(&self.role, prompt)?)
            }
            DesignStage::Database => {
                new.database = Some(client.request_document(&self.role, prompt)?)
            }
            DesignStage::Api => new.api = Some(client.request_document(&self.role, prompt)?),
            DesignStage::Devops => new.devops = Some(client.request_document(&self.role, prompt)?),
        }
        Ok(new)
    }

    /// Returns the suggested maximum length of the document's main list. It is not enforced.
    pub fn compute_size_budget(&self, design: &Design) -> usize {
        let feature_count = design.understanding.core_features.len();
        let requirements =
            design.requirements.iter().flat_map(|document| &document.functional_requirements);
        match self.stage {
            DesignStage::Requirements => (2 * feature_count).max(8),
            DesignStage::Architecture => (2 + requirements.count() / 3).max(6),
            DesignStage::Database => requirements.count().max(8),
            DesignStage::Api => (2 * requirements.count()).max(12),
            DesignStage::Devops => {
                design.architecture.as_ref().map_or(0, |document| document.components.len())
            }
        }
    }
}

fn preserve_requirement_ids(mut new: Requirements, old: Option<&Requirements>) -> Requirements {
    preserve_ids(
        "FR",
        old.iter()
            .flat_map(|document| &document.functional_requirements)
            .map(|item| (&*item.id, &*item.text)),
        new.functional_requirements.iter_mut().map(|item| (&mut item.id, &*item.text)),
    );
    preserve_ids(
        "NFR",
        old.iter()
            .flat_map(|document| &document.non_functional_requirements)
            .map(|item| (&*item.id, &*item.text)),
        new.non_functional_requirements.iter_mut().map(|item| (&mut item.id, &*item.text)),
    );
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn api_and_devops_share_depth_after_database() {
        assert_eq!(STAGES.each_ref().map(StageDefinition::compute_depth), [1, 2, 3, 4, 4]);
    }
}
