//! A client for debuginfod servers, with the cache layout of elfutils' own.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;

use crate::mapped;

/// The debuginfod servers to ask, and where to keep what they send.
#[derive(Debug)]
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    timeout: Duration,
}

#[derive(Debug)]
struct Server {
    url: String,
    /// Set once it has failed to answer, so that it costs one timeout and not one for each image.
    failure: OnceLock<String>,
}

impl Debuginfod {
    /// `urls` are separated by white space, as in `DEBUGINFOD_URLS`. `timeout` bounds the wait for
    /// an answer; the download itself may take sixty times as long.
    pub fn new(urls: &str, cache: PathBuf, timeout: Duration) -> Self {
        let server =
            |url: &str| Server { url: url.trim_end_matches('/').into(), failure: OnceLock::new() };
        let urls = urls.split_whitespace().filter(|word| word.contains("://"));
        Self { servers: urls.map(server).collect(), cache, timeout }
    }

    /// The cached file and then each server's, fetched as the iterator is advanced.
    pub(super) fn debug_files(
        &self,
        build_id: &[u8],
    ) -> impl Iterator<Item = (String, io::Result<Bytes>)> {
        let id = hex::encode(build_id);
        let cached = self.cache.join(&id).join("debuginfo");
        let from_cache = (cached.display().to_string(), mapped::map_path(&cached));
        std::iter::once(from_cache).chain(self.servers.iter().map(move |server| {
            let url = format!("{}/buildid/{id}/debuginfo", server.url);
            let outcome = match server.failure.get() {
                Some(failure) => Err(io::Error::other(format!("not asked, after: {failure}"))),
                None => self.fetch(server, &url, &cached),
            };
            (url, outcome.and_then(|()| mapped::map_path(&cached)))
        }))
    }

    #[cfg(feature = "debuginfod")]
    fn fetch(&self, server: &Server, url: &str, destination: &Path) -> io::Result<()> {
        const MAX_SIZE: u64 = 16 << 30;
        if !cfg!(feature = "debuginfod-tls") && url.starts_with("https:") {
            return Err(io::Error::other("HTTPS needs a build with --features debuginfod-tls"));
        }
        let request = ureq::get(url)
            .config()
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_recv_response(Some(self.timeout))
            .timeout_recv_body(Some(self.timeout.saturating_mul(60)))
            .build();
        let mut response = request.call().map_err(|error| match error {
            ureq::Error::StatusCode(404) => io::ErrorKind::NotFound.into(),
            ureq::Error::StatusCode(_) => io::Error::other(error),
            _ => io::Error::other(server.failure.get_or_init(|| error.to_string()).clone()),
        })?;
        let folder = destination.parent().unwrap_or(&self.cache);
        std::fs::create_dir_all(folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut response.body_mut().with_config().limit(MAX_SIZE).reader(), &mut partial)?;
        partial.persist(destination).map(drop).map_err(|failure| failure.error)
    }

    #[cfg(not(feature = "debuginfod"))]
    fn fetch(&self, _: &Server, _: &str, _: &Path) -> io::Result<()> {
        let _ = self.timeout;
        Err(io::Error::other("downloads need a build with --features debuginfod"))
    }
}
