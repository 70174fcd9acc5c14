//! How much more memory this process may take before the kernel kills something, or refuses.

use crate::Harmless;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use procfs::Current;
use procfs::process::Process;
use std::fs;
use std::path::Path;

/// The names by which one version of control groups tells of memory.
struct Controller {
    folder: &'static str,
    limit: &'static str,
    used: &'static str,
    /// In `memory.stat`: the page cache, and the parts of it that cannot be dropped at once.
    cached: [&'static str; 2],
    unwritten: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        folder: "",
        limit: "memory.max",
        used: "memory.current",
        cached: ["inactive_file", "active_file"],
        unwritten: ["file_dirty", "file_writeback"],
    },
    Controller {
        folder: "memory",
        limit: "memory.limit_in_bytes",
        used: "memory.usage_in_bytes",
        cached: ["total_inactive_file", "total_active_file"],
        unwritten: ["total_dirty", "total_writeback"],
    },
];

/// The least of what the machine, each control group of this process and `ulimit -d` leave. A system need not
/// have any of these limits, so each is a guess.
pub fn free() -> u64 {
    let available = procfs::Meminfo::current().guess().and_then(|machine| machine.mem_available);
    let mut limits: Vec<_> = [available, under_data_limit()].into_iter().flatten().collect();
    if let Some(groups) = Process::myself().and_then(|own| own.cgroups()).guess() {
        for group in groups {
            let paths = Path::new(group.pathname.trim_start_matches('/')).ancestors();
            limits.extend(paths.filter_map(|path| in_group(Path::new("/sys/fs/cgroup"), path)));
        }
    }
    limits.into_iter().min().unwrap_or(u64::MAX)
}

/// The private memory that this process has touched.
pub fn taken() -> Option<u64> {
    let pages = Process::myself().and_then(|own| own.statm()).guess()?;
    Some(pages.resident.saturating_sub(pages.shared) * procfs::page_size())
}

/// Whether `ulimit -d` or `ulimit -v` is set.
pub fn has_ulimit() -> bool {
    ulimit(Resource::RLIMIT_DATA).or(ulimit(Resource::RLIMIT_AS)).is_some()
}

fn ulimit(resource: Resource) -> Option<u64> {
    getrlimit(resource).guess().map(|(soft, _)| soft).filter(|&soft| soft != RLIM_INFINITY)
}

fn under_data_limit() -> Option<u64> {
    let limit = ulimit(Resource::RLIMIT_DATA)?;
    let pages = Process::myself().and_then(|own| own.statm()).guess()?;
    Some(limit.saturating_sub(pages.data * procfs::page_size()))
}

fn in_group(root: &Path, group: &Path) -> Option<u64> {
    CONTROLLERS.iter().find_map(|controller| {
        let read = |name| fs::read_to_string(root.join(controller.folder).join(group).join(name)).guess();
        let number = |name| read(name)?.trim().parse::<u64>().guess();
        let limit = number(controller.limit)?;
        let statistics = read("memory.stat").unwrap_or_default();
        let sum = |keys: [&str; 2]| -> u64 {
            let entries = statistics.lines().filter_map(|line| line.split_once(' '));
            entries
                .filter(|(key, _)| keys.contains(key))
                .filter_map(|(_, it)| it.parse::<u64>().guess())
                .sum()
        };
        let droppable = sum(controller.cached).saturating_sub(sum(controller.unwritten));
        Some(limit.saturating_sub(number(controller.used)?.saturating_sub(droppable)))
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
            ("logs/memory.max", "900\n"),
            ("logs/memory.current", "900\n"),
            ("logs/memory.stat", "file 700\nshmem 200\nfile_dirty 90\ninactive_file 400\nactive_file 100\n"),
            ("free/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "50"),
            ("memory/old/memory.usage_in_bytes", "60"),
        ] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), value).unwrap();
        }
        assert_eq!(
            ["pod", "logs", "free", "old"].map(|group| in_group(root.path(), group.as_ref())),
            [Some(200), Some(410), None, Some(0)]
        );
    }
}
