use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bench, BuiltIn, Halt, Results};
use crate::error::{Error, quoted};
use crate::knowledge::Library;
use crate::llm::Output;
use crate::workspace::Reach;

/// Search documents, and get the passages that match best, each with its source and score.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchDocuments {
    query: String,
    /// The knowledge base. Needed only if there are several.
    kb_id: Option<String>,
    /// Default 5, at most 50.
    top_k: Option<usize>,
}

impl BuiltIn for SearchDocuments {
    const NAME: &str = "search_documents";

    fn postscript(reach: &Reach) -> String {
        let bases = reach.knowledge.iter();
        bases
            .map(|base| {
                format!(
                    " `{}`{}",
                    base.name,
                    base.description.as_ref().map_or(".".into(), |text| format!(": {text}"))
                )
            })
            .collect()
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let base = match (self.kb_id.filter(|id| !id.is_empty()), &bench.reach.knowledge[..]) {
            (None, [only]) => Ok(only),
            (None, _) => {
                Err(Error::new("`kb_id` is needed, since there are several knowledge bases"))
            }
            (Some(id), all) => all
                .iter()
                .find(|base| base.name == id)
                .ok_or_else(|| Error::new(format!("unknown knowledge base `{id}`"))),
        };
        let base = base.map_err(|error| {
            error.hint(format!(
                "use {}",
                quoted(bench.reach.knowledge.iter().map(|base| &base.name))
            ))
        })?;
        let library =
            Library::open(base, bench.state, bench.root, bench.vault, bench.secret_files).await?;
        library.refresh().await?;
        let pay = bench.pay.ok_or_else(|| Error::new("there is no budget to search with"))?;
        let found = library.search(&self.query, self.top_k.unwrap_or(5).clamp(1, 50), pay).await?;
        Ok(Output::json(&serde_json::json!(found)))
    }
}
