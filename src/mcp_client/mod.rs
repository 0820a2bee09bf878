//! Connections to MCP servers.

mod content;
mod oauth;
pub(crate) mod packages;
mod stderr;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, JsonObject,
    ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};

pub(crate) use self::content::Content;
use self::stderr::Tail;
use crate::error::{Context, Error, Result, with_causes};
use crate::http;
use crate::process::{Environment, Tree};
use crate::secrets::{Secret, Vault};
use crate::workspace::{Program, Server, Transport};

type Client = RunningService<RoleClient, ClientConfig>;

/// A server with its secrets looked up.
pub(crate) struct Launch<'a> {
    server: &'a Server,
    /// Its variables or its headers.
    values: BTreeMap<String, String>,
    url: String,
    vault: &'a Vault,
}

/// Where children start, and what they inherit.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub root: &'a Path,
    pub environment: &'a Environment,
}

pub(crate) struct Connection {
    pub name: String,
    pub tools: Vec<rmcp::model::Tool>,
    client: Client,
    process: Option<Process>,
    /// Why the latest call did not reach it.
    lost: RefCell<Option<Error>>,
}

struct Process {
    tree: Tree,
    stderr: Tail,
}

pub(crate) enum CallError {
    /// The server answered with an error, or may answer the next call.
    Failed(String),
    Gone(Error),
}

impl<'a> Launch<'a> {
    pub(crate) fn new(server: &'a Server, vault: &'a Vault) -> Result<Self> {
        let resolve = |secret: &Secret| {
            vault.value(secret).map_err(|error| error.during(format!("server `{}`", server.name)))
        };
        let (url, table) = match &server.transport {
            Transport::Stdio { env, .. } => (String::new(), env),
            Transport::Http { url, headers, .. } => (resolve(url)?, headers),
        };
        let values = table
            .iter()
            .map(|(key, secret)| Ok((key.clone(), resolve(secret)?)))
            .collect::<Result<_>>()?;
        Ok(Self { server, values, url, vault })
    }

    pub(crate) async fn connect(
        &self,
        surroundings: Surroundings<'_>,
        patience: Duration,
    ) -> Result<Connection> {
        let mut process = None;
        let start = async {
            let client = self.handshake(surroundings, &mut process).await?;
            let has_tools = client.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
            let tools = if has_tools {
                client.list_all_tools().await.context(|| "cannot list its tools")?
            } else {
                Vec::new()
            };
            Ok((client, tools))
        };
        let silent = || {
            Err(Error::new(format!(
                "it did not answer in {} seconds",
                patience.as_secs_f64().round()
            )))
        };
        let name = self.server.name.clone();
        match tokio::time::timeout(patience, start).await.unwrap_or_else(|_| silent()) {
            Ok((client, tools)) => {
                Ok(Connection { name, tools, client, process, lost: RefCell::default() })
            }
            Err(mut error) => {
                if let Some(mut process) = process {
                    if let Some(status) = process.tree.exit_status().await {
                        error.message = format!("it ended ({status})");
                    }
                    error.message += &process.stderr.last_words().await;
                }
                Err(error.during(format!("server `{name}` failed to start")))
            }
        }
    }

