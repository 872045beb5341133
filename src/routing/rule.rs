//! The `[[routing.rules]]` tables.

use serde::Deserialize;

use super::{BackendName, ModelName};
use crate::tasks::Score;

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Rule {
    min_score: Score,
    max_score: Score,
    pub agent: Option<BackendName>,
    pub model: Option<ModelName>,
    pub effort: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Vec<Rule>")]
pub(super) struct Rules(pub Vec<Rule>);

impl Rule {
    pub fn covers_score(&self, score: Score) -> bool {
        (self.min_score..=self.max_score).contains(&score)
    }
}

impl TryFrom<Vec<Rule>> for Rules {
    type Error = String;

    fn try_from(mut rules: Vec<Rule>) -> Result<Self, String> {
        rules.sort_by_key(|rule| rule.min_score);
        for Rule { min_score, max_score, agent, model, effort } in &rules {
            if min_score > max_score {
                return Err(format!(
                    "a rule's min_score {min_score} is greater than its max_score {max_score}"
                ));
            }
            if agent.is_none() && model.is_none() && effort.is_none() {
                return Err(format!(
                    "the rule for scores {min_score} to {max_score} needs a model, an agent or an effort"
                ));
            }
        }
        match rules.windows(2).find(|pair| pair[0].max_score >= pair[1].min_score) {
            Some(pair) => Err(format!("two rules cover the score {}", pair[1].min_score)),
            None => Ok(Self(rules)),
        }
    }
}
