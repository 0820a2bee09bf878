//! What a model can call.

mod environment;
mod finish;
mod naming;
mod remote;
mod schema;
mod toolbox;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::finish::Outcome;
pub(crate) use self::remote::Servers;
pub(crate) use self::schema::schema_of;
pub(crate) use self::toolbox::Toolbox;
use crate::error::Error;
use crate::llm::Output;
use crate::workspace::ToolId;

pub(crate) trait Tool {
    fn id(&self) -> ToolId;

    /// Its description, and the JSON Schema of its arguments.
    fn describe(&self) -> (String, Value);

    /// `arguments` is an object. Dropping the future cancels the call.
    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>>;
}

/// A call's way of ending the run.
pub(crate) enum Halt {
    Finished(Outcome, String),
    ServerGone(Error),
}

/// A tool whose arguments are a struct. Its doc comments become the description and the schema.
trait BuiltIn {
    const NAME: &str;
    type Arguments: DeserializeOwned + JsonSchema;

    async fn run(&self, arguments: Self::Arguments) -> Result<Output, Halt>;
}

impl<T: BuiltIn> Tool for T {
    fn id(&self) -> ToolId {
        ToolId::built_in(T::NAME)
    }

    fn describe(&self) -> (String, Value) {
        schema_of::<T::Arguments>()
    }

    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        Box::pin(async move {
            match serde_json::from_value(arguments) {
                Ok(arguments) => self.run(arguments).await,
                Err(error) => Ok(Output::error(format!("invalid arguments: {error}"))),
            }
        })
    }
}
