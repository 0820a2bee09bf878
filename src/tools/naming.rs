//! The names that the model sees: unique, and valid at every provider.

use std::collections::{HashMap, HashSet};

use crate::paths;
use crate::workspace::ToolId;

const MAX_LENGTH: usize = 64;

/// A name for each tool, in order. Built-in tools come first, so they keep theirs.
pub(super) fn aliases(tools: &[ToolId]) -> Vec<String> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    tools.iter().for_each(|tool| *uses.entry(&tool.name).or_default() += 1);
    let mut taken = HashSet::new();
    let alias = |tool: &ToolId| {
        let wanted = match &tool.server {
            Some(server) if uses[tool.name.as_str()] > 1 => format!("{server}_{}", tool.name),
            _ => tool.name.clone(),
        };
        let mut alias = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if !alias.starts_with(|c: char| c.is_ascii_alphabetic()) {
            alias.insert_str(0, "tool_");
        }
        let is_anothers = alias != tool.name && uses.contains_key(alias.as_str());
        if alias.len() > MAX_LENGTH || is_anothers || taken.contains(&alias) {
            alias.truncate(MAX_LENGTH - 9);
            alias = format!("{alias}_{}", &paths::digest(tool.to_string())[..8]);
        }
        taken.insert(alias.clone());
        alias
    };
    tools.iter().map(alias).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_unique_and_portable() {
        let mut random = fastrand::Rng::with_seed(2);
        let long = "x".repeat(70);
        for _ in 0..500 {
            let mut word = || {
                (0..2)
                    .map(|_| random.choice(["a", "_", ".", "9", "한", "", "b", &long]).unwrap())
                    .collect::<String>()
            };
            let tools: std::collections::BTreeSet<_> = (0..12)
                .map(|_| ToolId { server: Some(word().replace('.', "")), name: word() })
                .collect();
            let names = aliases(&Vec::from_iter(tools.clone()));
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len(), "{names:?}");
            for name in names {
                assert!(
                    name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()),
                    "{name}"
                );
                assert!(
                    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
                    "{name}"
                );
            }
        }
    }
}
