//! HTTP connections, which all tasks of a process share.

use std::cell::OnceCell;
use std::error::Error;

use super::warmup::Warmups;
use crate::support::text::variable;

/// The connection pools of a process. Certificates are loaded only if some address needs them.
#[derive(Default)]
pub(crate) struct Clients {
    plain: OnceCell<Result<reqwest::Client, String>>,
    secure: OnceCell<Result<reqwest::Client, String>>,
    pub(super) warmups: Warmups,
}

impl Clients {
    pub(super) fn for_url(&self, url: &str) -> Result<reqwest::Client, String> {
        let build = || {
            builder(url).build().map_err(|error| format!("cannot set up HTTPS: {}; install the system's CA certificates, or set SSL_CERT_FILE", causes(&error)))
        };
        if is_secure(url) { &self.secure } else { &self.plain }.get_or_init(build).clone()
    }
}

fn is_secure(url: &str) -> bool {
    let mut proxies =
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].into_iter().filter_map(variable);
    !url.starts_with("http:") || proxies.any(|proxy| proxy.starts_with("https"))
}

pub(super) fn builder(url: &str) -> reqwest::ClientBuilder {
    // A redirect would take the key's header to another host.
    let builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("subagent/", env!("CARGO_PKG_VERSION")));
    if is_secure(url) { builder } else { builder.tls_certs_only([]) }
}

/// The innermost cause says what happened; the outer ones repeat the address.
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| Error::source(*error))
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
