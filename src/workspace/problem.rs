//! Mistakes in the files, and how they are shown.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use crate::error::{Error, Kind, count};
use crate::secrets::looks_secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Problem {
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    pub hint: Option<String>,
    /// The offending line.
    pub text: Option<String>,
    #[serde(skip)]
    columns: Range<usize>,
}

impl Problem {
    pub(super) fn in_file(file: &str, Error { message, hint, .. }: Error) -> Self {
        Self {
            severity: Severity::Error,
            file: file.to_owned(),
            line: None,
            message,
            hint,
            text: None,
            columns: 0..0,
        }
    }

    pub(super) fn at(file: &str, source: &Arc<str>, span: Range<usize>, error: Error) -> Self {
        let start = source.floor_char_boundary(span.start.min(source.trim_end().len()));
        let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = source[line_start..].lines().next().unwrap_or_default();
        let end = line.floor_char_boundary(span.end.max(start) - line_start);
        let mut problem = Self {
            line: Some(source[..start].matches('\n').count() + 1),
            text: Some(line.to_owned()),
            columns: (start - line_start).min(end)..end,
            ..Self::in_file(file, error)
        };
        problem.mask_secret();
        problem
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// `file:line`.
    pub(crate) fn place(&self) -> String {
        self.line.map_or(self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    pub(super) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// A key pasted into a file must not come back out in an error about its line.
    fn mask_secret(&mut self) {
        let Some(line) = &mut self.text else { return };
        let Some((key, value)) =
            line.clone().split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))
        else {
            return;
        };
        let key_tail = key.trim().rsplit('.').next().unwrap_or_default();
        let is_count = ["token_budget", "_tokens"].iter().any(|name| key_tail.ends_with(name));
        let suspect =
            (looks_secret(&key) && !is_count) || ["headers", "env", "url"].contains(&key_tail);
        if !suspect || self.file != crate::paths::CONFIG_FILE {
            return;
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let is_name =
            |word: &str| !word.contains(|c: char| c.is_ascii_lowercase()) && word.contains('_');
        for word in value.split(|c| !is_word(c)).filter(|word| word.len() >= 8 && !is_name(word)) {
            let stars = "*".repeat(word.len());
            *line = format!("{key}={}", line[key.len() + 1..].replace(word, &stars));
            self.message = self.message.replace(word, &stars);
        }
    }
}

impl fmt::Display for Problem {
    /// With ANSI styles under `{:#}`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let title = level.primary_title(&self.message);
        let group = match (&self.text, self.line) {
            (Some(text), Some(line)) => {
                let mark = AnnotationKind::Primary.span(self.columns.clone());
                title.element(
                    Snippet::source(text).path(&self.file).line_start(line).annotation(mark),
                )
            }
            _ => title.element(Origin::path(&self.file)),
        };
        let group = group.elements(self.hint.iter().map(|hint| Level::HELP.message(hint)));
        let renderer = if f.alternate() { Renderer::styled() } else { Renderer::plain() };
        f.write_str(&renderer.render(&[group]))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub(super) fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// By place. A mistake in a shared file is found once for each task, and listed once.
    pub(super) fn sort(&mut self) {
        self.0.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
        self.0.dedup();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub(crate) fn errors(&self) -> usize {
        self.iter().filter(|problem| problem.is_error()).count()
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        let listed: String = problems.iter().map(|problem| format!("{problem}\n\n")).collect();
        Self::new(format!("{listed}{} in the workspace", count(problems.errors(), "error")))
            .kind(Kind::InvalidFiles)
    }
}
