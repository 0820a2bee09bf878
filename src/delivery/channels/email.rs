//! Email over SMTP, as text and HTML.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use lettre::message::MultiPart;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use super::{Channel, Letter, PATIENCE, Sent};
use crate::delivery::text::{self, Markup};
use crate::error::{Context, Error, Kind, Result, with_causes};
use crate::secrets::Vault;
use crate::workspace::{Mail, Security};

type Transport = AsyncSmtpTransport<Tokio1Executor>;

const WHOLE_EXCHANGE: Duration = Duration::from_secs(120);
const STYLE: &str = "body{font:15px/1.5 -apple-system,'Segoe UI',Roboto,sans-serif;max-width:46em;margin:16px}\
    h1{font-size:1.5em}h2{font-size:1.25em}table{border-collapse:collapse}th,td{border:1px solid #bbb;padding:4px 10px}\
    pre{white-space:pre-wrap;padding:10px}pre,code{background:rgba(128,128,128,.14);border-radius:4px}pre code{background:none}\
    blockquote{margin-left:0;padding-left:12px;border-left:3px solid #bbb}";

pub(super) struct Email<'a> {
    mail: &'a Mail,
    credentials: Option<Credentials>,
}

impl<'a> Email<'a> {
    pub(super) fn new(mail: &'a Mail, vault: &Vault) -> Result<Self> {
        let look_up = |(user, password): &(_, _)| {
            Ok::<_, Error>(Credentials::new(vault.value(user)?, vault.value(password)?))
        };
        Ok(Self { mail, credentials: mail.login.as_ref().map(look_up).transpose()? })
    }

    fn compose(&self, markdown: &str, letter: &Letter) -> Result<Message> {
        let Mail { from, to, subject, .. } = self.mail;
        let page = format!(
            "<!doctype html>\n<html><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\n\
             <style>{STYLE}</style></head>\n<body>\n{}</body></html>\n",
            text::html(markdown)
        );
        // So that no out-of-office reply comes back.
        let automatic = HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        );
        to.iter()
            .fold(Message::builder(), |message, to| message.to(to.clone()))
            .from(from.clone())
            .subject(letter.subject(subject.as_deref())?)
            .message_id(Some(format!("<{}@{}>", letter.id, from.email.domain())))
            .raw_header(automatic)
            .multipart(MultiPart::alternative_plain_html(
                Markup::PLAIN.messages(markdown).concat(),
                page,
            ))
            .context(|| "cannot compose the mail")
    }

    fn transport(&self) -> Result<Transport> {
        let Mail { host, port, security, .. } = self.mail;
        let builder = match security {
            Security::Starttls => Transport::starttls_relay(host),
            Security::Tls => Transport::relay(host),
            Security::None => Ok(Transport::builder_dangerous(host)),
        };
        let builder = builder.context(|| "cannot set up TLS")?.port(*port).timeout(Some(PATIENCE));
        Ok(self
            .credentials
            .iter()
            .fold(builder, |builder, login| builder.credentials(login.clone()))
            .build())
    }
}

impl Channel for Email<'_> {
    fn send<'a>(&'a self, markdown: &'a str, letter: &'a Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move {
            let (message, transport) = (self.compose(markdown, letter)?, self.transport()?);
            let error = match tokio::time::timeout(WHOLE_EXCHANGE, transport.send(message)).await {
                Ok(Ok(_)) => return Ok(Duration::ZERO),
                Ok(Err(error)) => {
                    let lasting = error.is_permanent() || error.is_client() || error.is_tls();
                    Error::new(with_causes(&error)).passing_if(!lasting)
                }
                Err(_) => Error::new("it did not finish in two minutes").kind(Kind::Passing),
            };
            Err(error.during(format!("the mail server {}", self.mail.host)).into())
        })
    }
}
