//! The tools of MCP servers.

use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use serde_json::Value;

use super::{Halt, Tool, schema};
use crate::error::{Error, Result};
use crate::llm::{Image, Output};
use crate::mcp_client::{CallError, Connection, Launch, Surroundings};
use crate::record::{Ending, OrFail, Reason};
use crate::secrets::Vault;
use crate::workspace::{Reach, ToolId};

/// The servers of one run.
#[derive(Default)]
pub(crate) struct Servers(Vec<Connection>);

impl Servers {
    /// Start them together. If one fails, the others are ended.
    pub(crate) async fn start(
        reach: &Reach,
        vault: &Vault,
        surroundings: Surroundings<'_>,
        patience: Duration,
    ) -> Result<Self, Ending> {
        let launches = reach.servers.iter().map(|server| Launch::new(server, vault));
        let launches = launches.collect::<Result<Vec<_>>>().or_fail(Reason::MissingSecret)?;
        let connections =
            try_join_all(launches.iter().map(|launch| launch.connect(surroundings, patience)));
        connections.await.map(Self).or_fail(Reason::ServerFailed)
    }

    /// Each server's name and number of tools.
    pub(crate) fn summary(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|server| (server.name.as_str(), server.tools.len()))
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = Box<dyn Tool + '_>> {
        self.0.iter().flat_map(|server| {
            server.tools.iter().map(move |tool| Box::new(Remote { server, tool }) as _)
        })
    }

    /// A server that the run needed and could not reach again.
    pub(crate) fn lost(&self) -> Option<Error> {
        self.0.iter().find_map(Connection::lost)
    }

    pub(crate) async fn stop(self) {
        join_all(self.0.into_iter().map(Connection::close)).await;
    }
}

struct Remote<'a> {
    server: &'a Connection,
    tool: &'a rmcp::model::Tool,
}

impl Tool for Remote<'_> {
    fn id(&self) -> ToolId {
        ToolId { server: Some(self.server.name.clone()), name: self.tool.name.to_string() }
    }

    fn describe(&self) -> (String, Value) {
        let description = self.tool.description.as_deref().unwrap_or(&self.tool.name);
        (description.to_owned(), schema::portable((*self.tool.input_schema).clone()))
    }

    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        Box::pin(async move {
            let arguments =
                if let Value::Object(members) = arguments { members } else { Default::default() };
            match self.server.call(&self.tool.name, arguments).await {
                Ok(content) => {
                    let images = content
                        .images
                        .into_iter()
                        .map(|(media_type, base64)| Image { media_type, base64 });
                    Ok(Output {
                        text: content.text,
                        images: images.collect(),
                        is_error: content.is_error,
                        limit: None,
                    })
                }
                Err(CallError::Failed(message)) => Ok(Output::error(message)),
                Err(CallError::Gone(error)) => Err(Halt::ServerGone(error)),
            }
        })
    }
}
