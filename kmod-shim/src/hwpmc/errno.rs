use std::fmt;

/// An error number as FreeBSD has it, whatever system this is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

macro_rules! named {
    ($($name:ident = $number:literal $text:literal,)*) => {
        impl Errno {
            $(#[doc = $text] pub const $name: Self = Self($number);)*

            pub(crate) const NAMED: &[(&str, Self, &str)] = &[$((stringify!($name), Self::$name, $text),)*];
        }
    };
}

named! {
    EPERM = 1 "not permitted",
    ENOENT = 2 "not found",
    ESRCH = 3 "no such process",
    ENXIO = 6 "no such CPU",
    EBADF = 9 "bad file descriptor",
    ENOMEM = 12 "no memory or log buffer",
    EBUSY = 16 "busy",
    EEXIST = 17 "done already",
    EINVAL = 22 "invalid request",
    EPIPE = 32 "broken pipe",
    EOPNOTSUPP = 45 "not supported",
    EPROGMISMATCH = 75 "versions differ",
    ENOSYS = 78 "no such system call",
    EDOOFUS = 88 "programming error",
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMED.iter().find(|named| named.1 == *self) {
            Some((name, _, text)) => write!(f, "{text} ({name})"),
            None => write!(f, "error {}", self.0),
        }
    }
}

impl std::error::Error for Errno {}

#[cfg(target_os = "freebsd")]
impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(0))
    }
}
