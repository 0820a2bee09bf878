//! All that a task may touch.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::declared::Action;
use super::document::Document;
use super::files::{Confirmation, TaskFile};
use super::toolset::{FILE_TOOLS, built_in_names};
use super::values::List;
use super::{Config, DeclaredTool, Folder, Lock, Selector, Server, ToolId, Web};
use crate::error::{Error, suggest};
use crate::secrets::Secret;
use crate::template;

#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub servers: Vec<Arc<Server>>,
    pub folders: Vec<Arc<Folder>>,
    pub web: Arc<Web>,
    /// None allows every tool of the servers and folders.
    pub allowed: Option<Vec<Selector>>,
    /// The built-in and declared tools that it has.
    pub built_in: Vec<&'static str>,
    pub declared: Vec<Arc<DeclaredTool>>,
    /// The declared tools that a toolset names and then leaves out.
    pub left_out: Vec<String>,
    pub required: Vec<Selector>,
    /// The calls that need a person's approval, each perhaps only if an expression holds.
    pub confirm: Vec<(Selector, Option<String>)>,
    /// The toolsets' and tools' files that it was made from.
    pub files: BTreeSet<String>,
}

impl Reach {
    pub(super) fn check(file: &TaskFile, config: &Config, doc: &mut Document) -> Self {
        let errors_before = doc.problems.errors();
        let mut reach = Self {
            servers: config.servers.select("mcp_servers", &file.mcp_servers, doc),
            folders: config.folders.select("folders", &file.folders, doc),
            web: Arc::clone(&config.web),
            ..Self::default()
        };
        let all_named =
            [(&file.mcp_servers, reach.servers.len()), (&file.folders, reach.folders.len())];
        let complete = all_named
            .iter()
            .all(|(names, found)| List::of(names).iter().collect::<BTreeSet<_>>().len() == *found)
            && !doc.dropped(&["mcp_servers"])
            && !doc.dropped(&["folders"])
            && config.tools.all_valid()
            && config.toolsets.all_valid();
        let mut expand = |key: &str, entry: &String| {
            Selector::expand(entry, config, &mut reach.files)
                .map_err(|error| doc.error_in_item(&[key], entry, error))
                .unwrap_or_default()
        };
        reach.allowed = file.allowed_tools.as_ref().map(|list| {
            list.items().iter().flat_map(|entry| expand("allowed_tools", entry)).collect()
        });
        reach.required = List::of(&file.require_tools)
            .iter()
            .flat_map(|entry| expand("require_tools", entry))
            .collect();
        let rules =
            file.confirm_tools.iter().flat_map(|rules| rules.items()).map(Confirmation::parts);
        reach.confirm = rules
            .flat_map(|(tool, when)| {
                expand("confirm_tools", tool)
                    .into_iter()
                    .map(move |selector| (selector, when.cloned()))
            })
            .collect();
        for when in reach.confirm.iter().filter_map(|(_, when)| when.as_ref()) {
            if let Err(fault) = template::check_condition(when, "args") {
                doc.error_in_item(
                    &["confirm_tools"],
                    when,
                    Error::new(fault.message)
                        .hint("write an expression such as \"args.state == 'closed'\""),
                );
            }
        }

        reach.built_in = built_in_names()
            .filter(|name| reach.can_offer(name) && reach.allows(&ToolId::local(name)))
            .collect();
        for tool in config.tools.iter() {
            let id = ToolId::local(&tool.name);
            if reach.allowed.iter().flatten().any(|selector| selector.names(&id)) {
                reach.files.insert(tool.path.clone());
                if reach.allows(&id) {
                    reach.declared.push(Arc::clone(tool))
                } else {
                    reach.left_out.push(id.name)
                }
            }
        }
        reach.files.extend(
            reach
                .servers
                .iter()
                .filter_map(|server| server.package())
                .map(|_| Lock::FILE.to_owned()),
        );
        if complete && doc.problems.errors() == errors_before {
            for (key, selector) in reach.selectors() {
                if let Some(error) = reach.cannot_match(selector, key, config) {
                    doc.error_in_item(&[key], &selector.entry, error);
                }
            }
        }
        reach
    }

