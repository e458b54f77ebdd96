//! How much memory compilers may take. Beyond the cgroup's limit, the kernel kills the whole container.

use std::fs;
use std::path::Path;

const MIB: u64 = 1 << 20;
/// A Python guest peaks at a third of a GiB.
pub(super) const MAX_PER_COMPILER: u64 = 2048 * MIB;
/// Enough for the built-in modes, without which the operator cannot start.
const MIN_PER_COMPILER: u64 = 128 * MIB;
const FOR_THE_OPERATOR: u64 = 256 * MIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    /// The cgroup's limit, in bytes.
    limit: u64,
}

impl Memory {
    pub fn of_this_process() -> Self {
        Self::of(
            &fs::read_to_string("/proc/self/cgroup").unwrap_or_default(),
            Path::new("/sys/fs/cgroup"),
        )
    }

    /// The lowest limit from the process's cgroup up. A container sees its own cgroup at the top, whatever its path.
    fn of(memberships: &str, mounts: &Path) -> Self {
        let hierarchies = memberships
            .lines()
            .filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
                ("", path) => Some((mounts.to_owned(), path, "memory.max")),
                ("memory", path) => Some((mounts.join("memory"), path, "memory.limit_in_bytes")),
                _ => None,
            });
        let files = hierarchies.flat_map(|(top, path, file)| {
            Path::new(path.trim_start_matches('/'))
                .ancestors()
                .map(move |cgroup| top.join(cgroup).join(file))
        });
        let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
        Self {
            limit: limits.min().unwrap_or(u64::MAX),
        }
    }

    fn spare(self) -> u64 {
        self.limit.saturating_sub(FOR_THE_OPERATOR)
    }

    pub(super) fn per_compiler(self) -> u64 {
        self.spare().clamp(MIN_PER_COMPILER, MAX_PER_COMPILER)
    }

    /// How many may run at once: two if both fit, so that one slow module does not hold up all others.
    pub fn compilers(self) -> usize {
        if self.spare() >= 2 * MAX_PER_COMPILER { 2 } else { 1 }
    }

    /// What to tell someone whose component needs more.
    pub(super) fn exhausted(self) -> String {
        let remedy = match self.per_compiler() {
            MAX_PER_COMPILER => "make the component smaller".to_owned(),
            _ => format!(
                "raise the container's resources.limits.memory, which is {}Mi",
                self.limit / MIB
            ),
        };
        let allowed = self.per_compiler() / MIB;
        format!("this component needs more than the {allowed} MiB of memory that it may use; {remedy}")
    }
}

/// The memory of that process that the kernel cannot reclaim, or 0 where it does not say.
pub(super) fn used_by(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    kibibytes
        .and_then(|count| count.parse().ok())
        .map_or(0, |count: u64| count << 10)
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
        assert_eq!(
            limit(
                "0::/pod/app\n",
                &[("pod/memory.max", "512\n"), ("pod/app/memory.max", "max\n")]
            ),
            512
        );
        assert_eq!(
            limit(
                "5:cpu:/a\n4:memory:/kubepods/app\n0::/\n",
                &[("memory/memory.limit_in_bytes", "7\n")]
            ),
            7
        );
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
            assert_eq!(
                (memory.compilers(), memory.per_compiler() / MIB),
                (compilers, each),
                "under {limit} MiB"
            );
        }
    }
}
