//! Libraries of the base system, loaded at run time so that a system without them loses only what
//! they do.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

pub struct Library(NonNull<c_void>);

impl Library {
    /// It is never unloaded.
    pub fn load(name: &CStr, flags: libc::c_int) -> Option<Self> {
        // SAFETY: the name ends with a NUL.
        NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) }).map(Self)
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to that function.
    pub unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open and the name ends with a NUL. The caller vouches for `F`.
        unsafe {
            let address = NonNull::new(libc::dlsym(self.0.as_ptr(), name.as_ptr()))?;
            Some(std::mem::transmute_copy(&address))
        }
    }
}

/// Declares a table of a library's functions, and `find`, which fills it.
macro_rules! functions {
    ($table:ident { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        struct $table {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            fn find(library: &$crate::freebsd::library::Library) -> Option<Self> {
                let name = |name: &'static str| std::ffi::CStr::from_bytes_with_nul(name.as_bytes());
                Some(Self {
                    // SAFETY: whoever declares the table copies the signatures from the header.
                    $($name: unsafe { library.function(name(concat!(stringify!($name), "\0")).ok()?)? },)*
                })
            }
        }
    };
}

pub(super) use functions;
