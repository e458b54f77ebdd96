//! Which proxy leads to the API server, by the rules of kubectl and every other Go program.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::web::Unusable;

/// Returns the kubeconfig's `proxy-url`, or else the environment's proxy unless the server is exempt from it.
pub(super) fn select(
    server: &Uri,
    proxy_url: Option<&str>,
    read_variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, Unusable> {
    if let Some(url) = proxy_url
        && !url.is_empty()
    {
        return parse("proxy-url", url, server).map(Some);
    }
    let non_empty = |name: &str| read_variable(name).filter(|value| !value.is_empty());
    let in_either_case = |name: &str| non_empty(name).or_else(|| non_empty(&name.to_lowercase()));

    let variable = if is_plain_http(server) {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    let Some(url) = in_either_case(variable) else {
        return Ok(None);
    };
    let no_proxy = in_either_case("NO_PROXY").unwrap_or_default();
    if is_exempt(server, &no_proxy) {
        return Ok(None);
    }
    parse(variable, &url, server).map(Some)
}

pub(super) fn is_socks(proxy: &Intercept) -> bool {
    matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h"))
}

/// Parses a proxy's URL. An error names only the `setting` that it came from, since the URL may hold a password.
fn parse(setting: &str, url: &str, server: &Uri) -> Result<Intercept, Unusable> {
    let matcher = Matcher::builder().all(url).build();
    match matcher.intercept(server) {
        Some(proxy) if is_socks(&proxy) || matches!(proxy.uri().scheme_str(), Some("http" | "https")) => Ok(proxy),
        _ => Err(format!("{setting} is not an http, https or socks5 URL").into()),
    }
}

/// Returns whether the server is reached directly: it is on the loopback interface, or `no_proxy` covers it.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = bare_host(server);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    is_loopback || no_proxy.split(',').any(|entry| entry_covers(entry.trim(), server))
}

/// Returns whether one entry of `NO_PROXY` covers the server.
fn entry_covers(entry: &str, server: &Uri) -> bool {
    if entry == "*" {
        return true;
    }
    // hyper's matcher knows domains, addresses and ranges, but not ports or wildcards.
    let default_port = if is_plain_http(server) { 80 } else { 443 };
    let port_suffix = format!(":{}", server.port_u16().unwrap_or(default_port));
    let without_port = entry.strip_suffix(&port_suffix).unwrap_or(entry);
    let pattern = without_port.trim_start_matches('*').trim_matches(['[', ']']);

    // In Go, a leading dot stands for the subdomains alone. To the matcher it stands for the domain too.
    if pattern.strip_prefix('.') == Some(bare_host(server)) {
        return false;
    }
    // Any proxy will do here, since the question is only whether the pattern exempts the server.
    let matcher = Matcher::builder().all("proxy").no(pattern).build();
    matcher.intercept(server).is_none()
}

/// Returns the host, without the brackets of an IPv6 address.
fn bare_host(server: &Uri) -> &str {
    server.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_plain_http(server: &Uri) -> bool {
    server.scheme_str() == Some("http")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, Unusable> {
        let read_variable = |wanted: &str| {
            let (_, value) = variables.iter().find(|(name, _)| *name == wanted)?;
            Some((*value).to_owned())
        };
        let proxy = select(&server.parse().unwrap(), proxy_url, read_variable)?;
        Ok(proxy.map(|proxy| proxy.uri().to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("api.corp.test", "", false),
            ("api.corp.test", "other.test, corp.test,", true),
            ("api.corp.test", "*.corp.test", true),
            ("corp.test", ".corp.test", false),
            ("api.corp.test", "orp.test", false),
            ("api.corp.test:6443", "corp.test:6443", true),
            ("api.corp.test:6443", "corp.test:443", false),
            ("10.96.0.1", "10.96.0.0/12", true),
            ("10.96.0.1", "10.96.0.1:443", true),
            ("10.96.0.1", ".svc,10.0.0.0/16", false),
            ("10.96.0.1", "*", true),
            ("[fd00::1]:443", "[fd00::1]:443", true),
            ("localhost:6443", "", true),
            ("[::1]", "", true),
        ] {
            let proxy = chosen(
                &format!("https://{server}"),
                None,
                &[("https_proxy", "p:1"), ("NO_PROXY", no_proxy)],
            );
            let expected = if is_direct {
                None
            } else {
                Some("http://p:1/".to_owned())
            };
            assert_eq!(proxy, Ok(expected), "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn proxy_url_overrides_the_environment() {
        let variables = [("HTTPS_PROXY", "p:1"), ("NO_PROXY", "*")];
        assert_eq!(
            chosen("https://localhost", Some("socks5://q:2"), &variables),
            Ok(Some("socks5://q:2/".into()))
        );
        assert_eq!(chosen("http://api.test", None, &variables[..1]), Ok(None));
    }

    #[test]
    fn a_bad_proxy_is_refused_without_its_password() {
        let refused = chosen("https://api.test", None, &[("HTTPS_PROXY", "ftp://me:secret@p")]);
        assert_eq!(
            refused.unwrap_err().0,
            "HTTPS_PROXY is not an http, https or socks5 URL"
        );
    }
}
