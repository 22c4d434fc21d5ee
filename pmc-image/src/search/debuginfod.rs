//! A client for debuginfod servers, with the settings and the cache of debuginfod-client-config(7).

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, fmt};

use bytes::Bytes;

use crate::mapped;

const USUAL_TIMEOUT: i64 = 90;
const USUAL_RETRIES: i64 = 2;
const USUAL_MISS_SECONDS: u64 = 600;
/// elfutils has no such limits, but a server that stalls or never ends must not hang a view.
#[cfg(feature = "debuginfod")]
const TIMEOUTS_FOR_A_FILE: u32 = 60;
const USUAL_MAX_SIZE: u64 = 16 << 30;
/// After so many files in a row without an answer, a server is not asked again.
const MAX_SILENCES: u32 = 3;

/// Is told the URL and the size of each file that begins to arrive.
pub type OnDownload = Box<dyn Fn(&str, Option<u64>) + Send + Sync>;

/// The debuginfod servers to ask, and where to keep what they send.
#[cfg_attr(not(feature = "debuginfod"), allow(dead_code, reason = "only downloads need the rest"))]
pub struct Debuginfod {
    /// With the files in a row for which each has not answered.
    servers: Vec<(String, AtomicU32)>,
    cache: PathBuf,
    /// For an answer to begin, and for all of it.
    timeout: Option<Duration>,
    max_time: Option<Duration>,
    max_size: u64,
    retries: i64,
    headers: String,
    on_download: OnDownload,
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Debuginfod").field("cache", &self.cache).finish_non_exhaustive()
    }
}

