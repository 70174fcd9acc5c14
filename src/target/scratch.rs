//! Private temporary storage. Its files have no name, so they are gone however this program ends.

use crate::error::failure;
use crate::{Result, Text};
use memmap2::{Advice, MmapMut};
use procfs::Current;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// `/tmp` is often memory, so large files go elsewhere unless the user says otherwise.
pub fn folder() -> PathBuf {
    std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from)
}

pub fn on_disk() -> Result<File> {
    let folder = folder();
    tempfile::tempfile_in(&folder).map_err(|cause| {
        failure!(
            "cannot make a temporary file in {}: {cause}; set TMPDIR to another folder",
            Text::from(folder.as_path())
        )
    })
}

/// Memory for `length` bytes, if that leaves plenty for the work on them and for the process that we read.
pub fn in_memory(length: u64) -> Option<MmapMut> {
    let memory = (free_memory() / 3 > length).then(|| MmapMut::map_anon(length as usize).ok())??;
    memory.advise(Advice::HugePage).ok();
    Some(memory)
}

/// What the machine has free, or less if a control group of this process is nearer its limit.
fn free_memory() -> u64 {
    let machine = procfs::Meminfo::current().ok().and_then(|info| info.mem_available).unwrap_or(0);
    let groups = procfs::process::Process::myself()
        .and_then(|own| own.cgroups())
        .map(|groups| groups.0)
        .unwrap_or_default();
    let paths = groups.iter().flat_map(|group| Path::new(group.pathname.trim_start_matches('/')).ancestors());
    paths.filter_map(|group| room_in_group(Path::new("/sys/fs/cgroup"), group)).fold(machine, u64::min)
}

fn room_in_group(root: &Path, group: &Path) -> Option<u64> {
    let versions =
        [("", "memory.max", "memory.current"), ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes")];
    versions.into_iter().find_map(|(controller, limit, used)| {
        let read = |name| {
            fs::read_to_string(root.join(controller).join(group).join(name)).ok()?.trim().parse::<u64>().ok()
        };
        Some(read(limit)?.saturating_sub(read(used)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_group_limits_the_room() {
        let root = tempfile::tempdir().unwrap();
        for (name, value) in [
            ("pod/memory.max", "900\n"),
            ("pod/memory.current", "700\n"),
            ("free/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "50"),
            ("memory/old/memory.usage_in_bytes", "60"),
        ] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), value).unwrap();
        }
        assert_eq!(
            ["pod", "free", "old"].map(|group| room_in_group(root.path(), group.as_ref())),
            [Some(200), None, Some(0)]
        );
    }
}
