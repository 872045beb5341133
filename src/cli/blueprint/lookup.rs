//! Resolves a command's store, blueprint and output directory.

use std::collections::BTreeSet;
use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::blueprint::{Blueprint, BlueprintService, find_manifest};
use crate::cli::global_args::GlobalArgs;
use crate::error::make_user_error;
use crate::{config, text, ui};

#[derive(Args)]
pub struct BlueprintIdArg {
    /// A blueprint id or id prefix [default: the one exported here, else the newest]
    id: Option<String>,
}

#[derive(Args)]
pub struct OutputDirectoryArg {
    /// The output directory [default: the previous --out, else the blueprint id]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub struct StoreLocation {
    pub root: PathBuf,
    pub service: BlueprintService,
    /// The `--project-root` argument for suggested commands, or an empty string.
    root_flag: String,
}

impl StoreLocation {
    pub fn open(root: PathBuf, global: &GlobalArgs) -> Result<Self> {
        let flag =
            |_| format!(" --project-root {}", text::quote_shell_arg(&root.to_string_lossy()));
        let root_flag = global.project_root.as_ref().map(flag).unwrap_or_default();
        Ok(Self { service: BlueprintService::open(&root)?, root, root_flag })
    }

    /// Finds an existing store. Also searches ancestors, because the project may be an output
    /// directory. Imports the exported blueprints that the store lacks, as in a clone.
    pub fn find(global: &GlobalArgs) -> Result<Option<Self>> {
        let root = config::find_root(global.project_root.as_deref())?;
        let max_depth = if global.project_root.is_some() { 1 } else { usize::MAX };
        let found = root
            .ancestors()
            .take(max_depth)
            .find(|directory| BlueprintService::exists_in(directory));
        let manifests = list_manifests(&root, global);
        if found.is_none() && manifests.is_empty() {
            return Ok(None);
        }
        let store = Self::open(found.unwrap_or(&root).to_owned(), global)?;
        manifests.iter().try_for_each(|path| store.import_manifest(path))?;
        Ok(Some(store))
    }

    fn import_manifest(&self, path: &Path) -> Result<()> {
        let directory = path.parent().unwrap_or(&self.root);
        let relative = directory.strip_prefix(&self.root).unwrap_or(directory);
        let Err(error) = self.service.import_manifest(path, relative.to_owned()) else {
            return Ok(());
        };
        // An invalid file must not make the stored blueprints inaccessible.
        let blueprints = self.service.list_blueprints()?;
        let is_stored =
            blueprints.iter().any(|stored| self.get_output_directory(stored) == directory);
        if blueprints.is_empty() || !is_stored && directory == get_working_directory() {
            return Err(error.into());
        }
        ui::print_warning(&format!("{}; it is ignored", error.details.message));
        Ok(())
    }

    pub fn get_output_directory(&self, blueprint: &Blueprint) -> PathBuf {
        self.root.join(
            blueprint.preferences.output_directory.as_deref().unwrap_or(blueprint.id.as_ref()),
        )
    }

    /// Returns the command line that runs `subcommand` on `blueprint`.
    pub fn format_command(&self, subcommand: &str, blueprint: &Blueprint) -> String {
        format!("cyclopsctl blueprint {subcommand} {}{}", blueprint.id, self.root_flag)
    }
}

impl BlueprintIdArg {
    pub fn find_blueprint(&self, global: &GlobalArgs) -> Result<(StoreLocation, Blueprint)> {
        let make_not_found_error = || {
            make_user_error(
                "this project has no blueprint",
                "create one: cyclopsctl blueprint new \"YOUR IDEA\"",
            )
        };
        let store = StoreLocation::find(global)?.ok_or_else(make_not_found_error)?;
        let blueprints = store.service.list_blueprints()?;
        let blueprint = match &self.id {
            Some(input) => {
                let prefix = input.trim().to_lowercase();
                let ids: Vec<_> = blueprints
                    .iter()
                    .map(|blueprint| &blueprint.id)
                    .filter(|id| id.starts_with(&prefix))
                    .collect();
                match ids[..] {
                    [] => store.service.load_blueprint(input)?,
                    [id] => store.service.load_blueprint(id)?,
                    _ => {
                        let message = format!(
                            "the id prefix `{input}` is ambiguous: {}",
                            text::format_list(ids)
                        );
                        return Err(make_user_error(message, "use a longer prefix"));
                    }
                }
            }
            None => {
                let working_directory = get_working_directory();
                let contains_working_directory = |blueprint: &&Blueprint| {
                    working_directory.starts_with(store.get_output_directory(blueprint))
                };
                // Skip blueprints exported to the root, which would match every directory.
                let nearest = blueprints
                    .iter()
                    .filter(|blueprint| store.get_output_directory(blueprint) != store.root)
                    .find(contains_working_directory);
                nearest.or(blueprints.first()).ok_or_else(make_not_found_error)?.clone()
            }
        };
        Ok((store, blueprint))
    }
}

impl OutputDirectoryArg {
    /// Returns `--out`, relative to `root` if inside it. Fails if it or an ancestor is a file.
    pub fn resolve_directory(&self, root: &Path) -> Result<Option<PathBuf>> {
        let Some(input) = &self.out else { return Ok(None) };
        let directory = path::absolute(get_working_directory().join(input))?;
        if let Some(file) =
            directory.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir())
        {
            let message = format!("invalid --out: {} is not a directory", file.display());
            return Err(make_user_error(message, "pass a directory path to --out"));
        }
        Ok(Some(directory.strip_prefix(root).unwrap_or(&directory).to_owned()))
    }
}

/// Returns the manifests in the working directory, in `root` and in the children of `root`.
fn list_manifests(root: &Path, global: &GlobalArgs) -> Vec<PathBuf> {
    let children = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let working_directory = global.project_root.is_none().then(get_working_directory);
    let directories: BTreeSet<_> =
        children.chain([root.to_owned()]).chain(working_directory).collect();
    directories.iter().filter_map(|directory| find_manifest(directory)).collect()
}

/// Formats `directory` relative to the working directory.
pub fn format_directory(directory: &Path) -> String {
    Some(crate::files::format_relative_path(&get_working_directory(), directory))
        .filter(|path| !path.is_empty())
        .unwrap_or(".".into())
}

fn get_working_directory() -> PathBuf {
    env::current_dir().and_then(dunce::canonicalize).unwrap_or_default()
}
