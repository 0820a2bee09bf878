//! `runner.toml`, checked.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::document::Document;
use super::files::{ConfigFile, DefaultsFile};
use super::values::List;
use super::{ChannelDef, Model, Pattern, Problems, SchedulerKind, Server, Sources};
use crate::calendar::{self, CatchUp};
use crate::error::{Error, Result, suggest};
use crate::paths::{self, CONFIG_FILE};
use crate::secrets::Vault;

pub(crate) const DEFAULT_DENY: [&str; 2] = ["run_command", "http_request"];

pub(crate) struct Config {
    pub name: String,
    pub scheduler: SchedulerKind,
    pub program: Option<String>,
    pub default_model: Option<String>,
    pub defaults: Defaults,
    pub max_parallel_runs: u32,
    pub models: Named<Model>,
    pub servers: Named<Server>,
    pub channels: Named<ChannelDef>,
    /// The tools that edits over MCP may not grant.
    pub deny: Vec<Pattern>,
}

/// The settings that a task takes from the workspace unless it has its own.
#[derive(Clone)]
pub(crate) struct Defaults {
    pub zone: Option<TimeZone>,
    pub hosts: Option<Vec<String>>,
    pub catch_up: CatchUp,
    pub max_rounds: u32,
    pub timeout_seconds: u32,
    pub token_budget: u64,
    pub cost_budget: f64,
}

/// Definitions that other files refer to by name.
pub(crate) struct Named<T> {
    kind: &'static str,
    /// None for one that is invalid and has been reported.
    items: BTreeMap<String, Option<Arc<T>>>,
    /// The table could not be read, so any name may be in it.
    unknown: bool,
}

impl Config {
    /// As much of it as is valid, so that the tasks can be checked too.
    pub(super) fn load(sources: &Sources, problems: &mut Problems) -> Self {
        let empty = Arc::from("");
        let text = sources.text(CONFIG_FILE);
        let doc = &mut Document::new(CONFIG_FILE, text.unwrap_or(&empty), problems);
        let parsed = text.and_then(|_| doc.parse::<ConfigFile>());
        let unreadable = parsed.is_none();
        let file = parsed.unwrap_or_default();
        let name = if unreadable { None } else { doc.require(&["name"], file.name, "\"home\"") };
        let name =
            name.and_then(|name| doc.accept(&["name"], valid_name(name))).unwrap_or_default();
        file.program.iter().for_each(|program| doc.check_path(&["program"], program));

        let only_model = file.models.keys().next().filter(|_| file.models.len() == 1).cloned();
        let config = Self {
            name,
            scheduler: file.scheduler.unwrap_or_default(),
            program: file.program,
            default_model: file.default_model.or(only_model),
            defaults: Defaults::BUILT_IN.overridden(file.defaults, &["defaults"], doc),
            max_parallel_runs: file.limits.max_parallel_runs.map_or(4, NonZeroU32::get),
            models: Named::check("model", file.models, unreadable, doc, Model::check),
            servers: Named::check("server", file.servers, unreadable, doc, Server::check),
            channels: Named::check("channel", file.channels, unreadable, doc, ChannelDef::check),
            deny: file.serve.deny.map_or_else(
                || DEFAULT_DENY.map(|tool| Pattern(tool.into())).into(),
                |list| super::reach::patterns(list.items()),
            ),
        };
        if let Some(name) = &config.default_model {
            doc.accept(&["default_model"], config.models.get(name));
        }
        for model in config.models.iter() {
            if let Some(fallback) = &model.fallback {
                let itself = Err(Error::new("a model cannot be its own fallback")
                    .hint("name another, or remove this"));
                let found =
                    if *fallback == model.name { itself } else { config.models.get(fallback) };
                doc.accept(&["models", &model.name, "fallback"], found);
            }
        }
        config
    }

    /// A model and then its fallbacks, each once.
    pub(crate) fn model_chain(&self, first: Arc<Model>) -> Vec<Arc<Model>> {
        let mut chain = vec![first];
        while let Some(next) =
            chain.last().and_then(|model| self.models.get(model.fallback.as_ref()?).ok()?)
        {
            if chain.iter().any(|model| model.name == next.name) {
                break;
            }
            chain.push(next);
        }
        chain
    }

    /// Have every secret of the workspace redacted, since a tool may come across any of them.
    pub(crate) fn watch_secrets(&self, vault: &Vault) {
        let keys =
            self.models.iter().flat_map(|model| &model.api_key).map(|secret| ("api_key", secret));
        let keys = keys.chain(self.channels.iter().map(|channel| ("token", channel.secret())));
        for (key, secret) in keys.chain(self.servers.iter().flat_map(|server| server.secrets())) {
            vault.watch_for(key, secret);
        }
    }
}

