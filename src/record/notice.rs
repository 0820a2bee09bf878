//! What runner tells people: reports, requests, and alerts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Execution, Reason, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Topic {
    #[default]
    Report,
    Approval,
    Alert,
    Recovery,
    Test,
}

#[derive(Clone, Default)]
pub(crate) struct Message {
    pub topic: Topic,
    pub task: Option<String>,
    pub execution: Option<String>,
    /// For services that have a subject line. It is not repeated in `text` unless that needs it.
    pub title: String,
    /// Markdown.
    pub text: String,
    /// The slot, or else when it happened.
    pub at: Timestamp,
    /// The channel that it is about, and so must not go to.
    pub avoid: Option<String>,
}

/// A message in the outbox, on its way to one channel.
pub(crate) struct Notice {
    pub id: i64,
    pub message: Message,
    pub created_at: Timestamp,
    /// The type of channel for which it has been split into parts.
    pub form: Option<String>,
    pub attempts: u32,
}

/// Something that can be wrong for a while. Each has one alert at a time.
#[derive(Clone, Copy)]
pub(crate) enum Trouble<'a> {
    Task(&'a str),
    Channel(&'a str),
    Tick,
    Deployment,
    /// What `watch` cannot apply.
    Files,
}

impl Trouble<'_> {
    pub(crate) fn key(self) -> String {
        match self {
            Self::Task(id) => format!("task {id}"),
            Self::Channel(name) => format!("channel {name}"),
            Self::Tick => "tick".into(),
            Self::Deployment => "deployment".into(),
            Self::Files => "files".into(),
        }
    }

    pub(crate) fn subject(self) -> String {
        match self {
            Self::Task(id) => format!("Task {id}"),
            Self::Channel(name) => format!("Channel {name}"),
            Self::Tick => "Starting due tasks".into(),
            Self::Deployment => "Deployment".into(),
            Self::Files => "Applying the files".into(),
        }
    }
}

impl Message {
    pub(crate) fn report(title: &str, text: &str, run: &Execution) -> Self {
        Self { title: title.into(), text: text.into(), ..Self::default() }.about(run)
    }

    /// What is wrong, why, and the command that shows more.
    pub(crate) fn alert(title: String, why: &str, command: &str, at: Timestamp) -> Self {
        const SHOWN_BYTES: usize = 1500;
        let why = crate::secrets::redact(why);
        let shown = &why[..why.floor_char_boundary(SHOWN_BYTES)];
        let more = if shown.len() < why.len() { "…" } else { "" };
        let text =
            format!("**{}**\n\n{}{more}\n\nSee `{command}`.", literal(&title), literal(shown));
        Self { topic: Topic::Alert, title, text, at, ..Self::default() }
    }

    pub(crate) fn recovery(trouble: Trouble, since: Timestamp, at: Timestamp) -> Self {
        let title = format!("{} works again", trouble.subject());
        let text = format!("**{}**\n\nIt had been failing since {}.", literal(&title), utc(since));
        Self { topic: Topic::Recovery, title, text, at, ..Self::default() }
    }

    pub(crate) fn about(self, run: &Execution) -> Self {
        Self {
            task: Some(run.task.clone()),
            execution: Some(run.id.clone()),
            at: run.scheduled_at.unwrap_or(run.started_at),
            ..self
        }
    }

    pub(crate) fn reminder(self, since: Timestamp) -> Self {
        Self { text: format!("{}\n\nIt has been failing since {}.", self.text, utc(since)), ..self }
    }
}

impl Execution {
    /// None for an ending that is good, or that a person asked for.
    pub(crate) fn alert(&self) -> Option<Message> {
        let what = match (self.ending.status, self.ending.reason) {
            (Status::Failed, _) => "failed",
            (Status::TimedOut, _) => "timed out",
            (Status::Interrupted, _) => "was interrupted",
            (Status::Missed, _) => "missed its time",
            (Status::Cancelled, Some(Reason::Signal)) if self.trigger != super::Trigger::Manual => {
                "was stopped"
            }
            _ => return None,
        };
        let title = format!("{} {what}", Trouble::Task(&self.task).subject());
        let command = format!("runner logs {}", self.id);
        Some(Message::alert(title, &self.ending.to_string(), &command, self.started_at).about(self))
    }
}

fn utc(time: Timestamp) -> impl std::fmt::Display {
    time.strftime("%F %R UTC")
}

/// Text from a tool or a service, as Markdown that shows just that text. Names in backticks stay code.
fn literal(text: &str) -> String {
    let one_line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let pieces: Vec<&str> = one_line.split('`').collect();
    let is_paired = pieces.len() % 2 == 1 && !one_line.contains("``");
    let escaped = |piece: &str| {
        let mut escaped = String::new();
        for (at, c) in piece.char_indices() {
            let within_word = c == '_' && piece[..at].ends_with(char::is_alphanumeric);
            escaped.extend(("\\*_[]<>~|#&".contains(c) && !within_word).then_some('\\'));
            escaped.push(c);
        }
        escaped
    };
    let pieces = pieces.iter().enumerate().map(|(index, piece)| {
        if is_paired && index % 2 == 1 { (*piece).to_owned() } else { escaped(piece) }
    });
    pieces.collect::<Vec<_>>().join(if is_paired { "`" } else { "\\`" })
}
