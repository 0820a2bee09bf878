//! The index's SQL.

use std::collections::HashMap;

use rusqlite::{Connection, OpenFlags, params};
use serde::Serialize;

use super::extract::Document;
use super::terms;
use crate::error::{Context, Error, Result};
use crate::paths;
use crate::store::{Lock, StateFolder};

/// An index of another version is made anew.
const VERSION: u32 = 1;

pub(super) struct Index {
    db: Connection,
    _turn: Lock,
}

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub documents: usize,
    pub chunks: usize,
    /// The files that could not be read, each with the reason.
    pub skipped: Vec<(String, String)>,
}

#[derive(Serialize)]
pub(crate) struct Hit {
    /// The same for as long as its text is.
    pub id: String,
    pub source: String,
    pub chunk_index: u32,
    pub total_chunks: u32,
    pub score: f64,
    pub content: String,
}

fn is_current(db: &Connection) -> bool {
    db.pragma_query_value(None, "user_version", |row| row.get(0)) == Ok(VERSION)
}

impl Index {
    pub(super) fn open(state: &StateFolder, name: &str) -> Result<Self> {
        let (_turn, path) = (state.lock_knowledge(name)?, state.knowledge(name));
        let existing = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .ok()
            .filter(is_current);
        let db = existing.map_or_else(|| Self::create(&path), Ok)?;
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8000")?;
        Ok(Self { db, _turn })
    }

    fn create(path: &std::path::Path) -> Result<Connection> {
        paths::create_private_dir(path.parent().unwrap_or(path))?;
        ["db", "db-wal", "db-shm"]
            .into_iter()
            .try_for_each(|end| paths::remove_if_present(&path.with_extension(end)))?;
        paths::open_private(path)?;
        let db = Connection::open(path).context(|| format!("cannot open {}", path.display()))?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.execute_batch(&format!(
            "BEGIN; {} PRAGMA user_version = {VERSION}; COMMIT",
            include_str!("schema.sql")
        ))?;
        Ok(db)
    }

    pub(super) fn peek(state: &StateFolder, name: &str) -> Result<Summary> {
        let opened =
            Connection::open_with_flags(state.knowledge(name), OpenFlags::SQLITE_OPEN_READ_WRITE);
        let Some(db) = opened.ok().filter(is_current) else { return Ok(Summary::default()) };
        let counts = "SELECT count(*), coalesce(sum(chunks), 0) FROM documents WHERE error IS NULL";
        let (documents, chunks) = db.query_row(counts, [], |row| row.try_into())?;
        let skipped = rows(
            &db,
            "SELECT source, error FROM documents WHERE error IS NOT NULL ORDER BY source",
            [],
        )?;
        Ok(Summary { documents, chunks, skipped })
    }

    pub(super) fn has_more_than(&self, documents: usize) -> Result<bool> {
        Ok(self.db.prepare("SELECT 1 FROM documents LIMIT 1 OFFSET ?")?.exists([documents])?)
    }

    pub(super) fn count_skipped(&self) -> Result<usize> {
        Ok(self.db.query_row(
            "SELECT count(*) FROM documents WHERE error IS NOT NULL",
            [],
            |row| row.get(0),
        )?)
    }

    pub(super) fn stamps(&self) -> Result<HashMap<String, i64>> {
        rows(&self.db, "SELECT source, stamp FROM documents", [])
    }

