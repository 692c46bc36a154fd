//! Single requests to the Hub, and what their answers mean.

use std::cell::OnceCell;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::cache::{Fingerprint, parse_hex};
use super::environment;
use super::retry::Failure;

const MAX_REDIRECTS: usize = 10;

/// Talks to the Hub about one model.
pub struct Client {
    agent: Agent,
    endpoint: String,
    model: String,
    token: Option<String>,
    /// The model's files, once they have been asked for.
    listing: OnceCell<Vec<String>>,
}

/// What the Hub says of a file.
#[derive(Default)]
pub struct Description {
    pub commit: Option<String>,
    /// `None` if there is no such file.
    pub fingerprint: Option<Fingerprint>,
}

impl Client {
    pub fn new(model: &str) -> Client {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far sooner")]
        let provider = rustls::crypto::ring::default_provider();
        // The system's trust store also knows the authority of a company's proxy.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider.into());
        let patience = Some(environment::timeout());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("situ/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(Duration::from_secs(15)))
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_per_read(patience);
        Client {
            agent: config.build().into(),
            endpoint: environment::endpoint(),
            model: model.to_owned(),
            token: environment::token(),
            listing: OnceCell::new(),
        }
    }

    /// Asks for the commit, size and hash of a file, and waits at most `limit` for each answer.
    pub fn describe(
        &self,
        revision: &str,
        file: &str,
        limit: Option<Duration>,
    ) -> Result<Description, Failure> {
        let (mut commit, mut found) = (None, Fingerprint::default());
        let mut note = |response: &Response<Body>, is_hub: bool| {
            let header = |name| header(response, name);
            let named = header("x-repo-commit").and_then(parse_hex);
            // The storage behind a redirect has ETags of its own making.
            if is_hub || named.is_some() {
                let tag = header("x-linked-etag").or(header("etag")).unwrap_or_default();
                let hash = parse_hex(tag.trim_start_matches("W/").trim_matches('"'));
                found.hash =
                    found.hash.take().or(hash.filter(|hash| matches!(hash.len(), 40 | 64)));
            }
            let length = header("content-length").filter(|_| response.status() == 200);
            found.size =
                found.size.or(header("x-linked-size").or(length).and_then(|n| n.parse().ok()));
            commit = commit.take().or(named);
            commit.is_some() && found.size.is_some() && found.hash.is_some()
        };
        let response = self.send(Method::HEAD, &self.url(revision, file), 0, limit, &mut note)?;
        let is_absent = response.status() == 404
            && match header(&response, "x-error-code") {
                Some(code) => code == "EntryNotFound",
                // A proxy's 404 proves nothing, but some mirrors give no other.
                None => {
                    self.list(revision, limit).is_ok_and(|files| files.iter().all(|x| x != file))
                }
            };
        if is_absent {
            return Ok(Description { commit, fingerprint: None });
        }
        if response.status() != 200 && !response.status().is_redirection() {
            return Err(self.failure(&response));
        }
        Ok(Description { commit, fingerprint: Some(found) })
    }

    /// Asks for a file from byte `from` on. Returns a body, and the byte at which it starts.
    pub fn get(&self, commit: &str, file: &str, from: u64) -> Result<(Body, u64), Failure> {
        let response =
            self.send(Method::GET, &self.url(commit, file), from, None, &mut |_, _| false)?;
        let range = header(&response, "content-range");
        let start =
            range.and_then(|range| range.strip_prefix("bytes ")?.split('-').next()?.parse().ok());
        match (response.status().as_u16(), start) {
            (200, _) => Ok((response.into_body(), 0)),
            (206, Some(start)) if start <= from => Ok((response.into_body(), start)),
            (206 | 416, _) if from > 0 => self.get(commit, file, 0),
            _ => Err(self.failure(&response)),
        }
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!("{}/{}/resolve/{revision}/{file}", self.endpoint, self.model)
    }

    /// The names of the model's files.
    pub fn list(&self, revision: &str, limit: Option<Duration>) -> Result<&Vec<String>, Failure> {
        #[derive(Deserialize)]
        struct Model {
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }

        if let Some(files) = self.listing.get() {
            return Ok(files);
        }
        let url = format!("{}/api/models/{}/revision/{revision}", self.endpoint, self.model);
        let mut response = self.send(Method::GET, &url, 0, limit, &mut |_, _| false)?;
        if response.status() != 200 {
            return Err(self.failure(&response));
        }
        let body =
            response.body_mut().read_to_vec().map_err(|cause| Failure::passing(cause.into()))?;
        let model: Model =
            serde_json::from_slice(&body).context("the server is not a Hugging Face Hub")?;
        Ok(self.listing.get_or_init(|| model.siblings.into_iter().map(|x| x.rfilename).collect()))
    }

    /// Follows redirects by hand, so that the token goes to the Hub alone, and so that `is_enough`
    /// sees each answer, with whether it is the Hub's own.
    fn send(
        &self,
        method: Method,
        url: &str,
        from: u64,
        limit: Option<Duration>,
        is_enough: &mut dyn FnMut(&Response<Body>, bool) -> bool,
    ) -> Result<Response<Body>, Failure> {
        let hub =
            origin(&self.endpoint).context("HF_ENDPOINT must be a URL, as https://host is")?;
        let (mut url, mut token) = (url.to_owned(), self.token.as_ref());
        for _ in 0..MAX_REDIRECTS {
            let host = origin(&url).context("the server redirects to something that is no URL")?;
            let mut request = Request::builder().method(&method).uri(&url);
            if let Some(token) = token.filter(|_| host == hub) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let request = request.body(()).context("the token is damaged; run `hf auth login`")?;
            let request = self.agent.configure_request(request).timeout_global(limit).build();
            let response = self.agent.run(request).map_err(|error| {
                let advice = "without a network, name a folder";
                Failure::passing(anyhow!("no answer from {host} ({error}); {advice}"))
            })?;
            let is_enough = is_enough(&response, host == hub);
            url = match (response.status().as_u16(), header(&response, "location")) {
                // An expired token must not bar a public model.
                (401, _) if host == hub && token.take().is_some() => url,
                (401 | 403, _) if host != hub => {
                    return Err(Failure::passing(anyhow!("{host} answered {}", response.status())));
                }
                (301..=308, Some(_)) if is_enough => return Ok(response),
                (301..=308, Some(location)) => resolve(&url, &host, location),
                (301..=399, _) => return Err(self.failure(&response)),
                _ => return Ok(response),
            };
        }
        Err(anyhow!("{hub} keeps redirecting").into())
    }

    fn failure(&self, response: &Response<Body>) -> Failure {
        let status = response.status();
        let advice = match (status.as_u16(), header(response, "x-error-code")) {
            (_, Some("GatedRepo")) => {
                "the model is gated; accept its terms on the Hub, and run `hf auth login`"
            }
            (_, Some("RevisionNotFound")) => {
                "the Hub no longer has the cached commit; delete the model's folder in the cache"
            }
            (401 | 403, _) | (_, Some("RepoNotFound")) => {
                "there is no such model or folder, or the model is private; \
                 check the name, and run `hf auth login` or set HF_TOKEN"
            }
            (404, _) => {
                return Failure::passing(anyhow!(
                    "{} answered 404, but not as the Hub does for a missing file; \
                     there is no such model, or a proxy is at fault",
                    self.endpoint
                ));
            }
            (408 | 429 | 500.., _) => {
                let wait = header(response, "retry-after").and_then(parse_wait);
                return Failure::Passing(anyhow!("the Hub answered {status}"), wait);
            }
            _ => {
                return anyhow!("the Hub answered {status}; check HF_ENDPOINT and any proxy")
                    .into();
            }
        };
        anyhow!(advice).into()
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, host and port.
fn origin(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    Some(format!("{}://{}", url.scheme()?, url.authority()?).to_lowercase())
}

/// The URL that `location` stands for in an answer from `url`.
fn resolve(url: &str, origin: &str, location: &str) -> String {
    match location.as_bytes() {
        [b'/', b'/', ..] => format!("{}:{location}", &origin[..origin.find(':').unwrap_or(0)]),
        [b'/', ..] => format!("{origin}{location}"),
        _ if self::origin(location).is_some() => location.to_owned(),
        _ => format!("{}/{location}", &url[..url.rfind('/').unwrap_or(0)]),
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn parse_wait(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