    /// Every entry of its lists, with the list's key.
    pub(crate) fn selectors(&self) -> impl Iterator<Item = (&'static str, &Selector)> {
        let allowed = self.allowed.iter().flatten().map(|selector| ("allowed_tools", selector));
        let required = self.required.iter().map(|selector| ("require_tools", selector));
        allowed
            .chain(required)
            .chain(self.confirm.iter().map(|(selector, _)| ("confirm_tools", selector)))
    }

    /// Whether a built-in tool has what it works on.
    pub(crate) fn can_offer(&self, name: &str) -> bool {
        match name {
            "web_search" => self.web.search.is_some(),
            "write_file" => self.folders.iter().any(|folder| folder.write),
            _ => !FILE_TOOLS.contains(&name) || !self.folders.is_empty(),
        }
    }

    /// The built-in and declared tools that it has.
    pub(crate) fn local_tools(&self) -> impl Iterator<Item = ToolId> {
        self.built_in
            .iter()
            .copied()
            .chain(self.declared.iter().map(|tool| tool.name.as_str()))
            .map(ToolId::local)
    }

    /// What can be told without asking the servers; a run checks the rest before its first token.
    fn cannot_match(&self, selector: &Selector, key: &str, config: &Config) -> Option<Error> {
        let pattern = &selector.pattern;
        let exists = || built_in_names().chain(config.tools.names());
        let named = |name: &&str| selector.names(&ToolId::local(name));
        let left_out_by_a_toolset =
            key == "allowed_tools" && exists().filter(named).any(|name| self.can_offer(name));
        if left_out_by_a_toolset || self.local_tools().any(|tool| selector.names(&tool)) {
            return None;
        }
        let may_be_a_server_s = !self.servers.is_empty()
            && selector.group().is_none()
            && !self.allowed.as_ref().is_some_and(Vec::is_empty);
        let hint = match (pattern.server(), exists().find(named)) {
            (Some(server), _) if self.servers.iter().all(|known| known.name != server) => {
                match config.servers.get(server) {
                    Ok(_) => format!("add \"{server}\" to `mcp_servers`"),
                    Err(unknown) => return Some(unknown),
                }
            }
            _ if may_be_a_server_s => return None,
            (_, Some(name)) if self.can_offer(name) => "add it to `allowed_tools`".into(),
            (Some(_), None) => "add it to `allowed_tools`".into(),
            (_, Some("web_search")) => "add a [web.search] table to runner.toml".into(),
            (_, Some("write_file")) => "name a folder that has `write = true` in `folders`".into(),
            (_, Some(_)) => "name a folder in `folders`".into(),
            (None, None) => {
                format!("name its server in `mcp_servers`, or {}", suggest(&pattern.0, exists()))
            }
        };
        Some(Error::new(format!("`{}` matches no tool of this task", pattern.0)).hint(hint))
    }

    /// Why it has the tool, if it does.
    pub(crate) fn reason_for(&self, tool: &ToolId) -> Option<&str> {
        match (&self.allowed, &tool.server) {
            _ if tool.is_safe() => Some("always"),
            (Some(allowed), _) => allowed
                .iter()
                .find(|selector| selector.grants(tool))
                .map(|selector| selector.entry.as_str()),
            (None, Some(_)) => Some("mcp_servers"),
            (None, None) => FILE_TOOLS.contains(&tool.name.as_str()).then_some("folders"),
        }
    }

    pub(crate) fn allows(&self, tool: &ToolId) -> bool {
        self.reason_for(tool).is_some()
    }

