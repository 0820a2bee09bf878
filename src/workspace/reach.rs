//! All that a task may touch.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::document::Document;
use super::files::Confirmation;
use super::toolset::{FILE_TOOLS, built_in_ids, built_in_names};
use super::values::List;
use super::{
    Config, DeclaredTool, Folder, KnowledgeBase, Lock, Model, Pattern, Selector, Server,
    Specialist, ToolId, Web,
};
use crate::error::{Error, suggest};
use crate::secrets::Secret;
use crate::template;

/// Calls that need a person's approval, perhaps only if an expression holds.
pub(crate) type Rule = (Selector, Option<String>);

/// The lists of a task's or a specialist's file.
pub(super) struct ReachFile<'a> {
    pub mcp_servers: &'a Option<List>,
    pub folders: &'a Option<List>,
    pub knowledge: &'a Option<List>,
    pub specialists: &'a Option<List>,
    pub allowed_tools: &'a Option<List>,
    pub require_tools: &'a Option<List>,
    pub confirm_tools: &'a Option<List<Confirmation>>,
}

impl ReachFile<'static> {
    pub(super) const NONE: Self = Self {
        mcp_servers: &None,
        folders: &None,
        knowledge: &None,
        specialists: &None,
        allowed_tools: &None,
        require_tools: &None,
        confirm_tools: &None,
    };
}

#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub servers: Vec<Arc<Server>>,
    pub folders: Vec<Arc<Folder>>,
    pub knowledge: Vec<Arc<KnowledgeBase>>,
    pub specialists: Vec<Arc<Specialist>>,
    pub web: Arc<Web>,
    /// None allows every tool of the servers and folders.
    pub allowed: Option<Vec<Selector>>,
    /// The built-in and declared tools that it has.
    pub built_in: Vec<&'static str>,
    pub declared: Vec<Arc<DeclaredTool>>,
    /// The declared tools that a toolset names and then leaves out.
    pub left_out: Vec<String>,
    pub required: Vec<Selector>,
    pub confirm: Vec<Rule>,
    /// The toolsets' and tools' files that it was made from.
    pub files: BTreeSet<String>,
    /// Some of its lists had errors, so it may lack what they meant.
    pub(super) is_partial: bool,
}

impl Reach {
    pub(super) fn check(file: &ReachFile, config: &Config, doc: &mut Document) -> Self {
        let errors_before = doc.problems.errors();
        let names: BTreeSet<&String> = List::of(file.specialists).iter().collect();
        let specialist = |name: &String| {
            config
                .specialist(name)
                .map_err(|error| doc.error_in_item(&["specialists"], name, error))
                .ok()?
        };
        let mut reach = Self {
            specialists: names.into_iter().filter_map(specialist).collect(),
            servers: config.servers.select("mcp_servers", file.mcp_servers, doc),
            folders: config.folders.select("folders", file.folders, doc),
            knowledge: config.knowledge.select("knowledge", file.knowledge, doc),
            web: Arc::clone(&config.web),
            ..Self::default()
        };
        let mut expand = |key: &str, entry: &String| {
            Selector::expand(entry, config, &mut reach.files)
                .map_err(|error| doc.error_in_item(&[key], entry, error))
                .unwrap_or_default()
        };
        reach.allowed = file.allowed_tools.as_ref().map(|list| {
            list.items().iter().flat_map(|entry| expand("allowed_tools", entry)).collect()
        });
        reach.required = List::of(file.require_tools)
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

        let offered =
            built_in_ids().iter().filter(|id| reach.can_offer(&id.name) && reach.allows(id));
        reach.built_in = offered.map(|id| id.name.as_str()).collect();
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
        // A specialist that is named but out of reach has to load all the same.
        let of_specialists: Vec<String> =
            reach.specialists.iter().flat_map(|it| it.reach.files.clone()).collect();
        reach.files.extend(of_specialists);
        reach.is_partial = doc.problems.errors() > errors_before;
        reach
    }

    /// Report the entries that can match no tool. A rule of approval may mean one of `others`' tools.
    pub(super) fn check_entries(
        &self,
        file: &ReachFile,
        others: &[&Self],
        config: &Config,
        doc: &mut Document,
    ) {
        let named = [
            ("mcp_servers", file.mcp_servers, self.servers.len()),
            ("folders", file.folders, self.folders.len()),
            ("knowledge", file.knowledge, self.knowledge.len()),
            ("specialists", file.specialists, self.specialists.len()),
        ];
        let all_found = named.iter().all(|(key, names, found)| {
            List::of(names).iter().collect::<BTreeSet<_>>().len() == *found && !doc.dropped(&[key])
        });
        if self.is_partial
            || !all_found
            || !config.tools.all_valid()
            || !config.toolsets.all_valid()
        {
            return;
        }
        for (key, selector) in self.selectors() {
            let elsewhere = key == "confirm_tools"
                && others.iter().any(|other| other.cannot_match(selector, key, config).is_none());
            if let Some(error) = self.cannot_match(selector, key, config).filter(|_| !elsewhere) {
                doc.error_in_item(&[key], &selector.entry, error);
            }
        }
    }

