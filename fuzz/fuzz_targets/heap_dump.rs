//! Any bytes after an HPROF header, through the command line's own reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [b"JAVA PROFILE 1.0.2\0\0\0\0\x08", bytes].concat()).unwrap();
    _ = hsinspect::search_heap_dump(file.path());
});