    /// The secrets that its built-in and declared tools need, each with who needs it.
    pub(crate) fn tool_secrets(&self) -> Vec<(String, &Secret)> {
        let search = self
            .web
            .search
            .iter()
            .filter(|_| self.has(&["web_search"]))
            .flat_map(|search| &search.api_key);
        let declared = self.declared.iter().flat_map(|tool| {
            tool.secrets().into_iter().map(|(_, secret)| (format!("tool `{}`", tool.name), secret))
        });
        search.map(|key| ("[web.search]".into(), key)).chain(declared).collect()
    }

    fn has(&self, names: &[&str]) -> bool {
        self.built_in.iter().any(|name| names.contains(name))
    }

    /// One line for each thing reached, beyond the safe tools.
    pub(super) fn lines(&self) -> BTreeSet<String> {
        let mut lines: BTreeSet<String> = self
            .servers
            .iter()
            .map(|server| format!("server {} ({})", server.name, server.describe()))
            .collect();
        lines.extend(self.folders.iter().map(|folder| {
            format!(
                "folder {} ({}, {})",
                folder.name,
                folder.path,
                if folder.write { "read and write" } else { "read" }
            )
        }));
        lines.extend(
            self.built_in
                .iter()
                .filter(|name| !ToolId::local(name).is_safe())
                .map(|name| format!("tool {name}")),
        );
        lines.extend(
            self.declared.iter().map(|tool| format!("tool {} ({})", tool.name, tool.describe())),
        );
        match &self.allowed {
            None => {
                lines.extend(self.servers.iter().map(|server| format!("tools {}.*", server.name)))
            }
            Some(allowed) => {
                let of_servers = allowed
                    .iter()
                    .filter(|selector| !self.servers.is_empty() && selector.group().is_none());
                lines.extend(of_servers.map(|selector| format!("tools {selector}")));
            }
        }
        lines.extend(
            self.web
                .search
                .iter()
                .filter(|_| self.has(&["web_search"]))
                .map(|search| search.describe()),
        );
        let fetches = self.has(&["web_fetch", "read_feed", "http_request"]);
        lines.extend(
            self.web
                .allow_hosts
                .iter()
                .filter(|_| fetches)
                .map(|host| format!("private host {host}")),
        );
        lines
    }

    /// One line for each rule of approval.
    pub(super) fn guards(&self) -> BTreeSet<String> {
        let line = |(selector, when): &(Selector, Option<String>)| {
            format!(
                "{selector}{}",
                when.as_ref().map(|when| format!(" when {when}")).unwrap_or_default()
            )
        };
        self.confirm.iter().map(line).collect()
    }

    /// What someone who reviews the task should know.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let declared = |is: fn(&Action) -> bool| self.declared.iter().any(|tool| is(&tool.action));
        let private = !self.folders.is_empty()
            || !self.servers.is_empty()
            || !self.declared.is_empty()
            || self.has(&["run_command"]);
        let untrusted = self.has(&["web_fetch", "read_feed", "web_search", "http_request"]);
        let is_free = |name: &&str| {
            !self
                .confirm
                .iter()
                .any(|(selector, when)| when.is_none() && selector.selects(&ToolId::local(name)))
        };
        let ways_out: Vec<&str> = ["web_fetch", "read_feed", "http_request", "run_command"]
            .into_iter()
            .filter(is_free)
            .collect();
        let way_out = self.has(&ways_out) || declared(|action| matches!(action, Action::Http(_)));
        let wants_search = self.allowed.iter().flatten().any(|selector| {
            selector.pattern.0 == "@web" && selector.selects(&ToolId::local("web_search"))
        });
        let remarks = [
            (
                wants_search && self.web.search.is_none(),
                "`@web` comes without `web_search`, since runner.toml has no [web.search]",
            ),
            (
                private && untrusted && way_out,
                "it joins private data, untrusted content and a way out, so a page that it reads could make it send that data away",
            ),
        ];
        remarks
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, remark)| remark.to_owned())
            .collect()
    }
}
