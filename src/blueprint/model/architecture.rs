//! The system's components and their connections.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, DesignStage, Engine, Interface, Operation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Architecture {
    pub runtime: Runtime,
    pub database: Engine,
    #[serde(default = "get_default_interfaces")]
    pub interfaces: Vec<Interface>,
    pub components: Vec<Component>,
    #[serde(default)]
    pub connections: Vec<Connection>,
    #[serde(default)]
    pub commands: Vec<Command>,
    #[serde(default)]
    pub operations: Vec<Operation>,
    #[serde(default)]
    pub authentication: String,
    #[serde(default)]
    pub security: Vec<String>,
    #[serde(default)]
    pub scalability: Vec<String>,
    #[serde(default)]
    pub deployment: String,
}

/// The backend's language runtime.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Node,
    Python,
    Go,
    Rust,
    Java,
    Dotnet,
    Ruby,
    Php,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    pub name: String,
    pub kind: ComponentKind,
    pub technology: String,
    #[serde(default)]
    pub description: String,
    /// ids
    #[serde(default)]
    pub requirements: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ComponentKind {
    Frontend,
    Backend,
    Service,
    Database,
    External,
    Infrastructure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    /// component name
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub label: String,
}

/// Stored blueprints that declare no interface are HTTP services.
fn get_default_interfaces() -> Vec<Interface> {
    vec![Interface::Http]
}

impl Architecture {
    pub fn serves_http(&self) -> bool {
        self.interfaces.contains(&Interface::Http)
    }

    pub fn requires_stage(&self, stage: DesignStage) -> bool {
        match stage {
            DesignStage::Database => self.database != Engine::None,
            DesignStage::Api => self.serves_http(),
            _ => true,
        }
    }
}

impl Runtime {
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Node => "Node.js",
            Self::Python => "Python",
            Self::Go => "Go",
            Self::Rust => "Rust",
            Self::Java => "Java",
            Self::Dotnet => ".NET",
            Self::Ruby => "Ruby",
            Self::Php => "PHP",
            Self::Other => "see the components",
        }
    }
}

display_as_serialized!(Runtime, ComponentKind);
