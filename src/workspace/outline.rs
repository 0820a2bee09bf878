//! The little that an apply needs of every task, also of one that it does not load.

use serde::{Deserialize, Serialize};

use super::Task;
use crate::secrets::Secret;

#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    pub calls_model: bool,
    /// The secrets that have to be looked up: who needs each, and the places to look.
    pub secrets: Vec<(String, Vec<Secret>)>,
}

impl Task {
    pub(crate) fn outline(&self) -> Outline {
        let is_written_out = |secret: &Secret| matches!(secret, Secret::Plain(_));
        let secrets = self.secrets().into_iter();
        Outline {
            calls_model: self.agent.is_some(),
            secrets: secrets
                .filter(|(_, choices)| !choices.iter().any(is_written_out))
                .map(|(user, choices)| (user, choices.to_vec()))
                .collect(),
        }
    }

    /// Whether a second check has nothing to say, whatever becomes of the other tasks' files.
    pub(crate) fn stands_alone(&self) -> bool {
        !self.has_warnings && self.after.is_none() && self.id == self.file_id()
    }
}
