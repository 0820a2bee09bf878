//! The part of a task that concerns its model.

use std::sync::Arc;

use super::config::Defaults;
use super::document::Document;
use super::files::TaskFile;
use super::prompts::{BUILT_IN_SYSTEM, Checker, SYSTEM_FILE};
use super::{Config, Model, OutputSchema, Reach};
use crate::error::Error;
use crate::paths::CONFIG_FILE;

pub(crate) struct AgentDef {
    /// The model, and then its fallbacks.
    pub models: Vec<Arc<Model>>,
    /// None stands for the built-in one.
    pub(super) own_system_prompt: Option<String>,
    pub prompt: String,
    pub output_schema: Option<OutputSchema>,
    pub reach: Reach,
    pub max_rounds: u32,
}

impl AgentDef {
    /// None if the task has no prompt.
    pub(super) fn check(
        file: TaskFile,
        reach: Reach,
        has_steps: bool,
        settings: &Defaults,
        config: &Config,
        templates: &mut Checker,
        doc: &mut Document,
    ) -> Option<Self> {
        let named = file
            .model
            .as_ref()
            .map(|name| doc.accept(&["model"], config.models.get(name)).flatten());
        let Some(prompt) = file.prompt else {
            let for_a_model = [
                ("model", file.model.is_some()),
                ("system_prompt", file.system_prompt.is_some()),
                ("output_schema", file.output_schema.is_some()),
                ("specialists", file.specialists.is_some()),
                ("allowed_tools", file.allowed_tools.is_some()),
                ("require_tools", file.require_tools.is_some()),
                ("mcp_servers", file.mcp_servers.is_some() && !has_steps),
                ("folders", file.folders.is_some() && !has_steps),
                ("knowledge", file.knowledge.is_some() && !has_steps),
                ("confirm_tools", file.confirm_tools.is_some() && !has_steps),
            ];
            if let Some((key, _)) =
                for_a_model.iter().find(|(_, present)| *present && !doc.dropped(&["prompt"]))
            {
                let error = Error::new(format!("`{key}` is unused, since the task calls no model"));
                doc.warn(&[key], error.hint("add a `prompt`, or remove it"));
            }
            return None;
        };
        if prompt.trim().is_empty() {
            doc.error(
                &["prompt"],
                Error::new("the prompt is empty").hint("say what the model is to do"),
            );
        }
        if !reach.specialists.is_empty() && !reach.built_in.contains(&"delegate_task") {
            let error = Error::new("the model cannot reach these specialists");
            doc.warn(&["specialists"], error.hint("add \"delegate_task\" to `allowed_tools`"));
        }
        templates.check(&["prompt"], &prompt, doc);
        let shared = templates
            .sources
            .text(&format!("prompts/{SYSTEM_FILE}"))
            .map(|_| format!("{{% include \"{SYSTEM_FILE}\" %}}"));
        let system_prompt = file.system_prompt.or(shared);
        if let Some(source) = &system_prompt {
            templates.check(&["system_prompt"], source, doc);
        }
        let output_schema = file
            .output_schema
            .and_then(|schema| doc.accept(&["output_schema"], OutputSchema::new(schema.0)));
        let model = named.unwrap_or_else(|| default_model(config, doc))?;
        Some(Self {
            models: config.model_chain(model),
            own_system_prompt: system_prompt.filter(|source| source != BUILT_IN_SYSTEM),
            prompt,
            output_schema,
            reach,
            max_rounds: settings.max_rounds,
        })
    }

    pub(crate) fn system_prompt(&self) -> &str {
        self.own_system_prompt.as_deref().unwrap_or(BUILT_IN_SYSTEM)
    }

    /// Its models, and then those of its specialists.
    pub(crate) fn all_models(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.models.iter().chain(self.reach.team().iter().flat_map(|specialist| &specialist.models))
    }
}

fn default_model(config: &Config, doc: &mut Document) -> Option<Arc<Model>> {
    if config.default_model.is_none() && !config.models.is_unknown() && !doc.dropped(&["model"]) {
        let hint = match config.models.iter().next() {
            Some(model) => {
                format!("add `model = \"{}\"`, or set `default_model` in {CONFIG_FILE}", model.name)
            }
            None => {
                format!("add a [models.NAME] table with `provider` and `model` to {CONFIG_FILE}")
            }
        };
        doc.error(&["prompt"], Error::new("this task has a prompt but no model").hint(hint));
    }
    config.models.get(config.default_model.as_ref()?).ok()?
}
