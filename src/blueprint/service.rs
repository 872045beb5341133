//! The operations on a blueprint. Each checks the status that it requires.

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::error::{ErrorKind, Result};
use super::manifest::{self, Manifest};
use super::stats::Stats;
use super::store::{self, ExportedFile, LockedBlueprint, Store};
use super::workflow::{self, WorkflowContext};
use super::{Blueprint, BlueprintStatus, Preferences, validate_input_text};

const UNCONFIRMED_STATUSES: [BlueprintStatus; 2] =
    [BlueprintStatus::Discovery, BlueprintStatus::ReadyForConfirmation];

/// A project's blueprints. Safe for concurrent use by threads and processes.
pub struct BlueprintService {
    store: Store,
}

impl BlueprintService {
    pub fn exists_in(root: &Path) -> bool {
        store::exists_in(root)
    }

    /// Creates the store if there is none.
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { store: Store::open(root)? })
    }

    /// Newest first.
    pub fn list_blueprints(&self) -> Result<Vec<Blueprint>> {
        self.store.list_blueprints()
    }

    pub fn load_blueprint(&self, id: &str) -> Result<Blueprint> {
        self.store.load_blueprint(id)
    }

    pub fn compute_stats(&self, id: &str) -> Result<Stats> {
        let blueprint = self.store.load_blueprint(id)?;
        Ok(Stats::from_calls(&self.store.read_calls(&blueprint.id)?))
    }

    /// Stores a new blueprint without calling the provider.
    pub fn create_blueprint(&self, idea: &str, preferences: Preferences) -> Result<Blueprint> {
        let idea = validate_input_text(idea, "idea")?;
        // An id collides only if both its words and its random suffix match.
        for _ in 0..8 {
            let blueprint = Blueprint::new(idea.clone(), preferences.clone());
            if self.store.insert_blueprint(&blueprint)? {
                return Ok(blueprint);
            }
        }
        Err(anyhow!("cannot generate an unused blueprint id").into())
    }

    /// Stores the blueprint in the manifest at `path`, unless the store has it with at least the
    /// same revisions. `output_directory` is the manifest's directory, as `Preferences` stores it.
    pub fn import_manifest(&self, path: &Path, output_directory: PathBuf) -> Result<()> {
        let Manifest::<Blueprint> { file_hashes, mut blueprint } = manifest::load_manifest(path)?;
        if !store::is_valid_id(&blueprint.id) {
            let message = format!("{} has an invalid id", path.display());
            return Err(
                ErrorKind::BadInput.with_message(message, "restore it from version control")
            );
        }
        blueprint.preferences.output_directory = Some(output_directory);
        if !self.store.insert_blueprint(&blueprint)? {
            let requests = self.store.load_blueprint(&blueprint.id)?.change_requests;
            if blueprint.change_requests.strip_prefix(&requests[..]).is_none_or(<[_]>::is_empty) {
                return Ok(());
            }
            self.update_blueprint(&blueprint.id.clone(), |stored| {
                *stored = Blueprint { preferences: stored.preferences.clone(), ..blueprint };
                Ok(())
            })?;
        }
        Ok(self.store.record_hashes(file_hashes)?)
    }

    pub fn set_preferences(&self, id: &str, preferences: Preferences) -> Result<Blueprint> {
        self.update_blueprint(id, |blueprint| {
            blueprint.preferences = preferences;
            Ok(())
        })
    }

    /// If `message` is `None`, runs the first turn or retries a failed one.
    pub fn run_discovery_turn(
        &self,
        id: &str,
        message: Option<&str>,
        context: &WorkflowContext,
    ) -> Result<Blueprint> {
        let message = message.map(|message| validate_input_text(message, "answer")).transpose()?;
        let mut locked = self.store.lock_blueprint(id)?;
        locked.blueprint.ensure_status(&UNCONFIRMED_STATUSES, "updated by discovery")?;
        workflow::run_discovery_turn(&self.store, &mut locked.blueprint, message, context)?;
        Ok(locked.blueprint)
    }

    /// Ends discovery without a provider call, recording the recommended answers as assumptions.
    pub fn accept_default_answers(&self, id: &str) -> Result<Blueprint> {
        self.update_blueprint(id, |blueprint| {
            blueprint.ensure_status(&UNCONFIRMED_STATUSES, "updated by discovery")?;
            if !blueprint.questions.is_empty() {
                workflow::accept_default_answers(blueprint);
            }
            Ok(())
        })
    }

    pub fn confirm_understanding(&self, id: &str) -> Result<Blueprint> {
        self.update_blueprint(id, |blueprint| {
            blueprint.ensure_status(&[BlueprintStatus::ReadyForConfirmation], "confirmed")?;
            blueprint.status = BlueprintStatus::Confirmed;
            Ok(())
        })
    }

    /// The status is `generating` until the returned lock is dropped.
    pub fn lock_for_generation(&self, id: &str) -> Result<LockedBlueprint> {
        let mut locked = self.store.lock_blueprint(id)?;
        locked.blueprint.ensure_status(
            &[BlueprintStatus::Confirmed, BlueprintStatus::NeedsAttention],
            "generated",
        )?;
        locked.blueprint.status = BlueprintStatus::Generating;
        locked.blueprint.error = None;
        self.store.save_blueprint(&mut locked.blueprint)?;
        Ok(locked)
    }

    /// Runs the due stages. The last event is `workflow_completed` or `workflow_failed`.
    pub fn generate_design(
        &self,
        locked: LockedBlueprint,
        context: &WorkflowContext,
    ) -> Result<Blueprint> {
        workflow::generate_design(&self.store, locked, context)
    }

    /// Determines which stages `change` affects. If there are any, the status becomes `confirmed`.
    pub fn request_change(
        &self,
        id: &str,
        change: &str,
        context: &WorkflowContext,
    ) -> Result<Blueprint> {
        let change = validate_input_text(change, "change")?;
        let mut locked = self.store.lock_blueprint(id)?;
        let confirmed_statuses = [
            BlueprintStatus::Confirmed,
            BlueprintStatus::Approved,
            BlueprintStatus::Revised,
            BlueprintStatus::NeedsAttention,
        ];
        locked.blueprint.ensure_status(&confirmed_statuses, "revised")?;
        workflow::request_change(&self.store, &mut locked.blueprint, change, context)?;
        Ok(locked.blueprint)
    }

    /// Writes the files to `output_directory`, without overwriting user-modified files.
    pub fn export_files(
        &self,
        blueprint: &Blueprint,
        output_directory: &Path,
    ) -> Result<Vec<ExportedFile>> {
        Ok(self.store.export_files(blueprint, output_directory)?)
    }

    fn update_blueprint(
        &self,
        id: &str,
        change: impl FnOnce(&mut Blueprint) -> Result<()>,
    ) -> Result<Blueprint> {
        let mut locked = self.store.lock_blueprint(id)?;
        change(&mut locked.blueprint)?;
        self.store.save_blueprint(&mut locked.blueprint)?;
        Ok(locked.blueprint)
    }
}
