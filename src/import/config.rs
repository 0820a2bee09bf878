//! The imported `runner.toml`, which grows as the tasks name models, servers and channels.

use std::collections::BTreeMap;

use serde_json::Value;

use super::source::{array, strings, text};
use crate::http;
use crate::secrets::looks_secret;
use crate::starter::HOSTED;
use crate::workspace::{self, Provider};

pub(super) struct Settings<'a> {
    old: &'a Value,
    /// The body of each table, by its kind and name.
    tables: BTreeMap<(&'static str, String), String>,
    providers: Vec<(String, Provider)>,
    pub default_model: Option<String>,
    top_lines: String,
    /// Values that were in the clear in runner.json, and belong in the credential store.
    pub secrets: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

fn line(key: &str, value: impl Into<toml::Value>) -> String {
    format!("{key} = {}\n", value.into())
}

fn secret_line(key: &str, name: &str) -> String {
    format!("{key} = {{ secret = {} }}\n", toml::Value::from(name))
}

fn as_key(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) && !name.is_empty() {
        name.into()
    } else {
        toml::Value::from(name).to_string()
    }
}

const LEFT_OUT: &str = "LEFT-OUT";

fn may_hold_key(address: &str) -> bool {
    let has_long_segment =
        |url: &reqwest::Url| url.path().split('/').any(|segment| segment.len() >= 24);
    reqwest::Url::parse(address).is_ok_and(|url| {
        url.has_host()
            && (url.password().is_some() || url.query().is_some() || has_long_segment(&url))
    })
}

fn provider_named(name: &str) -> Option<Provider> {
    serde_json::from_value(name.to_lowercase().into()).ok()
}

impl<'a> Settings<'a> {
    pub(super) fn new(old: &'a Value) -> Self {
        let mut this = Self {
            old,
            tables: BTreeMap::new(),
            providers: Vec::new(),
            default_model: None,
            top_lines: String::new(),
            secrets: BTreeMap::new(),
            notes: Vec::new(),
        };
        for (name, model) in
            old["models"].as_object().or(old["presets"].as_object()).into_iter().flatten()
        {
            this.add_model(name, model);
        }
        let default = text(&old["defaultModelName"]).or(text(&old["defaultPresetName"]));
        this.default_model = default
            .and_then(|name| this.model(name))
            .or_else(|| Some(this.providers.first()?.0.clone()));
        for (key, why) in [
            ("toolPath", "entries use the runner that applies them, or `program`"),
            ("retry", "model calls are retried three times"),
        ] {
            this.notes.extend(
                (!old[key].is_null())
                    .then(|| format!("runner.json's `{key}` is not carried over: {why}")),
            );
        }
        if let Some(old_id) = text(&old["fallbackChannel"]) {
            match this.channel(old_id) {
                Some(name) => this.top_lines += &line("fallback_channel", name),
                None => this.notes.push(format!(
                    "the fallback channel `{old_id}` has to be set up again, as `fallback_channel`"
                )),
            }
        }
        let days = old["logRetentionDays"].as_i64().map(|days| days.clamp(0, u16::MAX.into()));
        this.top_lines.extend(days.map(|days| line("log_retention_days", days)));
        this
    }

    fn add_model(&mut self, name: &str, old: &Value) -> Option<String> {
        let kind = text(&old["providerType"]).unwrap_or("Claude");
        let url = text(&old["baseUrl"]).filter(|url| http::parse_url(url).is_ok());
        let provider = match (provider_named(kind), url) {
            // AssistStudio speaks Chat Completions, which is what other hosts serve.
            (Some(Provider::Openai) | None, Some(url)) if !url.contains("api.openai.com") => {
                Some(Provider::OpenaiCompatible)
            }
            (known, _) => known,
        };
        let usual =
            HOSTED.iter().find(|(hosted, ..)| Some(*hosted) == provider).map(|(_, id, _)| *id);
        let Some((provider, id)) = provider.zip(text(&old["modelId"]).or(usual)) else {
            self.notes.push(format!(
                "model `{name}` is left out: its provider `{kind}` or its id is unknown"
            ));
            return None;
        };
        let mut body = line("provider", provider.to_string()) + &line("model", id);
        if let Some(url) = url {
            body += &line("base_url", url);
            body.extend((provider != Provider::Ollama).then(|| secret_line("api_key", kind)));
        }
        body.extend(
            old["maxTokens"]
                .as_i64()
                .filter(|tokens| *tokens > 0)
                .map(|tokens| line("max_tokens", tokens)),
        );
        match old["temperature"].as_f64() {
            Some(_) if provider == Provider::Claude => self
                .notes
                .push(format!("model `{name}` loses its temperature, which Claude's API refuses")),
            temperature => body.extend(temperature.map(|value| line("temperature", value))),
        }
        if provider != Provider::Ollama {
            self.notes.push(format!(
                "model `{name}` ({id}) has no `price`: add one, so that `cost_budget` bounds it"
            ));
        }
        self.tables.insert(("models", name.into()), body);
        self.providers.push((name.into(), provider_named(kind).unwrap_or(provider)));
        Some(name.into())
    }

    /// By exact name and then by provider, as AssistStudio looks it up.
    pub(super) fn model(&mut self, wanted: &str) -> Option<String> {
        let by_name = self.providers.iter().find(|(name, _)| name == wanted);
        let found = by_name.or_else(|| {
            self.providers.iter().find(|(_, provider)| Some(*provider) == provider_named(wanted))
        });
        found.map(|(name, _)| name.clone()).or_else(|| {
            provider_named(wanted)
                .and_then(|_| self.add_model(wanted, &serde_json::json!({"providerType": wanted})))
        })
    }

