//! An MCP server's `send_message`.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};

use super::{Channel, Letter, Sent};
use crate::delivery::text::{Markup, WORD_JOINER, without_mentions};
use crate::error::{Error, Kind, Result};
use crate::mcp_client::{CallError, Connection, Launch, Surroundings};
use crate::secrets::{Vault, redact};
use crate::workspace::Relay;

const PATIENCE: Duration = Duration::from_secs(60);

/// The server may pass it on to any service, so it is plain text in which none finds a mention or an image.
pub(super) const MARKUP: Markup =
    Markup { span: |text, _| defuse(text), code_block: defuse, ..Markup::PLAIN };

fn defuse(text: &str) -> String {
    let apart = |text: String, (a, b): (char, char)| {
        text.replace(&format!("{a}{b}"), &format!("{a}{WORD_JOINER}{b}"))
    };
    [('<', '!'), ('!', '[')].into_iter().fold(without_mentions(text), apart)
}

pub(super) struct Mcp<'a> {
    relay: &'a Relay,
    launch: Launch<'a>,
    surroundings: Surroundings<'a>,
}

impl<'a> Mcp<'a> {
    pub(super) fn new(
        relay: &'a Relay,
        vault: &'a Vault,
        surroundings: Surroundings<'a>,
    ) -> Result<Self> {
        Ok(Self { relay, launch: Launch::new(&relay.server, vault)?, surroundings })
    }

    async fn call(&self, server: &Connection, text: &str, letter: &Letter) -> Result<()> {
        let Relay { channel, to, subject, .. } = self.relay;
        let tool = server.tools.iter().find(|tool| tool.name == "send_message");
        let tool = tool.ok_or_else(|| {
            Error::new(format!("server `{}` has no tool `send_message`", server.name))
        })?;
        let takes_subject = subject.is_some()
            || tool.input_schema.get("properties").is_some_and(|all| all.get("subject").is_some());
        let arguments = [
            ("message", Some(text.to_owned())),
            ("channel", channel.clone()),
            ("to", Some(to.join(", ")).filter(|to| !to.is_empty())),
            ("subject", takes_subject.then(|| letter.subject(subject.as_deref())).transpose()?),
        ];
        let arguments: Map<_, _> = arguments
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?.into())))
            .collect();
        let silent =
            |_| Error::new("`send_message` did not answer in a minute").kind(Kind::Passing);
        let said = match tokio::time::timeout(PATIENCE, server.call(&tool.name, arguments))
            .await
            .map_err(silent)?
        {
            Ok(content) => {
                // A failed send is an ordinary result.
                let verdicts: Vec<_> =
                    [&*content.text].into_iter().chain(content.text.lines()).collect();
                let has_failed = |text| {
                    serde_json::from_str::<Value>(text).is_ok_and(|it| it["success"] == false)
                };
                if !content.is_error && !verdicts.into_iter().any(has_failed) {
                    return Ok(());
                }
                content.text
            }
            Err(CallError::Failed(message)) => message,
            Err(CallError::Gone(error)) => return Err(error.kind(Kind::Passing)),
        };
        Err(Error::new(format!("`send_message` failed: {:.300}", redact(&said))))
    }
}

impl Channel for Mcp<'_> {
    fn markup(&self) -> Option<Markup> {
        Some(Markup { limit: self.relay.max_length.unwrap_or(MARKUP.limit), ..MARKUP })
    }

    fn send<'a>(&'a self, text: &'a str, letter: &'a Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move {
            let server = self.launch.connect(self.surroundings, PATIENCE).await?;
            let outcome = self.call(&server, text, letter).await;
            server.close().await;
            Ok(outcome.map(|()| Duration::from_secs(1))?)
        })
    }
}
