//! The variables that glibc exports.

use crate::target::Target;
use crate::{Addr, Harmless, Result, Text};

/// Where one of glibc's exported variables is. `None` with another C library.
pub(super) fn variable(target: &Target, name: &str) -> Result<Option<Addr>> {
    let is_glibc = |file: &str| file == "libc.so.6" || (file.starts_with("libc-2.") && file.ends_with(".so"));
    let mut files = target.mappings.iter().filter_map(|mapping| mapping.path.file_name()?.to_str());
    let Some(module) = files.find(|file| is_glibc(file)).and_then(|file| target.modules_named(file).next())
    else {
        return Ok(None);
    };
    Ok(module?.exports(target, name)?.get(name).map(|range| range.start))
}

/// What glibc last said before it called `abort()`.
pub fn abort_message(target: &Target) -> Result<Option<Text>> {
    /// A `struct abort_msg_s` starts with its size.
    const TEXT: u64 = 4;
    // Without libc's file, a core may lack its symbols. The crash is then told without the message.
    let Some(variable) = variable(target, "__abort_msg").guess().flatten() else { return Ok(None) };
    let Some(message) = target.memory.pointer(variable)?.non_null() else { return Ok(None) };
    Ok(Some(target.memory.c_string(message + TEXT)?.as_str().trim_end().into()))
}

/// The name of the `malloc` in use, unless it is glibc's with 64-bit words, whose heap can be walked.
pub fn foreign_allocator(target: &Target) -> Option<&'static str> {
    const LIBRARIES: [(&str, &str); 4] = [
        ("libjemalloc", "jemalloc"),
        ("libtcmalloc", "tcmalloc"),
        ("libmimalloc", "mimalloc"),
        ("ld-musl", "musl"),
    ];
    for file in target.mappings.iter().filter_map(|mapping| mapping.path.file_name()?.to_str()) {
        if let Some((_, name)) = LIBRARIES.iter().find(|(prefix, _)| file.starts_with(prefix)) {
            return Some(name);
        }
    }
    (target.memory.word_size() == 4).then_some("32-bit glibc")
}