    /// The old handshake goes first. A server that speaks only the 2026 revision refuses it at once,
    /// whereas an old server may meet discovery with a silence that has to be waited out.
    async fn handshake(
        &self,
        surroundings: Surroundings<'_>,
        process: &mut Option<Process>,
    ) -> Result<Client> {
        let old = match self.open(ClientLifecycleMode::Initialize, surroundings, process).await? {
            Ok(client) => return Ok(client),
            Err(error) => error,
        };
        let refused = matches!(
            old,
            ClientInitializeError::JsonRpcError(_)
                | ClientInitializeError::NoCompatibleProtocolVersion { .. }
        );
        if refused || process.is_none() {
            let discover = ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            };
            if let Ok(client) = self.open(discover, surroundings, process).await? {
                return Ok(client);
            }
        }
        Err(match old {
            old if old.is_authorization_required() && !self.has_own_key() => {
                oauth::needs_login(&self.server.name)
            }
            old if old.is_authorization_required() => {
                Error::new("it refused the credentials").hint("check its `headers`")
            }
            ClientInitializeError::TransportError { error, .. } => {
                self.transport_error(&*error.error)
            }
            other => Error::new(with_causes(&other)),
        })
    }

    fn has_own_key(&self) -> bool {
        self.values.keys().any(|header| header.eq_ignore_ascii_case("authorization"))
    }

    fn transport_error(&self, error: &dyn std::error::Error) -> Error {
        let origin = http::parse_url(&self.url).map(|url| (url.to_string(), http::origin(&url)));
        let Ok((url, origin)) = origin else { return Error::new(with_causes(error)) };
        // Some services keep the key in the address's path.
        let message = with_causes(error).replace(&url, &origin);
        let passing = ["error sending request", "HTTP 5", "HTTP 429"]
            .iter()
            .any(|sign| message.contains(sign));
        Error::new(message).passing_if(passing)
    }

    async fn open(
        &self,
        mode: ClientLifecycleMode,
        Surroundings { root, environment }: Surroundings<'_>,
        process: &mut Option<Process>,
    ) -> Result<Result<Client, ClientInitializeError>> {
        let version = match mode {
            ClientLifecycleMode::Initialize => ProtocolVersion::LATEST_WITH_INITIALIZE,
            _ => ProtocolVersion::V_2026_07_28,
        };
        let runner = Implementation::new("runner", env!("CARGO_PKG_VERSION"));
        let client =
            ClientConfig::new(ClientCapabilities::default(), runner).with_protocol_version(version);
        Ok(match &self.server.transport {
            Transport::Stdio { program, args, .. } => {
                let program = match program {
                    Program::Command(command) => {
                        environment.find_program(command, self.values.get("PATH"), root)?
                    }
                    Program::Package(package) => {
                        packages::installed_program(self.vault.data_root(), package)?
                    }
                };
                let mut child = tokio::process::Command::new(&program);
                child
                    .args(args)
                    .current_dir(root)
                    .env_clear()
                    .envs(environment.for_children())
                    .envs(&self.values);
                let (tree, stdin, stdout, stderr) =
                    Tree::spawn(child).context(|| format!("cannot start {}", program.display()))?;
                *process = Some(Process { tree, stderr: Tail::follow(stderr) });
                let transport = AsyncRwTransport::new_client(stdout, stdin)
                    .with_max_line_length(http::MAX_REPLY_BYTES);
                client.serve_with_lifecycle(transport, mode).await
            }
            // Boxed, as its state is larger than all else of a run, and a local server has no use for it.
            Transport::Http { .. } => Box::pin(self.open_remote(client, mode)).await?,
        })
    }

    async fn open_remote(
        &self,
        client: ClientConfig,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Client, ClientInitializeError>> {
        let url = http::parse_url(&self.url)?;
        let header = |(name, value): (&String, &String)| {
            Ok((name.parse().context(|| "a header's name")?, http::secret_header(value)?))
        };
        let headers = self.values.iter().map(header).collect::<Result<_>>()?;
        let config =
            StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        let login = if self.has_own_key() {
            None
        } else {
            oauth::resume(&url, self.vault, &self.server.name).await?
        };
        let http = http::client(&url)?;
        Ok(match login {
            Some(login) => {
                let transport = StreamableHttpClientTransport::with_client(
                    AuthClient::new(http, login),
                    config,
                );
                client.serve_with_lifecycle(transport, mode).await
            }
            None => {
                let transport = StreamableHttpClientTransport::with_client(http, config);
                client.serve_with_lifecycle(transport, mode).await
            }
        })
    }
}

/// Sign in to a remote server. `show` gets the address for the browser.
pub(crate) async fn log_in(server: &Server, vault: &Vault, show: impl FnOnce(&str)) -> Result<()> {
    let Transport::Http { url, oauth, .. } = &server.transport else {
        return Err(Error::new(format!(
            "server `{}` is a local program, so it has no login",
            server.name
        )));
    };
    oauth::log_in(&http::parse_url(&vault.value(url)?)?, oauth, vault, show).await
}

impl Connection {
    pub(crate) async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<Content, CallError> {
        let answer = self
            .client
            .call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments))
            .await;
        let unreached =
            matches!(answer, Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)));
        let mut lost = None;
        if unreached {
            let stderr = match &self.process {
                Some(process) => process.stderr.last_words().await,
                None => String::new(),
            };
            lost = Some(Error::new(format!(
                "server `{}` went away during a call to `{tool}`{stderr}",
                self.name
            )));
        }
        self.lost.replace(lost.clone());
        match (answer, lost) {
            (Ok(result), _) => Ok(result.into()),
            (Err(ServiceError::TransportSend(_)), _) if self.process.is_none() => {
                Err(CallError::Failed("the request to the server failed".into()))
            }
            (_, Some(lost)) => Err(CallError::Gone(lost)),
            (Err(ServiceError::McpError(error)), _) => {
                Err(CallError::Failed(error.message.into_owned()))
            }
            (Err(other), _) => Err(CallError::Failed(with_causes(&other))),
        }
    }

    /// Why the latest call did not reach the server, if it did not.
    pub(crate) fn lost(&self) -> Option<Error> {
        self.lost.borrow().clone()
    }

    pub(crate) async fn close(mut self) {
        // Closing ends an HTTP session, or closes the child's stdin.
        self.client.close_with_timeout(Duration::from_millis(500)).await.ok();
        if let Some(process) = self.process {
            process.tree.stop().await;
        }
    }
}