    /// With the places that a task names, and no tool yet.
    pub(super) fn for_steps(named: &Self) -> Self {
        let Self { folders, knowledge, web, .. } = named.clone();
        Self { folders, knowledge, web, allowed: Some(Vec::new()), ..Self::default() }
    }

    fn grant(&mut self, tool: &ToolId) -> bool {
        let selector = Selector {
            pattern: Pattern(tool.to_string()),
            except: Vec::new(),
            entry: "context".into(),
        };
        let allowed = self.allowed.get_or_insert_default();
        let is_new = allowed.iter().all(|other| other.pattern != selector.pattern);
        allowed.extend(is_new.then_some(selector));
        is_new
    }

    pub(super) fn add_built_in(&mut self, name: &'static str) -> ToolId {
        let id = ToolId::local(name);
        if self.grant(&id) {
            self.built_in.push(name);
        }
        id
    }

    pub(super) fn add_declared(&mut self, tool: &Arc<DeclaredTool>) -> ToolId {
        let id = ToolId::local(&tool.name);
        if self.grant(&id) {
            self.declared.push(Arc::clone(tool));
            self.files.insert(tool.path.clone());
        }
        id
    }

    pub(super) fn add_server_tool(&mut self, server: &Arc<Server>, tool: &ToolId) {
        self.grant(tool);
        if self.servers.iter().all(|known| known.name != server.name) {
            self.servers.push(Arc::clone(server));
            self.files.extend(server.package().map(|_| Lock::FILE.to_owned()));
        }
    }

    /// The specialists to which it can delegate.
    pub(crate) fn team(&self) -> &[Arc<Specialist>] {
        if self.has(&["delegate_task"]) { &self.specialists } else { &[] }
    }

    /// The knowledge that it can search.
    pub(super) fn library(&self) -> &[Arc<KnowledgeBase>] {
        if self.has(&["search_documents"]) { &self.knowledge } else { &[] }
    }

    pub(crate) fn embedders(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.library().iter().flat_map(|base| &base.embedder)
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
        self.lack_of(name).is_none()
    }

    /// How to give a built-in tool what it lacks.
    pub(super) fn lack_of(&self, name: &str) -> Option<&'static str> {
        let (has_it, remedy) = match name {
            "web_search" => (self.web.search.is_some(), "add a [web.search] table to runner.toml"),
            "write_file" => (
                self.folders.iter().any(|folder| folder.write),
                "name a folder that has `write = true` in `folders`",
            ),
            "search_documents" => {
                (!self.knowledge.is_empty(), "name a knowledge base in `knowledge`")
            }
            "delegate_task" => (
                !self.specialists.is_empty(),
                "name a specialist in a task's `specialists`; a specialist cannot delegate",
            ),
            _ => (
                !FILE_TOOLS.contains(&name) || !self.folders.is_empty(),
                "name a folder in `folders`",
            ),
        };
        (!has_it).then_some(remedy)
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
        let own = || config.tools.names();
        let named = || {
            let built_in = built_in_ids().iter().filter(|id| selector.names(id));
            let own = own().filter(|name| selector.names(&ToolId::local(name)));
            built_in.map(|id| id.name.as_str()).chain(own)
        };
        let left_out_by_a_toolset =
            key == "allowed_tools" && named().any(|name| self.can_offer(name));
        if left_out_by_a_toolset || self.local_tools().any(|tool| selector.names(&tool)) {
            return None;
        }
        let may_be_a_server_s = !self.servers.is_empty()
            && selector.group().is_none()
            && !self.allowed.as_ref().is_some_and(Vec::is_empty);
        let hint = match (pattern.server(), named().next()) {
            (Some(server), _) if self.servers.iter().all(|known| known.name != server) => {
                match config.servers.get(server) {
                    Ok(_) => format!("add \"{server}\" to `mcp_servers`"),
                    Err(unknown) => return Some(unknown),
                }
            }
            _ if may_be_a_server_s => return None,
            (_, Some(name)) => self.lack_of(name).unwrap_or("add it to `allowed_tools`").into(),
            (Some(_), None) => "add it to `allowed_tools`".into(),
            (None, None) => {
                let nearest = suggest(&pattern.0, built_in_names().chain(own()));
                format!("name its server in `mcp_servers`, or {nearest}")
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
            (None, None) => match tool.name.as_str() {
                "search_documents" => Some("knowledge"),
                "delegate_task" => Some("specialists"),
                name => FILE_TOOLS.contains(&name).then_some("folders"),
            },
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

    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.built_in.iter().any(|name| names.contains(name))
    }
}
