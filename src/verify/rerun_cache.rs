//! The last result of each kind of rerun, so that an update or a correction does not repeat it.

use anyhow::Result;

use crate::evidence::Finding;
use crate::workspace::PathChange;

#[derive(Default)]
pub struct RerunCache {
    pub earlier_tests: CachedResult<EarlierTestsResult>,
    /// Whether the new tests failed on the earlier code.
    pub earlier_code: CachedResult<bool>,
}

#[derive(Clone, Default)]
pub struct EarlierTestsResult {
    pub findings: Vec<Finding>,
    /// Also true if the check failed at the start, which is no finding, but rules out test evidence.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct CachedResult<T>(Option<(Vec<PathChange>, T)>);

impl<T: Clone> CachedResult<T> {
    /// `inputs` are the changes on which the result depends.
    pub fn get_or_compute(
        &mut self,
        inputs: Vec<PathChange>,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match &self.0 {
            Some((cached_inputs, result)) if *cached_inputs == inputs => Ok(result.clone()),
            _ => Ok(self.0.insert((inputs, compute()?)).1.clone()),
        }
    }
}
