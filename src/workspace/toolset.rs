//! Lists of tools: the built-in groups, toolsets, and what a list's entries come to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use wildmatch::WildMatch;

use super::Config;
use super::document::Document;
use super::tool_file::ToolsetFile;
use super::values::List;
use crate::error::{Error, Result, suggest};

/// Every task has these.
pub(crate) const SAFE_TOOLS: [&str; 3] = ["get_environment", "run_javascript", "finish"];
pub(super) const FILE_TOOLS: [&str; 6] = [
    "read_file",
    "list_directory",
    "search_files",
    "get_table_schema",
    "execute_sql",
    "write_file",
];
pub(crate) const GROUPS: [(&str, &[&str]); 3] = [
    ("web", &["web_search", "web_fetch", "read_feed"]),
    ("memory", &["remember", "forget", "list_memories"]),
    ("files", &FILE_TOOLS),
];
/// No glob grants these, so that `*` is not a shell.
pub(crate) const POWERFUL_TOOLS: [&str; 2] = ["run_command", "http_request"];
const MAX_GRANTS: usize = 10_000;

pub(crate) fn built_in_names<'a>() -> impl Iterator<Item = &'a str> {
    let all = SAFE_TOOLS
        .into_iter()
        .chain(GROUPS.iter().flat_map(|(_, names)| names.iter().copied()))
        .chain(["search_documents", "delegate_task"])
        .chain(POWERFUL_TOOLS);
    all.map(|name| -> &'a str { name })
}

pub(super) fn built_in_ids() -> &'static [ToolId] {
    static IDS: LazyLock<Vec<ToolId>> =
        LazyLock::new(|| built_in_names().map(ToolId::local).collect());
    &IDS
}

/// A tool's own name, on which permission is judged, whatever the model is told to call it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct ToolId {
    pub server: Option<String>,
    pub name: String,
}

impl ToolId {
    /// A built-in tool, or one in `tools/`.
    pub(crate) fn local(name: &str) -> Self {
        Self { server: None, name: name.to_owned() }
    }

    pub(crate) fn is_safe(&self) -> bool {
        self.server.is_none() && SAFE_TOOLS.contains(&self.name.as_str())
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
        let is_glob = self.is_glob();
        let is = |name: &str| {
            if is_glob { WildMatch::new(&self.0).matches(name) } else { self.0 == name }
        };
        is(&tool.name) || (tool.server.is_some() && self.0.contains('.') && is(&tool.to_string()))
    }

    pub(crate) fn is_glob(&self) -> bool {
        self.0.bytes().any(|byte| matches!(byte, b'*' | b'?'))
    }

    /// The server that it names outright.
    pub(crate) fn server(&self) -> Option<&str> {
        self.0
            .split_once('.')
            .map(|(server, _)| server)
            .filter(|server| !server.contains(['*', '?']))
    }
}

pub(super) fn patterns(written: &[String]) -> Vec<Pattern> {
    written.iter().map(|pattern| Pattern(pattern.trim().to_owned())).collect()
}

pub(crate) struct Toolset {
    pub name: String,
    pub path: String,
    pub description: Option<String>,
    pub tools: Vec<String>,
    pub deny: Vec<Pattern>,
}

impl Toolset {
    pub(super) fn check(name: &str, file: ToolsetFile, doc: &mut Document) -> Option<Self> {
        if GROUPS.iter().any(|(group, _)| *group == name) {
            doc.error(
                &[],
                Error::new(format!("`@{name}` is a built-in group")).hint("rename the file"),
            );
        }
        for entry in List::of(&file.deny).iter().filter(|entry| entry.starts_with('@')) {
            doc.error_in_item(
                &["deny"],
                entry,
                Error::new("`deny` takes no group or toolset").hint("name the tools"),
            );
        }
        let tools = doc.require(&["tools"], file.tools, "[\"@web\"]")?.items().to_vec();
        Some(Self {
            name: name.into(),
            path: doc.path.into(),
            description: file.description,
            tools,
            deny: patterns(List::of(&file.deny)),
        })
    }
}

/// What one entry of a list comes to, once toolsets are opened: a pattern or a built-in group.
#[derive(Clone, Debug)]
pub(crate) struct Selector {
    pub pattern: Pattern,
    /// What the toolsets on the way leave out.
    pub except: Vec<Pattern>,
    /// The entry as the task wrote it.
    pub entry: String,
}

impl Selector {
    pub(super) fn group(&self) -> Option<&'static [&'static str]> {
        GROUPS
            .iter()
            .find(|(name, _)| self.pattern.0.strip_prefix('@') == Some(name))
            .map(|(_, tools)| *tools)
    }

    /// Whether it speaks of the tool at all, before anything is left out.
    pub(crate) fn names(&self, tool: &ToolId) -> bool {
        self.group().map_or_else(
            || self.pattern.matches(tool),
            |group| tool.server.is_none() && group.contains(&tool.name.as_str()),
        )
    }

    pub(crate) fn selects(&self, tool: &ToolId) -> bool {
        self.names(tool) && !self.except.iter().any(|pattern| pattern.matches(tool))
    }

    pub(crate) fn grants(&self, tool: &ToolId) -> bool {
        let is_powerful = tool.server.is_none() && POWERFUL_TOOLS.contains(&tool.name.as_str());
        self.selects(tool) && !(is_powerful && self.pattern.is_glob())
    }

    /// Open an entry's toolsets. Their files are added to `used`.
    pub(crate) fn expand(
        entry: &str,
        config: &Config,
        used: &mut BTreeSet<String>,
    ) -> Result<Vec<Self>> {
        let mut selectors = Vec::new();
        let mut pending =
            vec![(entry.trim().to_owned(), Vec::<Pattern>::new(), Vec::<String>::new())];
        for _ in 0..MAX_GRANTS {
            let Some((written, except, mut way)) = pending.pop() else { return Ok(selectors) };
            let selector =
                Self { pattern: Pattern(written.clone()), except, entry: entry.to_owned() };
            let Some(name) = written.strip_prefix('@').filter(|_| selector.group().is_none())
            else {
                selectors.push(selector);
                continue;
            };
            if way.iter().any(|outer| outer == name) {
                return Err(Error::new(format!(
                    "toolset `{name}` includes itself, through @{}",
                    way.join(" and @")
                ))
                .hint("break the circle"));
            }
            let known = GROUPS
                .iter()
                .map(|(name, _)| *name)
                .chain(config.toolsets.iter().map(|toolset| toolset.name.as_str()));
            let found = config.toolsets.get(name).map_err(|error| {
                error.hint(suggest(&written, known.map(|name| format!("@{name}"))))
            })?;
            let Some(toolset) = found else { continue };
            used.insert(toolset.path.clone());
            way.push(name.to_owned());
            let except = [selector.except, toolset.deny.clone()].concat();
            pending.extend(
                toolset
                    .tools
                    .iter()
                    .rev()
                    .map(|inner| (inner.trim().to_owned(), except.clone(), way.clone())),
            );
        }
        Err(Error::new(format!("`{entry}` comes to over {MAX_GRANTS} entries"))
            .hint("use globs, or fewer nested toolsets"))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pattern.0)?;
        self.except.iter().try_for_each(|pattern| write!(f, ", not {}", pattern.0))
    }
}
