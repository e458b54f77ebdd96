//! How much memory compilers may take. Beyond the cgroup's limit, the kernel kills the whole container.

use std::fs;
use std::path::{Path, PathBuf};

const MIB: u64 = 1 << 20;
/// A Python guest peaks at a third of a GiB.
pub(super) const MAX_PER_COMPILER: u64 = 2048 * MIB;
/// This is enough for the built-in modes, without which the operator cannot start.
const MIN_PER_COMPILER: u64 = 128 * MIB;
/// What the compilers leave to the operator itself.
const FOR_THE_OPERATOR: u64 = 256 * MIB;

/// The memory that this process and its compilers share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    /// The cgroup's limit, in bytes.
    limit: u64,
}

impl Memory {
    pub fn of_this_process() -> Self {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self::of(&memberships, Path::new("/sys/fs/cgroup"))
    }

    /// Finds the lowest limit that applies to a process, given the text of its `/proc/PID/cgroup`.
    fn of(memberships: &str, mounts: &Path) -> Self {
        let files = memberships.lines().flat_map(|line| limit_files(line, mounts));
        let lowest = files.filter_map(|file| read_limit(&file)).min();
        Self {
            limit: lowest.unwrap_or(u64::MAX),
        }
    }

    fn spare(self) -> u64 {
        self.limit.saturating_sub(FOR_THE_OPERATOR)
    }

    /// Returns how many bytes one compiler may use. This is never below `MIN_PER_COMPILER`, even if less is spare.
    pub(super) fn per_compiler(self) -> u64 {
        self.spare().clamp(MIN_PER_COMPILER, MAX_PER_COMPILER)
    }

    /// Returns how many compilers may run at once: two if both fit, so that one slow module does not hold up all
    /// others.
    pub fn compilers(self) -> usize {
        if self.spare() >= 2 * MAX_PER_COMPILER { 2 } else { 1 }
    }

    /// Returns what to tell someone whose component needs more.
    pub(super) fn exhausted_message(self) -> String {
        let remedy = if self.per_compiler() == MAX_PER_COMPILER {
            "make the component smaller".to_owned()
        } else {
            let limit = self.limit / MIB;
            format!("raise the container's resources.limits.memory, which is {limit}Mi")
        };
        let allowed = self.per_compiler() / MIB;
        format!("this component needs more than the {allowed} MiB of memory that it may use; {remedy}")
    }
}

/// Lists the files that may hold a limit, for one line of `/proc/PID/cgroup`, which is `ID:CONTROLLERS:PATH`.
///
/// They go from the process's cgroup up to the top, since a container sees its own cgroup there, whatever its path.
fn limit_files(membership: &str, mounts: &Path) -> Vec<PathBuf> {
    let fields: Vec<&str> = membership.splitn(3, ':').collect();
    let [_, controllers, path] = fields[..] else {
        return Vec::new();
    };
    let (top, file) = match controllers {
        // Version 2 of cgroups has one hierarchy, and version 1 has one for each controller.
        "" => (mounts.to_owned(), "memory.max"),
        "memory" => (mounts.join("memory"), "memory.limit_in_bytes"),
        _ => return Vec::new(),
    };
    let cgroups = Path::new(path.trim_start_matches('/')).ancestors();
    cgroups.map(|cgroup| top.join(cgroup).join(file)).collect()
}

/// Returns `None` if there is no such file, or if it says `max`.
fn read_limit(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// Returns the bytes of a process's memory that the kernel cannot reclaim, or 0 where it does not say.
pub(super) fn used_by(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let Some(amount) = status.lines().find_map(|line| line.strip_prefix("RssAnon:")) else {
        return 0;
    };
    let kibibytes: u64 = amount.trim_end_matches("kB").trim().parse().unwrap_or(0);
    kibibytes << 10
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(memberships: &str, files: &[(&str, &str)]) -> u64 {
        let mounts = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = mounts.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Memory::of(memberships, mounts.path()).limit
    }

    #[test]
    fn the_limit_is_the_lowest_in_either_version_of_cgroups() {
        assert_eq!(limit("0::/\n", &[("memory.max", "1024\n")]), 1024);
        let in_parent = [("pod/memory.max", "512\n"), ("pod/app/memory.max", "max\n")];
        assert_eq!(limit("0::/pod/app\n", &in_parent), 512);
        let at_top = [("memory/memory.limit_in_bytes", "7\n")];
        assert_eq!(limit("5:cpu:/a\n4:memory:/kubepods/app\n0::/\n", &at_top), 7);
        let nested = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/a/memory.limit_in_bytes", "9"),
        ];
        assert_eq!(limit("4:memory:/a\n", &nested), 9);
        assert_eq!(limit("0::/\n", &[("memory.max", "max\n")]), u64::MAX);
        assert_eq!(limit("", &[]), u64::MAX);
    }

    #[test]
    fn compilers_together_leave_room_for_the_operator() {
        for (limit, compilers, each) in [
            (200, 1, 128),
            (512, 1, 256),
            (1024, 1, 768),
            (4096, 1, 2048),
            (4352, 2, 2048),
        ] {
            let memory = Memory { limit: limit * MIB };
            assert_eq!(memory.compilers(), compilers, "under {limit} MiB");
            assert_eq!(memory.per_compiler() / MIB, each, "under {limit} MiB");
        }
    }
}
