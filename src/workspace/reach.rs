//! All that a task may touch.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::document::Document;
use super::files::TaskFile;
use super::values::List;
use super::{Config, Server};
use crate::error::{Error, suggest};

/// Every task has these.
pub(crate) const SAFE_TOOLS: [&str; 2] = ["get_environment", "finish"];

/// A tool's own name, on which permission is judged, whatever the model is told to call it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ToolId {
    pub server: Option<String>,
    pub name: String,
}

impl ToolId {
    pub(crate) fn built_in(name: &str) -> Self {
        Self { server: None, name: name.to_owned() }
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.iter().try_for_each(|server| write!(f, "{server}."))?;
        f.write_str(&self.name)
    }
}

/// A tool's name or `server.tool`, with `*` and `?` as wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pattern(pub String);

impl Pattern {
    pub(crate) fn matches(&self, tool: &ToolId) -> bool {
        // The dot decides which name is meant, so that `git*` does not take in all of a server `github`.
        let glob = WildMatch::new(&self.0);
        glob.matches(&tool.name) || (self.0.contains('.') && glob.matches(&tool.to_string()))
    }

    /// The server that it names outright.
    fn server(&self) -> Option<&str> {
        self.0
            .split_once('.')
            .map(|(server, _)| server)
            .filter(|server| !server.contains(['*', '?']))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub servers: Vec<Arc<Server>>,
    /// None allows every tool of the servers.
    pub allowed: Option<Vec<Pattern>>,
}

impl Reach {
    pub(super) fn check(file: &TaskFile, config: &Config, doc: &mut Document) -> Self {
        let servers = config.servers.select("mcp_servers", &file.mcp_servers, doc);
        let found = |name: &String| servers.iter().any(|server| server.name == *name);
        let complete =
            List::of(&file.mcp_servers).iter().all(found) && !doc.dropped(&["mcp_servers"]);
        let reach = Self {
            servers,
            allowed: file.allowed_tools.as_ref().map(|list| patterns(list.items())),
        };
        for (key, list) in
            [("allowed_tools", &file.allowed_tools), ("require_tools", &file.require_tools)]
        {
            for pattern in patterns(List::of(list)).iter().filter(|_| complete) {
                if let Some(error) = reach.cannot_match(pattern, key, config) {
                    doc.error_in_item(&[key], &pattern.0, error);
                }
            }
        }
        reach
    }

    /// What can be told without asking the servers; a run checks the rest before its first token.
    fn cannot_match(&self, pattern: &Pattern, key: &str, config: &Config) -> Option<Error> {
        let nothing = Error::new(format!("`{}` matches no tool of this task", pattern.0));
        let names = || self.servers.iter().map(|server| server.name.as_str());
        if SAFE_TOOLS.iter().any(|name| pattern.matches(&ToolId::built_in(name))) {
            return None;
        }
        match pattern.server() {
            Some(server) if !names().any(|name| name == server) => {
                Some(match config.servers.get(server) {
                    Ok(_) => nothing.hint(format!("add \"{server}\" to `mcp_servers`")),
                    Err(unknown) => unknown,
                })
            }
            _ if self.servers.is_empty() => Some(nothing.hint(format!(
                "name its server in `mcp_servers`, or {}",
                suggest(&pattern.0, SAFE_TOOLS)
            ))),
            _ if key == "require_tools" && self.allowed.as_ref().is_some_and(Vec::is_empty) => {
                Some(nothing.hint("add it to `allowed_tools`"))
            }
            _ => None,
        }
    }

    pub(crate) fn allows(&self, tool: &ToolId) -> bool {
        let safe = tool.server.is_none() && SAFE_TOOLS.contains(&tool.name.as_str());
        safe || self
            .allowed
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|pattern| pattern.matches(tool)))
    }

    /// One line for each thing reached, beyond the safe tools.
    pub(super) fn lines(&self) -> BTreeSet<String> {
        let servers = self
            .servers
            .iter()
            .map(|server| format!("server {} ({})", server.name, server.describe()));
        let tools: Vec<String> = match &self.allowed {
            None => self.servers.iter().map(|server| format!("tools {}.*", server.name)).collect(),
            Some(allowed) => allowed.iter().map(|pattern| format!("tools {}", pattern.0)).collect(),
        };
        servers.chain(tools).collect()
    }
}

pub(super) fn patterns(written: &[String]) -> Vec<Pattern> {
    written.iter().map(|pattern| Pattern(pattern.trim().to_owned())).collect()
}
