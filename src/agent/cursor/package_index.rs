//! Downloads from the package index that pip would use, with pip's proxy and certificate settings.

use std::collections::HashMap;
use std::env;
use std::io::{self, Read};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use netrc::Netrc;
use reqwest::blocking::{Client, Response};
use reqwest::{Certificate, Proxy, Url};

use super::connect_rpc::create_client_builder;
use crate::error::HintExt;
use crate::{files, limits};

const PYPI: &str = "https://pypi.org/simple";
const RETRIED_STATUSES: [u16; 5] = [429, 500, 502, 503, 504];
const RETRY_DELAYS_MILLIS: [u64; 4] = [250, 500, 1000, 2000];

pub struct PackageIndex {
    http: Client,
    /// `index-url`, then each `extra-index-url`.
    bases: Vec<Url>,
    netrc: Netrc,
}

impl PackageIndex {
    pub fn from_settings() -> Result<Self> {
        let stored = read_pip_config()?;
        let read_variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let get_setting = |name: &str| {
            read_variable(&format!("PIP_{}", name.to_uppercase().replace('-', "_")))
                .or_else(|| stored.get(name).cloned())
        };

        let mut builder = create_client_builder();
        let bundles = get_setting("cert").into_iter().chain(
            ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]
                .into_iter()
                .filter_map(read_variable),
        );
        for bundle in bundles.take(1) {
            let certificates = read_certificates(&bundle)
                .with_context(|| format!("cannot read the certificates in {bundle}"))
                .with_hint("set pip's `cert` option or the CA bundle variable to a PEM file")?;
            builder = builder.tls_certs_merge(certificates);
        }
        if let Some(proxy) = get_setting("proxy") {
            builder = builder.proxy(
                Proxy::all(proxy)
                    .map_err(|_| anyhow!("pip's `proxy` option is not a valid URL"))?,
            );
        }
        let primary = parse_index_url(get_setting("index-url").as_deref().unwrap_or(PYPI))
            .context("pip's index-url is not an http or https URL")
            .with_hint("correct PIP_INDEX_URL or pip.conf; special characters in a password must be percent-encoded")?;
        // An extra index may also be a local directory, which is skipped.
        let extra_urls = get_setting("extra-index-url").unwrap_or_default();
        let extra_urls = extra_urls.split_whitespace().filter_map(parse_index_url);
        let bases = [primary].into_iter().chain(extra_urls).collect();
        // Like pip, ignore a `.netrc` that is missing or invalid.
        Ok(Self { http: builder.build()?, bases, netrc: Netrc::new().unwrap_or_default() })
    }

    /// Downloads from the first index that has `file_name`. The error is that of `index-url`.
    pub fn download_file(&self, package: &str, file_name: &str) -> Result<Response> {
        let download = |base: &Url| self.download_from_index(base, package, file_name);
        download(&self.bases[0]).or_else(|error| {
            self.bases[1..].iter().find_map(|base| download(base).ok()).ok_or(error)
        })
    }

    fn download_from_index(&self, base: &Url, package: &str, file_name: &str) -> Result<Response> {
        // Request the HTML form of the simple API: many mirrors do not serve the JSON form.
        let listing = self.send_get(base, base.join(&format!("{package}/"))?, "text/html")?;
        let page_url = listing.url().clone();
        let page = io::read_to_string(listing.take(limits::MAX_DOWNLOAD_BYTES))
            .map_err(|error| anyhow!("cannot read {}: {error}", format_redacted_url(&page_url)))?;
        let links = page.split("href=").skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1));
        let mut urls = links.filter_map(|link| page_url.join(&link.replace("&amp;", "&")).ok());
        let url = urls.find(|url| url.path().ends_with(file_name));
        self.send_get(
            base,
            url.with_context(|| {
                format!("{} does not list {file_name}", format_redacted_url(&page_url))
            })?,
            "*/*",
        )
    }

    fn send_get(&self, base: &Url, mut url: Url, accept: &str) -> Result<Response> {
        // Send the index URL's credentials only to the same origin, not to linked hosts.
        if url.origin() == base.origin() {
            let _ = url.set_username(base.username()).and(url.set_password(base.password()));
        }
        // The `default` entry is not used, since it would go to any host that an index links to.
        let account = url.host_str().and_then(|host| self.netrc.hosts.get(host));
        let send = || {
            let request = self.http.get(url.clone()).header("Accept", accept);
            match account.filter(|_| url.username().is_empty()) {
                Some(account) => request.basic_auth(&account.login, Some(&account.password)).send(),
                None => request.send(),
            }
        };
        let mut response = send();
        for delay in RETRY_DELAYS_MILLIS.map(Duration::from_millis) {
            if response
                .as_ref()
                .is_ok_and(|response| RETRIED_STATUSES.contains(&response.status().as_u16()))
            {
                thread::sleep(delay);
                response = send();
            }
        }
        response
            .and_then(Response::error_for_status)
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot fetch {}", format_redacted_url(&url)))
    }
}

fn parse_index_url(url: &str) -> Option<Url> {
    let url: Url = format!("{}/", url.trim().trim_end_matches('/')).parse().ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(&std::fs::read(path)?)?;
    ensure!(!certificates.is_empty(), "the file contains no PEM certificate");
    Ok(certificates)
}

/// Formats `url` without credentials or query string, which may contain a signature.
fn format_redacted_url(url: &Url) -> String {
    match url.path().rsplit_once('@') {
        // An unescaped `/` in a password moves the remainder of the password into the path.
        Some((_, rest)) => format!("…@{rest}"),
        None => format!("{}{}", url.origin().ascii_serialization(), url.path()),
    }
}

/// Merges pip's config files. Later files and sections take precedence.
fn read_pip_config() -> Result<HashMap<String, String>> {
    let read_variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let explicit_config_path = read_variable("PIP_CONFIG_FILE");
    if explicit_config_path
        .as_ref()
        .is_some_and(|path| path.as_os_str() == "/dev/null" || path.as_os_str() == "nul")
    {
        return Ok(HashMap::new());
    }
    let home = env::home_dir().unwrap_or_default();
    let directories = [
        Some("/etc/xdg/pip".into()),
        Some("/etc".into()),
        Some("/Library/Application Support/pip".into()),
        read_variable("ProgramData").map(|directory| directory.join("pip")),
        Some(home.join(".pip")),
        Some(home.join("pip")),
        Some(read_variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("pip")),
        Some(home.join("Library/Application Support/pip")),
        read_variable("APPDATA").map(|directory| directory.join("pip")),
        read_variable("VIRTUAL_ENV"),
    ];
    let absolute =
        directories.into_iter().flatten().filter(|directory: &PathBuf| directory.is_absolute());
    let mut settings = HashMap::new();
    for path in absolute
        .flat_map(|directory| ["pip.conf", "pip.ini"].map(|name| directory.join(name)))
        .chain(explicit_config_path)
    {
        let Some(text) = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES)? else {
            continue;
        };
        let mut ini = configparser::ini::Ini::new();
        ini.set_multiline(true);
        ini.set_inline_comment_symbols(Some(&[]));
        let mut sections =
            ini.read(text).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        let entries = ["global", "install", "download"]
            .into_iter()
            .filter_map(|section| sections.remove(section))
            .flatten();
        settings.extend(entries.filter_map(|(key, value)| Some((key.replace('_', "-"), value?))));
    }
    Ok(settings)
}
