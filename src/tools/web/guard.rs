//! Requests that reach only public addresses, unless runner.toml allows the host.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, StatusCode, Url};
use wildmatch::WildMatch;

use super::Page;
use crate::error::{Context, Error, Result};
use crate::http;
use crate::workspace::Web;

const MAX_REDIRECTS: usize = 10;

pub(super) async fn get(web: &Web, url: &str) -> Result<Page> {
    send(web, Method::GET, url, HeaderMap::new(), None).await?.require_success()
}

pub(super) async fn send(
    web: &Web,
    mut method: Method,
    url: &str,
    mut headers: HeaderMap,
    mut body: Option<String>,
) -> Result<Page> {
    let mut url = http::parse_url(url)?;
    for _ in 0..=MAX_REDIRECTS {
        // The connection goes to the very addresses that were checked, so a second DNS answer changes nothing.
        let addresses = permitted_addresses(web, &url).await?;
        let client = http::builder(&url)?
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()
            .context(|| "cannot set up HTTP")?;
        let request = client.request(method.clone(), url.clone()).headers(headers.clone());
        let response = body
            .iter()
            .fold(request, |request, body| request.body(body.clone()))
            .send()
            .await
            .map_err(http::transport_error)?;
        let location =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(next) = location
            .and_then(|location| url.join(&String::from_utf8_lossy(location.as_bytes())).ok())
        else {
            return Page::read(response).await;
        };
        if next.origin() != url.origin() {
            headers.clear();
        }
        if !matches!(
            response.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) && method != Method::HEAD
        {
            (method, body) = (Method::GET, None);
        }
        url = http::parse_url(next.as_str())?;
    }
    Err(Error::new(format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn permitted_addresses(web: &Web, url: &Url) -> Result<Vec<SocketAddr>> {
    let (host, port) =
        (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let bare = host.trim_matches(['[', ']']);
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host((bare, port))
        .await
        .context(|| format!("cannot find {host}"))?
        .collect();
    let names = [bare.to_owned(), host.to_owned(), format!("{host}:{port}")];
    let allowed = web.allow_hosts.iter().any(|pattern| {
        names.iter().any(|name| WildMatch::new_case_insensitive(pattern).matches(name))
    });
    if !allowed && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err(Error::new(format!(
            "{host} has a loopback, private or link-local address, which is refused"
        ))
        .hint("a person can allow it in runner.toml, with [web] allow_hosts"));
    }
    Ok(addresses)
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // "This network", carrier-grade NAT, protocol assignments, benchmarking, and multicast and above.
            let special = matches!(
                v4.octets(),
                [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..] | [224..=255, ..]
            );
            !(special || v4.is_loopback() || v4.is_private() || v4.is_link_local())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 127.8.8.8 10.0.0.1 172.31.0.1 192.168.1.1 169.254.169.254 100.100.100.200 198.19.0.1 224.0.0.1 255.255.255.255 \
            :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 fe80::1 fec0::1 fd00:ec2::254 ff02::1 64:ff9b::a00:1 2002:7f00:1:: 2001:0:1::1";
        let public =
            "8.8.8.8 172.32.0.1 100.128.0.1 ::ffff:8.8.8.8 64:ff9b::808:808 2606:4700::1111";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