impl Debuginfod {
    /// `None` if `DEBUGINFOD_URLS` is not set.
    pub fn from_environment(on_download: OnDownload) -> Option<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let number =
            |name| variable(name).and_then(|text| text.to_str()?.trim().parse::<i64>().ok());
        let limit = |value: Option<i64>| u64::try_from(value?).ok().filter(|&limit| limit > 0);
        let seconds =
            |value| limit(value).map(|seconds| Duration::from_secs(seconds.min(u32::MAX.into())));
        let urls = variable("DEBUGINFOD_URLS")?.to_string_lossy().into_owned();
        let urls = urls.split_whitespace().filter(|word| word.contains("://"));
        let in_home = |name| Some(env::home_dir()?.join(name));
        let cache = (variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from))
            .or_else(|| in_home(".debuginfod_client_cache").filter(|older| older.is_dir()))
            .or_else(|| Some(PathBuf::from(variable("XDG_CACHE_HOME")?).join("debuginfod_client")))
            .or_else(|| in_home(".cache/debuginfod_client"))?;
        Some(Self {
            servers: urls.map(|url| (url.trim_end_matches('/').into(), 0.into())).collect(),
            cache,
            timeout: seconds(number("DEBUGINFOD_TIMEOUT").or(Some(USUAL_TIMEOUT))),
            max_time: seconds(number("DEBUGINFOD_MAXTIME")),
            max_size: limit(number("DEBUGINFOD_MAXSIZE")).unwrap_or(USUAL_MAX_SIZE),
            retries: number("DEBUGINFOD_RETRY_LIMIT").unwrap_or(USUAL_RETRIES),
            headers: variable("DEBUGINFOD_HEADERS_FILE")
                .and_then(|path| fs::read_to_string(path).ok())
                .unwrap_or_default(),
            on_download,
        })
    }

    /// Offers `judge` the cached file and then each server's, with its place, until it takes one.
    pub(super) fn find<T>(
        &self,
        build_id: &[u8],
        judge: impl Fn(String, io::Result<Bytes>) -> Option<T>,
    ) -> Option<T> {
        let id = hex::encode(build_id);
        let cached = self.cache.join(&id).join("debuginfo");
        // An empty file stands for one that no server had.
        let miss = cached.metadata().ok().filter(|file| file.len() == 0);
        let bytes = if miss.is_some() {
            Err(ErrorKind::NotFound.into())
        } else {
            mapped::map_path(&cached)
        };
        let found = judge(cached.display().to_string(), bytes);
        if found.is_some() || miss.is_some_and(|miss| self.is_recent(&miss)) {
            return found;
        }
        let mut is_missing = !self.servers.is_empty();
        let found = self.servers.iter().find_map(|(server, silences)| {
            let url = format!("{server}/buildid/{id}/debuginfo");
            let outcome = self.ask(&url, silences, &cached);
            is_missing &= outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            judge(without_password(&url), outcome)
        });
        if is_missing {
            _ = store(&cached, |_| Ok(0));
        }
        found
    }

    fn is_recent(&self, miss: &fs::Metadata) -> bool {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s"));
        let seconds = setting.ok().and_then(|text| text.trim().parse().ok());
        let age = miss.modified().ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age.as_secs() < seconds.unwrap_or(USUAL_MISS_SECONDS))
    }

    fn ask(&self, url: &str, silences: &AtomicU32, cached: &Path) -> io::Result<Bytes> {
        if let Some(path) = url.strip_prefix("file://") {
            return mapped::map_path(path.as_ref());
        }
        if silences.load(Ordering::Relaxed) >= MAX_SILENCES {
            return Err(io::Error::other("not asked, as the server has stopped answering"));
        }
        let is_final = |error: &io::Error| {
            matches!(
                error.kind(),
                ErrorKind::NotFound
                    | ErrorKind::TimedOut
                    | ErrorKind::FileTooLarge
                    | ErrorKind::Unsupported
            )
        };
        let mut outcome = self.download(url, cached);
        for _ in 0..self.retries {
            outcome = outcome.or_else(|error| {
                if is_final(&error) { Err(error) } else { self.download(url, cached) }
            });
        }
        match &outcome {
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                _ = silences.fetch_add(1, Ordering::Relaxed)
            }
            _ => silences.store(0, Ordering::Relaxed),
        }
        outcome.and_then(|()| mapped::map_path(cached))
    }

    #[cfg(feature = "debuginfod")]
    fn download(&self, url: &str, destination: &Path) -> io::Result<()> {
        use io::Read;
        use ureq::tls::{Certificate, RootCerts, TlsConfig};

        let roots =
            url.starts_with("https:").then(|| rustls_native_certs::load_native_certs().certs);
        let roots = roots.iter().flatten().map(|root| Certificate::from_der(root).to_owned());
        let mut request = ureq::get(url)
            .config()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::from(roots)).build())
            .timeout_resolve(self.timeout)
            .timeout_connect(self.timeout)
            .timeout_recv_response(self.timeout)
            .timeout_recv_body(
                self.max_time.or(self.timeout.map(|time| time * TIMEOUTS_FOR_A_FILE)),
            )
            .build();
        for (name, value) in self.headers.lines().filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim(), value.trim());
        }
        let mut response = request.call().map_err(|error| match error {
            ureq::Error::StatusCode(404) => ErrorKind::NotFound.into(),
            ureq::Error::Timeout(_) => {
                io::Error::new(ErrorKind::TimedOut, "timeout; DEBUGINFOD_TIMEOUT allows longer")
            }
            _ => io::Error::other(error),
        })?;
        let too_large = || io::Error::new(ErrorKind::FileTooLarge, "it is over DEBUGINFOD_MAXSIZE");
        let size = response.body().content_length();
        if size > Some(self.max_size) {
            return Err(too_large());
        }
        (self.on_download)(&without_password(url), size);
        let mut body = response.body_mut().as_reader().take(self.max_size.saturating_add(1));
        store(destination, |file| {
            io::copy(&mut body, file)
                .and_then(|size| if size > self.max_size { Err(too_large()) } else { Ok(size) })
        })
    }

    #[cfg(not(feature = "debuginfod"))]
    fn download(&self, _: &str, _: &Path) -> io::Result<()> {
        Err(io::Error::new(
            ErrorKind::Unsupported,
            "downloads need a build with --features debuginfod",
        ))
    }
}

/// Other programs share the cache, so a file appears only when it is whole.
fn store(destination: &Path, fill: impl FnOnce(&mut File) -> io::Result<u64>) -> io::Result<()> {
    let folder = destination.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    fill(partial.as_file_mut())?;
    partial.persist(destination).map(drop).map_err(|failure| failure.error)
}

fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let user = rest.split('/').next().and_then(|host| host.rfind('@'));
    format!("{scheme}://{}", &rest[user.map_or(0, |end| end + 1)..])
}
