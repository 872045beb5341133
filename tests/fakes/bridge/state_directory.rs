//! The directory that stores the rules, the log and the agents.

use std::io::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::script::{
    ACCOUNT, Account, DIRECTORY_VARIABLE, Effect, LOG, RULES, Record, Repeat, Rule,
};

pub fn resolve_path(name: &str) -> PathBuf {
    PathBuf::from(env::var_os(DIRECTORY_VARIABLE).expect(DIRECTORY_VARIABLE)).join(name)
}

fn read_json<T: DeserializeOwned>(path: &PathBuf) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub fn read_account() -> Account {
    read_json(&resolve_path(ACCOUNT)).expect(ACCOUNT)
}

pub fn append_record(record: Record) {
    let line = serde_json::to_string(&record).unwrap() + "\n";
    let mut log = fs::File::options().append(true).create(true).open(resolve_path(LOG)).unwrap();
    log.write_all(line.as_bytes()).unwrap();
}

pub fn get_time_micros() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// Returns the first effect that matches `applies`, and deletes its rule if it is `Repeat::Once`.
pub fn take_rule(applies: impl Fn(&Effect) -> bool) -> Option<Effect> {
    let mut files: Vec<_> =
        fs::read_dir(resolve_path(RULES)).ok()?.flatten().map(|e| e.path()).collect();
    files.sort();
    files.into_iter().find_map(|file| {
        let rule = read_json::<Rule>(&file).filter(|rule| applies(&rule.effect))?;
        (rule.repeat == Repeat::Always || fs::remove_file(file).is_ok()).then_some(rule.effect)
    })
}

#[derive(Default, Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    pub model: Value,
    pub task: Option<String>,
    pub is_updating: bool,
    #[serde(default)]
    pub is_reviewer: bool,
    pub has_active_run: bool,
    pub turn_count: u32,
    pub cost_reads_since_turn: u32,
}

impl Agent {
    pub fn load(id: &str) -> Option<Self> {
        read_json(&resolve_path(&format!("{id}.json")))
    }

    pub fn save(&self) {
        let (temporary_file, file) =
            (resolve_path(&format!("{}.new", self.id)), resolve_path(&format!("{}.json", self.id)));
        fs::write(&temporary_file, serde_json::to_vec(self).unwrap()).unwrap();
        fs::rename(temporary_file, file).unwrap();
    }
}
