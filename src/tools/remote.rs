//! The tools of MCP servers.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use serde_json::Value;

use super::{Halt, Tool, schema};
use crate::error::{Error, Result};
use crate::llm::{Image, Output};
use crate::mcp_client::{CallError, Connection, Launch, Surroundings};
use crate::record::{Ending, OrFail, Reason};
use crate::secrets::Vault;
use crate::workspace::{Reach, Server, ToolId};

/// The servers of one run, which its steps, its model and its specialists share.
#[derive(Default)]
pub(crate) struct Servers(RefCell<Vec<Rc<Connection>>>);

impl Servers {
    /// Start those that are not running yet, together. If one fails, the others of them are ended.
    /// Returns each new one's name and number of tools.
    pub(crate) async fn start<'a>(
        &self,
        wanted: impl IntoIterator<Item = &'a Server>,
        vault: &Vault,
        surroundings: Surroundings<'_>,
        patience: Duration,
    ) -> Result<Vec<(String, usize)>, Ending> {
        let mut names: HashSet<String> =
            self.0.borrow().iter().map(|server| server.name.clone()).collect();
        let missing = wanted.into_iter().filter(|server| names.insert(server.name.clone()));
        let launches = missing
            .map(|server| Launch::new(server, vault))
            .collect::<Result<Vec<_>>>()
            .or_fail(Reason::MissingSecret)?;
        let connections =
            try_join_all(launches.iter().map(|launch| launch.connect(surroundings, patience)))
                .await
                .or_fail(Reason::ServerFailed)?;
        let started =
            connections.iter().map(|server| (server.name.clone(), server.tools.len())).collect();
        self.0.borrow_mut().extend(connections.into_iter().map(Rc::new));
        Ok(started)
    }

    /// The tools of those of a reach's servers that run.
    pub(super) fn tools(&self, reach: &Reach) -> Vec<Remote> {
        let of_server = |server: Rc<Connection>| {
            (0..server.tools.len()).map(move |index| Remote { server: Rc::clone(&server), index })
        };
        reach
            .servers
            .iter()
            .filter_map(|server| self.find(&server.name))
            .flat_map(of_server)
            .collect()
    }

    /// Why a server could not be reached again.
    pub(crate) fn lost(&self, name: &str) -> Option<Error> {
        self.find(name)?.lost()
    }

    fn find(&self, name: &str) -> Option<Rc<Connection>> {
        self.0.borrow().iter().find(|server| server.name == name).cloned()
    }

    pub(crate) async fn stop(self) {
        join_all(self.0.take().into_iter().filter_map(Rc::into_inner).map(Connection::close)).await;
    }
}

pub(super) struct Remote {
    server: Rc<Connection>,
    index: usize,
}

impl Remote {
    fn tool(&self) -> &rmcp::model::Tool {
        &self.server.tools[self.index]
    }
}

impl Tool for Remote {
    fn id(&self) -> ToolId {
        ToolId { server: Some(self.server.name.clone()), name: self.tool().name.to_string() }
    }

    fn only_reads(&self) -> bool {
        self.tool().annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
    }

    fn describe(&self) -> (String, Value) {
        let description = self.tool().description.as_deref().unwrap_or(&self.tool().name);
        (description.to_owned(), schema::portable((*self.tool().input_schema).clone()))
    }

    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        Box::pin(async move {
            let arguments =
                if let Value::Object(members) = arguments { members } else { Default::default() };
            match self.server.call(&self.tool().name, arguments).await {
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
                Err(CallError::Gone(error)) => {
                    Err(Halt::Ended(Ending::failed(Reason::ServerFailed, error)))
                }
            }
        })
    }
}