impl Defaults {
    const BUILT_IN: Self = Self {
        zone: None,
        hosts: None,
        catch_up: CatchUp::DEFAULT,
        max_rounds: 20,
        timeout_seconds: 300,
        token_budget: 2_000_000,
        cost_budget: 2.0,
    };

    /// These, with the values that `file` sets in the table at `table`.
    pub(super) fn overridden(
        &self,
        file: DefaultsFile,
        table: &[&str],
        doc: &mut Document,
    ) -> Self {
        let key = |key| [table, &[key]].concat();
        let zone = file
            .timezone
            .and_then(|name| doc.accept(&key("timezone"), calendar::zone(name.trim())));
        let catch_up = file.catch_up.and_then(|late| doc.accept(&key("catch_up"), late.catch_up()));
        let cost_budget =
            file.cost_budget.and_then(|usd| doc.accept(&key("cost_budget"), amount(usd)));
        if file.hosts.as_ref().is_some_and(|hosts| hosts.items().is_empty()) {
            let error = Error::new("an empty `hosts` could mean any machine or none");
            doc.error(
                &key("hosts"),
                error.hint("write [\"*\"] for any, or `enabled = false` for none"),
            );
        }
        Self {
            zone: zone.or_else(|| self.zone.clone()),
            hosts: file
                .hosts
                .as_ref()
                .map(|hosts| List::items(hosts).to_vec())
                .or_else(|| self.hosts.clone()),
            catch_up: catch_up.unwrap_or(self.catch_up),
            max_rounds: file.max_rounds.map_or(self.max_rounds, NonZeroU32::get),
            timeout_seconds: file.timeout_seconds.map_or(self.timeout_seconds, NonZeroU32::get),
            token_budget: file.token_budget.map_or(self.token_budget, NonZeroU64::get),
            cost_budget: cost_budget.unwrap_or(self.cost_budget),
        }
    }
}

pub(super) fn amount(number: f64) -> Result<f64> {
    if number.is_finite() && number >= 0.0 {
        return Ok(number);
    }
    Err(Error::new(format!("{number} is out of range")).hint("write a number that is 0 or more"))
}

impl<T> Named<T> {
    fn check<F>(
        kind: &'static str,
        files: BTreeMap<String, F>,
        unreadable: bool,
        doc: &mut Document,
        check: impl Fn(&str, F, &mut Document) -> Option<T>,
    ) -> Self {
        let unknown = unreadable || doc.dropped(&[&format!("{kind}s")]);
        let items = files
            .into_iter()
            .map(|(name, file)| (name.clone(), check(&name, file, doc).map(Arc::new)));
        Self { kind, items: items.collect(), unknown }
    }

    /// `Ok(None)` stands for a definition whose own errors are reported elsewhere.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Arc<T>>> {
        let kind = self.kind;
        match self.items.get(name) {
            Some(item) => Ok(item.clone()),
            None if self.unknown => Ok(None),
            None => {
                Err(Error::new(format!("unknown {kind} `{name}`")).hint(match self.items.len() {
                    0 => format!("add a [{kind}s.{name}] table to {CONFIG_FILE}"),
                    _ => suggest(name, self.items.keys()),
                }))
            }
        }
    }

    /// The definitions that a task's key names, each once. The unknown names are reported.
    pub(super) fn select(
        &self,
        key: &str,
        names: &Option<List>,
        doc: &mut Document,
    ) -> Vec<Arc<T>> {
        let names: std::collections::BTreeSet<&String> = List::of(names).iter().collect();
        names
            .into_iter()
            .filter_map(|name| {
                self.get(name).map_err(|error| doc.error_in_item(&[key], name, error)).ok()?
            })
            .collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.items.values().flatten()
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.unknown
    }
}

fn valid_name(name: String) -> Result<String> {
    let allowed = |c: char| c.is_alphanumeric() || " -_.".contains(c);
    let edge = ['.', ' '];
    if (1..=100).contains(&name.len())
        && name.chars().all(allowed)
        && !name.starts_with(edge)
        && !name.ends_with(edge)
    {
        return Ok(name);
    }
    Err(Error::new("`name` must do as a folder's name")
        .hint("use up to 100 bytes of letters, digits, spaces, `-` and `_`"))
}

/// The workspace's `name`, if that much of the file can be made out.
pub(crate) fn declared_name(root: &Path) -> Option<String> {
    let text = paths::read_text(&root.join(CONFIG_FILE)).ok()?;
    let table = toml::de::DeTable::parse_recoverable(&text).0.into_inner();
    valid_name(table.get("name")?.get_ref().as_str()?.to_owned()).ok()
}
