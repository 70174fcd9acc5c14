//! Patches to the real core that `FUZZ_CORE` names: the readers of vmStructs and classes, and the walker.
#![no_main]

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use tempfile::NamedTempFile;

struct Seed {
    original: Vec<u8>,
    copy: NamedTempFile,
    /// Where the words are that are not zero. Most of a core is zeros that nothing reads.
    used: Vec<usize>,
}

static SEED: LazyLock<Seed> = LazyLock::new(|| {
    let original = std::fs::read(std::env::var("FUZZ_CORE").expect("set FUZZ_CORE to a snapshot")).unwrap();
    let copy = NamedTempFile::new().unwrap();
    std::fs::write(&copy, &original).unwrap();
    let used = (0..original.len() - 8).step_by(8).filter(|&at| original[at..][..8] != [0; 8]).collect();
    Seed { original, copy, used }
});

libfuzzer_sys::fuzz_target!(|patches: Vec<(u32, [u8; 8])>| {
    let Seed { original, copy, used } = &*SEED;
    let place = |choice: u32| used[choice as usize % used.len()];
    let write = |at: usize, bytes: &[u8]| copy.as_file().write_all_at(bytes, at as u64).unwrap();
    for (choice, bytes) in &patches {
        write(place(*choice), bytes);
    }
    _ = hsinspect::Dump::open(copy, None).and_then(|dump| dump.histogram());
    for &(choice, _) in &patches {
        write(place(choice), &original[place(choice)..][..8]);
    }
});
