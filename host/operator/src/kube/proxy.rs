//! Which proxy leads to the API server, by the rules of kubectl and every other Go program.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::web::Unusable;

/// The kubeconfig's `proxy-url`, or else the environment's proxy unless the server is exempt from it.
pub(super) fn select(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, Unusable> {
    let setting = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(&variable)
            .find(|it| !it.is_empty())
    };
    let name = if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    let (name, url) = match (proxy_url.filter(|url| !url.is_empty()), setting(name)) {
        (Some(url), _) => ("proxy-url", url.to_owned()),
        (None, Some(url)) if !is_exempt(server, &setting("NO_PROXY").unwrap_or_default()) => (name, url),
        (None, _) => return Ok(None),
    };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    // Not with the URL, which may hold a password.
    proxy
        .map(Some)
        .ok_or_else(|| format!("{name} is not an http, https or socks5 URL").into())
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = format!(
        ":{}",
        server
            .port_u16()
            .unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 })
    );
    let is_listed = |entry: &str| {
        // The matcher knows domains, addresses and ranges, but not ports or wildcards.
        let entry = entry
            .strip_suffix(&port)
            .unwrap_or(entry)
            .trim_start_matches('*')
            .trim_matches(['[', ']']);
        entry.strip_prefix('.') != Some(host)
            && Matcher::builder()
                .all("proxy")
                .no(entry)
                .build()
                .intercept(server)
                .is_none()
    };
    host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || no_proxy
            .split(',')
            .map(str::trim)
            .any(|entry| entry == "*" || is_listed(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, Unusable> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        select(&server.parse().unwrap(), proxy_url, variable).map(|proxy| proxy.map(|it| it.uri().to_string()))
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
            assert_eq!(
                proxy,
                Ok((!is_direct).then(|| "http://p:1/".to_owned())),
                "{server} with {no_proxy:?}"
            );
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
