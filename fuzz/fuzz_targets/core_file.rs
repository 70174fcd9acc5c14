//! Any bytes as a core: the unpackers, and the readers of ELF headers and notes.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    _ = hsinspect::Dump::open(&file, None);
});