    /// Remove some documents, and add or replace others.
    pub(super) fn update<'a>(
        &self,
        gone: impl IntoIterator<Item = &'a String>,
        documents: &'a [Document],
    ) -> Result<()> {
        let transaction = self.db.unchecked_transaction()?;
        let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
            self.db.prepare_cached(sql)?.execute(values)
        };
        let mut old_digests: Vec<String> = Vec::new();
        for source in gone.into_iter().chain(documents.iter().map(|document| &document.file.source))
        {
            let sql = "SELECT chunks.id, digest FROM documents JOIN chunks ON document = documents.id WHERE source = ?";
            for (chunk, digest) in rows::<Vec<(i64, String)>, _, _>(&self.db, sql, [source])? {
                run("DELETE FROM chunks WHERE id = ?", params![chunk])?;
                run("DELETE FROM words WHERE rowid = ?", params![chunk])?;
                old_digests.push(digest);
            }
            run("DELETE FROM documents WHERE source = ?", params![source])?;
        }
        for Document { file, chunks } in documents {
            let error = chunks.as_ref().err().map(Error::to_string);
            let chunks = chunks.as_deref().unwrap_or_default();
            run(
                "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?)",
                params![file.source, file.stamp, chunks.len(), error],
            )?;
            let document = self.db.last_insert_rowid();
            let name = terms::indexed(&file.path.file_stem().unwrap_or_default().to_string_lossy());
            for (number, (text, terms)) in chunks.iter().enumerate() {
                run(
                    "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)",
                    params![document, number, paths::digest(text), text],
                )?;
                run(
                    "INSERT INTO words (rowid, name, text) VALUES (?, ?, ?)",
                    params![self.db.last_insert_rowid(), name, terms],
                )?;
            }
        }
        for digest in old_digests {
            run(
                "DELETE FROM vectors WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM chunks WHERE digest = ?1)",
                params![digest],
            )?;
        }
        Ok(transaction.commit()?)
    }

    /// The best chunks by BM25, with their scores.
    pub(super) fn by_keywords(&self, query: &str, wanted: usize) -> Result<Vec<(i64, f64)>> {
        rows(
            &self.db,
            "SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY score DESC LIMIT ?",
            (query, wanted),
        )
    }

    /// One chunk for each text that has no vector. Another embedder's vectors are dropped first.
    pub(super) fn chunks_without_vector(&self, embedder: &str) -> Result<Vec<i64>> {
        self.db.execute(
            "DELETE FROM vectors WHERE (SELECT identity FROM embedder) != ?",
            [embedder],
        )?;
        self.db.execute("UPDATE embedder SET identity = ?1 WHERE identity != ?1", [embedder])?;
        let sql = "SELECT min(id) FROM chunks WHERE digest NOT IN (SELECT digest FROM vectors) GROUP BY digest ORDER BY 1";
        Ok(self.db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub(super) fn texts(&self, chunks: &[i64]) -> Result<Vec<String>> {
        let mut query = self.db.prepare_cached("SELECT text FROM chunks WHERE id = ?")?;
        Ok(chunks
            .iter()
            .map(|chunk| query.query_row([chunk], |row| row.get(0)))
            .collect::<Result<_, _>>()?)
    }

    pub(super) fn add_vectors(&self, texts: &[String], vectors: &[Vec<f32>]) -> Result<()> {
        let transaction = self.db.unchecked_transaction()?;
        for (text, vector) in texts.iter().zip(vectors) {
            let bytes: Vec<u8> = vector.iter().flat_map(|part| part.to_le_bytes()).collect();
            self.db
                .prepare_cached("REPLACE INTO vectors VALUES (?, ?)")?
                .execute((paths::digest(text), bytes))?;
        }
        Ok(transaction.commit()?)
    }

    /// The nearest chunks by cosine, by comparing with every one.
    pub(super) fn nearest(&self, query: &[f32], wanted: usize) -> Result<Vec<(i64, f64)>> {
        let mut statement = self.db.prepare("SELECT rowid, vector FROM vectors")?;
        let (mut found, mut scores) = (statement.query([])?, Vec::new());
        while let Some(row) = found.next()? {
            let (parts, _) = row.get_ref(1)?.as_blob().unwrap_or_default().as_chunks::<4>();
            if parts.len() != query.len() {
                self.db.execute("UPDATE embedder SET identity = ''", [])?;
                return Err(Error::new(
                    "the model's vectors have changed their length, so the next search makes them anew",
                ));
            }
            let cosine: f32 = parts
                .iter()
                .zip(query)
                .map(|(part, other)| f32::from_le_bytes(*part) * other)
                .sum();
            scores.push((row.get::<_, i64>(0)?, f64::from(cosine)));
        }
        scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        let mut chunk = self.db.prepare("SELECT min(id) FROM chunks WHERE digest = (SELECT digest FROM vectors WHERE rowid = ?)")?;
        let best = scores.into_iter().take(wanted).filter(|(_, cosine)| *cosine > 0.0);
        best.map(|(vector, cosine)| Ok((chunk.query_row([vector], |row| row.get(0))?, cosine)))
            .collect()
    }

    pub(super) fn hit(&self, chunk: i64, score: f64) -> Result<Hit> {
        let sql = "SELECT digest, source, number, chunks, text FROM chunks JOIN documents ON documents.id = document WHERE chunks.id = ?";
        let (digest, source, chunk_index, total_chunks, content): (String, String, _, _, _) =
            self.db.prepare_cached(sql)?.query_row([chunk], |row| row.try_into())?;
        let score = format!("{score:.3e}").parse().unwrap_or(score);
        let id = paths::digest(format!("{source} {digest}"))[..12].to_owned();
        Ok(Hit { id, source, chunk_index, total_chunks, score, content })
    }
}

fn rows<All: FromIterator<(A, B)>, A: rusqlite::types::FromSql, B: rusqlite::types::FromSql>(
    db: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
) -> Result<All> {
    Ok(db
        .prepare_cached(sql)?
        .query_map(values, |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?)
}
