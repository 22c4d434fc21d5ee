//! libdtrace, which compiles D and empties the kernel's buffers. It is never asked to format a
//! record, so it neither names addresses nor stops a process to read its symbols.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{ptr, slice};

use super::library::{Library, functions};
use super::native::stamp;
use super::{Drops, Firing, Refusal, Tracer};

const DTRACE_VERSION: c_int = 3;
const DTRACE_PROBESPEC_NAME: c_int = 3;
/// The system's D libraries take long to compile, and fail on kernels that lack a driver.
const DTRACE_C_NOLIBS: u32 = 0x1000;
const DTRACE_CONSUME_NEXT: c_int = 1;
const DTRACE_HANDLE_OK: c_int = 0;
const DTRACEDROP_PRINCIPAL: c_int = 0;

/// `dtrace_recdesc_t`.
#[repr(C)]
struct Field {
    action: u16,
    size: u32,
    offset: u32,
    rest: [u64; 2],
}

/// `dtrace_eprobedesc_t`.
#[repr(C)]
struct Clause {
    ids: [u32; 2],
    argument: u64,
    size: u32,
    field_count: c_int,
    fields: [Field; 0],
}

/// The start of `dtrace_probedata_t`.
#[repr(C)]
struct ProbeData {
    handle: Handle,
    clause: *const Clause,
    probe: *const c_void,
    cpu: c_int,
    data: *const u8,
}

/// The start of `dtrace_dropdata_t`.
#[repr(C)]
struct DropData {
    handle: Handle,
    cpu: c_int,
    kind: c_int,
    drops: u64,
}

type Handle = *mut c_void;
type Callback<T> = unsafe extern "C" fn(*const T, *mut c_void) -> c_int;

functions!(Functions {
    dtrace_open(c_int, c_int, *mut c_int) -> Handle;
    dtrace_close(Handle);
    dtrace_errno(Handle) -> c_int;
    dtrace_errmsg(Handle, c_int) -> *const c_char;
    dtrace_setopt(Handle, *const c_char, *const c_char) -> c_int;
    dtrace_program_strcompile(Handle, *const c_char, c_int, u32, c_int, *const c_void) -> *mut c_void;
    dtrace_program_exec(Handle, *mut c_void, *mut c_void) -> c_int;
    dtrace_handle_drop(Handle, Callback<DropData>, *mut c_void) -> c_int;
    dtrace_go(Handle) -> c_int;
    dtrace_stop(Handle) -> c_int;
    dtrace_status(Handle) -> c_int;
    dtrace_consume(Handle, *mut c_void, Callback<ProbeData>, *const c_void, *mut c_void) -> c_int;
});

pub struct Consumer {
    library: Functions,
    handle: Handle,
    /// Owned. The library's handlers add to it during its calls.
    drops: *mut Drops,
}

struct Visitor<'a> {
    visit: &'a mut dyn FnMut(Firing<'_>),
    /// Only its memory outlasts a firing.
    fields: Vec<&'a [u8]>,
}

impl Consumer {
    /// Like dtrace(1), it loads DTrace's modules if they are not loaded.
    pub fn compile(program: &str, options: &[(&str, String)]) -> Result<Self, Refusal> {
        let library = Library::load(c"libdtrace.so.2", 0).as_ref().and_then(Functions::find);
        let library = library.ok_or(Refusal::Other("libdtrace is not installed".into()))?;
        let mut error = 0;
        // SAFETY: it writes one integer.
        let handle = unsafe { (library.dtrace_open)(DTRACE_VERSION, 0, &mut error) };
        if handle.is_null() {
            return Err(match crate::os::user_id() {
                0 => describe(&library, handle, error),
                _ => Refusal::NotPermitted,
            });
        }
        let own = Self { library, handle, drops: Box::into_raw(Box::default()) };
        let text = |text: &str| CString::new(text).unwrap_or_default();
        let library = &own.library;
        // SAFETY: the handle is open, the strings end with NULs, and `drops` outlives the handle.
        unsafe {
            // The caller decides how often buffers are emptied.
            for (name, value) in options.iter().chain([&("switchrate", "1ns".into())]) {
                own.check((library.dtrace_setopt)(
                    handle,
                    text(name).as_ptr(),
                    text(value).as_ptr(),
                ))?;
            }
            let compiled = (library.dtrace_program_strcompile)(
                handle,
                text(program).as_ptr(),
                DTRACE_PROBESPEC_NAME,
                DTRACE_C_NOLIBS,
                0,
                ptr::null(),
            );
            own.check(if compiled.is_null() { -1 } else { 0 })?;
            own.check((library.dtrace_program_exec)(handle, compiled, ptr::null_mut()))?;
            own.check((library.dtrace_handle_drop)(handle, on_drop, own.drops.cast()))?;
        }
        Ok(own)
    }