    pub(super) fn default_servers(&self) -> Vec<Value> {
        array(&self.old["defaultMcpServers"]).unwrap_or_default()
    }

    /// The name of a server, from a task's own entry or from `defaultMcpServers`. None if nothing says how to reach it.
    pub(super) fn server(&mut self, entry: &Value) -> Option<String> {
        let label = text(&entry["name"]).or(text(&entry["id"]))?;
        let bare = |name: &str| {
            name.trim_start_matches("builtin_").trim_start_matches("default_").to_lowercase()
        };
        let is_meant = |default: &Value| {
            [&entry["id"], &entry["name"]]
                .into_iter()
                .filter_map(text)
                .any(|name| text(&default["name"]).map(bare) == Some(bare(name)))
        };
        let remote = text(&entry["url"])
            .filter(|_| entry["transportType"] != 0 || text(&entry["command"]).is_none());
        let mut body = match (remote, text(&entry["command"])) {
            (Some(url), _) if may_hold_key(url) => {
                let slot = format!("McpUrl_{}", &crate::paths::digest(url)[..8]);
                self.secrets.insert(slot.clone(), url.into());
                secret_line("url", &slot)
            }
            (Some(url), _) => line("url", url),
            (None, Some(command)) => {
                let args = strings(&entry["arguments"])
                    .or(strings(&entry["args"]))
                    .filter(|args| !args.is_empty())
                    .map(|args| self.without_secrets(label, &args));
                line("command", command) + &args.map(|args| line("args", args)).unwrap_or_default()
            }
            (None, None) => {
                return self
                    .default_servers()
                    .iter()
                    .filter(|default| *default != entry)
                    .find(|default| is_meant(default))
                    .and_then(|default| self.server(default));
            }
        };
        let id = text(&entry["id"]).map_or_else(|| format!("builtin_{label}"), str::to_owned);
        let slot = |variable: &str| format!("McpEnv_{id}_{variable}");
        let mut variables = BTreeMap::new();
        for variable in strings(&entry["environmentVariableKeys"]).unwrap_or_default() {
            variables.insert(
                variable.clone(),
                secret_line(&format!("env.{}", as_key(&variable)), &slot(&variable)),
            );
        }
        for (variable, value) in entry["env"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name, value.as_str()?)))
        {
            let key = format!("env.{}", as_key(variable));
            let is_secret = !value.is_empty()
                && (looks_secret(variable)
                    || http::parse_url(value).is_ok()
                    || value.contains('@'));
            self.secrets.extend(is_secret.then(|| (slot(variable), value.to_owned())));
            variables.insert(
                variable.clone(),
                if is_secret { secret_line(&key, &slot(variable)) } else { line(&key, value) },
            );
        }
        body.extend(variables.into_values().filter(|_| remote.is_none()));
        // Two tasks may define different servers under one name.
        let name = workspace::id_for(&bare(label), |name| {
            self.tables.get(&("servers", name.into())).is_some_and(|other| *other != body)
        });
        self.tables.insert(("servers", name.clone()), body);
        Some(name)
    }

    /// An argument cannot refer to the credential store, so one that looks secret is left for a person.
    fn without_secrets(&mut self, server: &str, args: &[String]) -> Vec<String> {
        let is_secret_option =
            |arg: &str| arg.starts_with('-') && looks_secret(arg.split('=').next().unwrap_or(arg));
        let screen = |(index, arg): (usize, &String)| match arg.split_once('=') {
            Some((option, _)) if is_secret_option(option) => format!("{option}={LEFT_OUT}"),
            _ if may_hold_key(arg)
                || (index > 0
                    && is_secret_option(&args[index - 1])
                    && !args[index - 1].contains('=')
                    && !arg.starts_with('-')) =>
            {
                LEFT_OUT.into()
            }
            _ => arg.clone(),
        };
        let screened: Vec<String> = args.iter().enumerate().map(screen).collect();
        let note = format!(
            "server `{server}` had an argument that may be secret, now {LEFT_OUT}: pass it through `env`, or write it back"
        );
        self.notes.extend((screened != args && !self.notes.contains(&note)).then_some(note));
        screened
    }

    /// AssistStudio keeps channels' credentials elsewhere, so a person has to supply the address.
    pub(super) fn channel(&mut self, old_id: &str) -> Option<String> {
        let kind = ["slack", "discord"]
            .into_iter()
            .find(|kind| old_id.to_lowercase().starts_with(kind))?;
        let name = workspace::id_for(old_id, |_| false);
        let secret = format!("{}_WEBHOOK", name.to_uppercase().replace('-', "_"));
        if self
            .tables
            .insert(("channels", name.clone()), line("type", kind) + &secret_line("url", &secret))
            .is_none()
        {
            self.notes.push(format!("channel `{old_id}` needs its webhook's address: run `runner config set-credential {secret}`"));
        }
        Some(name)
    }

    pub(super) fn to_toml(&self, name: &str) -> String {
        let mut toml =
            format!("#:schema {}/runner.json\n{}", workspace::SCHEMA_FOLDER, line("name", name));
        toml.extend(self.default_model.as_deref().map(|model| line("default_model", model)));
        toml += &self.top_lines;
        for kind in ["models", "servers", "channels"] {
            let tables = self.tables.iter().filter(|((of_kind, _), _)| *of_kind == kind);
            toml.extend(
                tables.map(|((_, name), body)| format!("\n[{kind}.{}]\n{body}", as_key(name))),
            );
        }
        toml
    }
}
