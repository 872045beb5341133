//! Build and deployment configuration. The three files are model output, and are never executed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Devops {
    #[serde(default)]
    pub dockerfile: String,
    #[serde(default)]
    pub docker_compose: String,
    pub github_actions: String,
    #[serde(default)]
    pub environment_variables: Vec<Variable>,
    #[serde(default)]
    pub ci_cd_pipeline: String,
    #[serde(default)]
    pub deployment_strategy: String,
    #[serde(default)]
    pub health_checks: Vec<String>,
    #[serde(default)]
    pub logging: String,
    #[serde(default)]
    pub monitoring: String,
    #[serde(default)]
    pub secrets_management: String,
}

/// An environment variable. It has no value field, so that it cannot contain a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    pub name: String,
    #[serde(default)]
    pub purpose: String,
}

impl Devops {
    /// Returns the name and text of the Dockerfile, the Compose file and the workflow.
    pub fn list_files(&self) -> [(&'static str, String); 3] {
        [
            ("Dockerfile", normalize_file_text(&self.dockerfile)),
            ("docker-compose.yml", normalize_file_text(&self.docker_compose)),
            ("github-actions.yml", normalize_file_text(&self.github_actions)),
        ]
    }

    /// Returns the files that are not blank. A project without a container has only the workflow.
    pub fn list_written_files(&self) -> Vec<(&'static str, String)> {
        self.list_files().into_iter().filter(|(_, text)| !text.trim().is_empty()).collect()
    }
}

/// Strips a BOM, CRLF and an enclosing code fence, none of which justifies a repair request.
fn normalize_file_text(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let inside = fenced.and_then(|rest| rest.split_once('\n')).map(|(_language, inside)| inside);
    format!("{}\n", inside.unwrap_or(&text).trim_start_matches('\n').trim_end())
}