    fn check(&self, result: c_int) -> Result<(), Refusal> {
        // SAFETY: the handle is open.
        let error = (result == -1).then(|| unsafe { (self.library.dtrace_errno)(self.handle) });
        error.map_or(Ok(()), |error| Err(describe(&self.library, self.handle, error)))
    }
}

fn describe(library: &Functions, handle: Handle, error: c_int) -> Refusal {
    // SAFETY: the handle is open or null, and the result is always a string.
    let text = unsafe { CStr::from_ptr((library.dtrace_errmsg)(handle, error)) };
    Refusal::Other(text.to_string_lossy().trim_end().into())
}

impl Tracer for Consumer {
    fn start(&mut self) -> Result<(), Refusal> {
        // SAFETY: the handle is open.
        self.check(unsafe { (self.library.dtrace_go)(self.handle) })
    }

    fn tell_time(&self) {
        // SAFETY: it only fails, as there is no such descriptor.
        unsafe { libc::ftruncate(-1, stamp().cast_signed()) };
    }

    fn tell_phase(&self, phase: i32) {
        // SAFETY: it only fails, as no descriptor is negative.
        unsafe { libc::ftruncate(-1 - phase.abs(), 0) };
    }

    fn take(&mut self, visit: &mut dyn FnMut(Firing<'_>)) -> Result<Drops, Refusal> {
        let mut visitor = Visitor { visit, fields: Vec::new() };
        let (library, visitor) = (&self.library, ptr::from_mut(&mut visitor).cast());
        // SAFETY: the handle is open. Nothing is printed, so no stream is needed. The handlers use
        // `visitor` and `drops` only during these calls.
        unsafe {
            // The kernel ends a program whose consumer has stopped asking for its status.
            self.check((library.dtrace_status)(self.handle))?;
            let no_stream = ptr::null_mut();
            self.check((library.dtrace_consume)(
                self.handle,
                no_stream,
                on_firing,
                ptr::null(),
                visitor,
            ))?;
            Ok(self.drops.replace(Drops::default()))
        }
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        // SAFETY: the handle is open.
        self.check(unsafe { (self.library.dtrace_stop)(self.handle) })
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // SAFETY: neither is used again.
        unsafe {
            (self.library.dtrace_close)(self.handle);
            drop(Box::from_raw(self.drops));
        }
    }
}

unsafe extern "C" fn on_firing(probe: *const ProbeData, visitor: *mut c_void) -> c_int {
    // SAFETY: `visitor` is that of `take`. The library describes the whole record at `data`, which
    // begins with an id and the two halves of its time.
    unsafe {
        let (ProbeData { clause, cpu, data, .. }, visitor) =
            (probe.read(), &mut *visitor.cast::<Visitor<'_>>());
        let first = (&raw const (*clause).fields).cast::<Field>();
        let fields = slice::from_raw_parts(first, (*clause).field_count as usize);
        // An assignment is an action too, but records nothing.
        let recorded = fields.iter().filter(|field| field.size > 0);
        let bytes = |field: &Field| {
            slice::from_raw_parts(data.add(field.offset as usize), field.size as usize)
        };
        visitor.fields.extend(recorded.map(bytes));
        let [_, high, low] = data.cast::<[u32; 3]>().read();
        let nanoseconds = u64::from(high) << 32 | u64::from(low);
        (visitor.visit)(Firing { cpu: cpu as u16, nanoseconds, fields: &visitor.fields });
        visitor.fields.clear();
    }
    DTRACE_CONSUME_NEXT
}

unsafe extern "C" fn on_drop(data: *const DropData, drops: *mut c_void) -> c_int {
    // SAFETY: the library passes its description, and the pointer that it was given.
    let (data, drops) = unsafe { (&*data, &mut *drops.cast::<Drops>()) };
    match data.kind {
        DTRACEDROP_PRINCIPAL => drops.buffer_full += data.drops,
        _ => drops.variables_full += data.drops,
    }
    DTRACE_HANDLE_OK
}
