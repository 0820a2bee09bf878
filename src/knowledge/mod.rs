//! Searching documents, by keywords and perhaps by meaning. An index is derived data, in a file of its own.

mod embed;
mod extract;
mod files;
mod index;
mod terms;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use self::embed::Embedder;
pub(crate) use self::extract::pdf_text;
use self::index::Index;
pub(crate) use self::index::{Hit, Summary};
use crate::error::{Error, Kind, Result};
use crate::process::{Meter, blocking};
use crate::secrets::Vault;
use crate::store::StateFolder;
use crate::workspace::{KnowledgeBase, Model};

/// Documents to a transaction, so that an indexing that is cut short keeps most of its work.
const BATCH: usize = 500;
/// The usual constant of reciprocal rank fusion.
const FUSION: f64 = 60.0;

pub(crate) trait Payer {
    /// Book a model's input against the budgets before it is sent, or refuse.
    fn pay<'a>(&'a self, model: &'a Model, tokens: u64) -> LocalBoxFuture<'a, Result<()>>;
}

pub(crate) type Pay<'a> = &'a dyn Payer;

#[derive(Default, Serialize)]
pub(crate) struct Changes {
    pub indexed: usize,
    pub removed: usize,
    pub embedded: usize,
}

#[derive(Serialize)]
pub(crate) struct Found {
    pub results: Vec<Hit>,
    /// Why the results may be poorer than they could be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One knowledge base, held for this process alone.
pub(crate) struct Library<'a> {
    base: &'a KnowledgeBase,
    root: &'a Path,
    vault: &'a Vault,
    /// Paths that are never indexed.
    forbidden: Vec<PathBuf>,
    index: Index,
}

/// What an index holds. Reading this waits for nobody, and makes no index.
pub(crate) fn summary(base: &KnowledgeBase, state: &StateFolder) -> Result<Summary> {
    Index::peek(state, &base.name)
}

impl<'a> Library<'a> {
    pub(crate) async fn open(
        base: &'a KnowledgeBase,
        state: &StateFolder,
        root: &'a Path,
        vault: &'a Vault,
        secret_files: &[PathBuf],
    ) -> Result<Self> {
        let (state, name) = (state.clone(), base.name.clone());
        let index = blocking(move |_| Index::open(&state, &name)).await?;

        Ok(Self { base, root, vault, forbidden: vault.forbidden_paths(secret_files)?, index })
    }

    pub(crate) fn has_more_than(&self, documents: usize) -> Result<bool> {
        self.index.has_more_than(documents)
    }

    /// Bring the keyword index in line with the files.
    pub(crate) async fn refresh(&self) -> Result<Changes> {
        let (root, paths, forbidden) =
            (self.root.to_owned(), self.base.paths.clone(), self.forbidden.clone());
        let on_disk = blocking(move |cancelled| files::list(&root, &paths, &forbidden, &cancelled));
        // The index is read while the folders are walked.
        let (on_disk, known) = tokio::join!(biased; on_disk, async { self.index.stamps() });
        let (mut stale, mut gone) = (on_disk?, known?);
        stale.retain(|file| gone.remove(&file.source).is_none_or(|stamp| stamp != file.stamp));
        let changes = Changes { indexed: stale.len(), removed: gone.len(), embedded: 0 };
        self.index.update(gone.keys(), &[])?;
        let mut batches = stale.chunks(BATCH).map(|batch| extract::read_all(batch.to_vec()));
        let meter = Meter::new("Reading files", stale.len());
        let (mut read, mut done) = (Vec::new(), 0);
        while done < stale.len() {
            // One batch is written while the next is read.
            let next = futures_util::future::OptionFuture::from(batches.next());
            let (next, written) =
                tokio::join!(biased; next, async { self.index.update([], &read) });
            written?;
            done += read.len();
            meter.show(done);
            read = next.transpose()?.unwrap_or_default();
        }
        Ok(changes)
    }

    /// Give a vector to each chunk that has none. Returns how many those were.
    pub(crate) async fn embed(&self, pay: Pay<'_>) -> Result<usize> {
        let Some(embedder) = self.embedder(pay)? else { return Ok(0) };
        let missing = self.index.chunks_without_vector(&embedder.identity())?;
        let meter = Meter::new("Embedding chunks", missing.len());
        for (number, batch) in missing.chunks(embed::BATCH).enumerate() {
            let texts = self.index.texts(batch)?;
            self.index.add_vectors(&texts, &embedder.documents(&texts).await?)?;
            meter.show(number * embed::BATCH + batch.len());
        }
        Ok(missing.len())
    }

    fn embedder<'b>(&'b self, pay: Pay<'b>) -> Result<Option<Embedder<'b>>> {
        self.base.embedder.as_ref().map(|model| Embedder::new(model, self.vault, pay)).transpose()
    }

    pub(crate) async fn search(&self, query: &str, wanted: usize, pay: Pay<'_>) -> Result<Found> {
        if query.trim().is_empty() {
            return Err(Error::new("the query is empty"));
        }
        let candidates = if self.base.embedder.is_some() { wanted * 3 } else { wanted };
        let mut ranked = terms::query(query)
            .map(|query| self.index.by_keywords(&query, candidates))
            .transpose()?
            .unwrap_or_default();
        // BM25 gives a word that is in most chunks a millionth, which would read as no match.
        if let Some(&(_, best)) = ranked.first() {
            ranked.iter_mut().for_each(|(_, score)| *score /= best);
        }
        let mut notes = Vec::new();
        match self.by_meaning(query, candidates, pay).await {
            Ok(Some(nearest)) => ranked = fuse(&[ranked, nearest]),
            Ok(None) => {}
            Err(error) if error.kind == Kind::BudgetSpent => return Err(error),
            Err(error) => notes.push(format!("only keywords were searched: {error}")),
        }
        let skipped = self.index.count_skipped()?;
        notes.extend((skipped > 0).then(|| {
            format!(
                "{} could not be read, which `runner knowledge index` names",
                crate::error::count(skipped, "file")
            )
        }));
        let results =
            ranked.into_iter().take(wanted).map(|(chunk, score)| self.index.hit(chunk, score));
        Ok(Found {
            results: results.collect::<Result<_>>()?,
            note: Some(notes.join("; ")).filter(|note| !note.is_empty()),
        })
    }

    async fn by_meaning(
        &self,
        query: &str,
        wanted: usize,
        pay: Pay<'_>,
    ) -> Result<Option<Vec<(i64, f64)>>> {
        let Some(embedder) = self.embedder(pay)? else { return Ok(None) };
        self.embed(pay).await?;
        self.index.nearest(&embedder.query(query).await?, wanted).map(Some)
    }
}

/// Join rankings by their ranks, since their scores have no common scale. A chunk that leads them all gets 1.
fn fuse(rankings: &[Vec<(i64, f64)>]) -> Vec<(i64, f64)> {
    let mut scores: HashMap<i64, f64> = HashMap::new();
    for (rank, (chunk, _)) in rankings.iter().flat_map(|ranking| ranking.iter().enumerate()) {
        *scores.entry(*chunk).or_default() +=
            (FUSION + 1.0) / (FUSION + 1.0 + rank as f64) / rankings.len() as f64;
    }
    let mut fused: Vec<_> = scores.into_iter().collect();
    fused.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    fused
}
