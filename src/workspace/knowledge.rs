//! A `[knowledge.NAME]` table.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Document;
use super::named::Named;
use super::values::List;
use super::{Model, Provider};
use crate::error::Error;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KnowledgeFile {
    /// Folders and files with text, Markdown, HTML and PDF.
    #[schemars(required)]
    paths: Option<List>,
    /// What it holds. The model reads this.
    description: Option<String>,
    /// A model in [models] that makes embeddings. Default: keywords alone.
    pub embedding_model: Option<String>,
}

pub(crate) struct KnowledgeBase {
    pub name: String,
    pub description: Option<String>,
    pub paths: Vec<String>,
    pub embedder: Option<Arc<Model>>,
}

impl KnowledgeBase {
    pub(super) fn check(
        name: &str,
        file: KnowledgeFile,
        models: &Named<Model>,
        doc: &mut Document,
    ) -> Option<Self> {
        let key = |key| ["knowledge", name, key];
        let embedder = file
            .embedding_model
            .and_then(|model| doc.accept(&key("embedding_model"), models.get(&model))?);
        if let Some(model) = embedder
            .as_ref()
            .filter(|model| matches!(model.provider, Provider::Claude | Provider::Groq))
        {
            let error = Error::new(format!("`{}` has no embedding models", model.provider));
            doc.error(
                &key("embedding_model"),
                error.hint("use ollama, openai, gemini or openai-compatible"),
            );
        }
        let paths = file.paths.filter(|paths| !paths.items().is_empty());
        let paths = doc.require(&key("paths"), paths, "[\"docs\"]")?.items().to_vec();
        paths.iter().for_each(|path| doc.check_path(&key("paths"), path));
        Some(Self { name: name.into(), description: file.description, paths, embedder })
    }
}
