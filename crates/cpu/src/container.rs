//! The memory limits of Linux's control groups. The kernel grants memory past them, and kills the
//! process when it is touched, so Situ has to refuse first.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use situ_core::{Result, ensure, lock};

/// The most that is left for what Situ does not count: stacks, page tables and small allocations.
const MAX_RESERVE: u64 = 128 << 20;

static CURRENT: OnceLock<Option<Container>> = OnceLock::new();

/// The limited groups that the process is in: its own, and those around that.
pub struct Container {
    /// Each with the memory and swap that it may use.
    groups: Vec<(Group, u64)>,
    /// The bytes granted since the groups' use was last read.
    unchecked: Mutex<u64>,
}

enum Group {
    V1(PathBuf),
    V2(PathBuf),
}

/// The process's container, if that has less memory than the machine.
pub fn current() -> Option<&'static Container> {
    CURRENT.get_or_init(|| Container::under(Path::new("/"))).as_ref()
}

/// For tests: takes `proc` and the groups from a folder. It must precede any use of the CPU.
pub fn read_limits_under(root: &Path) {
    assert!(CURRENT.set(Container::under(root)).is_ok(), "the limits have been read");
}

impl Container {
    fn under(root: &Path) -> Option<Container> {
        let (memory, swap) = installed()?;
        let groups = groups(root);
        let swap = groups.iter().filter_map(Group::swap_limit).fold(swap, u64::min);
        let limited = |group: Group| {
            let limit = group.limit().filter(|&limit| limit < memory)?;
            Some((group, limit + swap))
        };
        let groups: Vec<_> = groups.into_iter().filter_map(limited).collect();
        (!groups.is_empty()).then(|| Container { groups, unchecked: Mutex::new(0) })
    }

    pub fn limit(&self) -> u64 {
        self.groups.iter().map(|&(_, limit)| limit).fold(u64::MAX, u64::min)
    }

    /// Calls `take` if there is room for `bytes`. No other thread is granted any meanwhile.
    pub fn grant<T>(&self, bytes: usize, take: impl FnOnce() -> T) -> Result<T> {
        let reserve = (self.limit() / 32).min(MAX_RESERVE);
        let mut unchecked = lock(&self.unchecked);
        // Reading the files is slow, so small requests draw on the reserve.
        if unchecked.saturating_add(bytes as u64) <= reserve / 2 {
            *unchecked += bytes as u64;
            return Ok(take());
        }
        for (group, limit) in &self.groups {
            let room = || limit.saturating_sub(group.used() + reserve);
            if room() < bytes as u64 {
                return_freed_memory();
                let room = room();
                ensure!(
                    room >= bytes as u64,
                    OutOfMemory,
                    "cpu: cannot allocate {bytes} bytes, as the container's memory limit of \
                     {limit} leaves {room}; drop some tensors, or raise the limit"
                );
            }
        }
        *unchecked = 0;
        Ok(take())
    }
}

/// The machine's memory, and its swap.
pub fn installed() -> Option<(u64, u64)> {
    // SAFETY: the struct holds only integers, and the call only fills it in.
    let (status, info) = unsafe {
        let mut info: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut info), info)
    };
    let bytes = |units| u64::try_from(u128::from(units) * u128::from(info.mem_unit)).ok();
    bytes(info.totalram).zip(bytes(info.totalswap)).filter(|_| status == 0)
}

/// The allocator keeps what was freed, and a group counts that as used.
fn return_freed_memory() {
    // SAFETY: the call has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The process's groups, from its own outwards, as far as they are mounted.
fn groups(root: &Path) -> Vec<Group> {
    let read = |name: &str| {
        let bytes = fs::read(root.join("proc/self").join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let (memberships, mut groups) = (read("cgroup"), Vec::new());
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    for mount in read("mountinfo").lines() {
        let fields: Vec<&str> = mount.split(' ').collect();
        let (top, place, is_v2) = match fields[..] {
            [_, _, _, top, place, .., "cgroup2", _, _] => (top, place, true),
            [_, _, _, top, place, .., "cgroup", _, list] if has_memory(list) => (top, place, false),
            _ => continue,
        };
        let own = memberships.lines().find_map(|line| {
            let (list, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_v2 { list.is_empty() } else { has_memory(list) }).then_some(Path::new(path))
        });
        // A container often has only its own part of the tree mounted.
        let Some(inner) = own.and_then(|own| own.strip_prefix(top).ok()) else { continue };
        let place = root.join(place.trim_start_matches('/'));
        let folders = inner.ancestors().map(|path| place.join(path));
        groups.extend(folders.map(if is_v2 { Group::V2 } else { Group::V1 }));
    }
    groups
}

impl Group {
    fn read(&self, file: &str) -> String {
        let (Group::V1(folder) | Group::V2(folder)) = self;
        fs::read_to_string(folder.join(file)).unwrap_or_default()
    }

    /// `None` for a missing file, and for `max`.
    fn number(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }

    fn statistics<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        let text = self.read("memory.stat");
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        names.map(|name| pairs.clone().find(|pair| pair.0 == name)?.1.parse().ok())
    }

    fn limit(&self) -> Option<u64> {
        match self {
            Group::V1(_) => {
                // This covers the outer groups that are not mounted.
                let [outer] = self.statistics(["hierarchical_memory_limit"]);
                self.number("memory.limit_in_bytes").into_iter().chain(outer).min()
            }
            Group::V2(_) => self.number("memory.max"),
        }
    }

    fn swap_limit(&self) -> Option<u64> {
        match self {
            Group::V1(_) => {
                let names = ["hierarchical_memsw_limit", "hierarchical_memory_limit"];
                let [both, memory] = self.statistics(names);
                // Two limits that are not set are equal, but that forbids no swap.
                Some(both.filter(|&both| both < 1 << 62)?.saturating_sub(memory?))
            }
            Group::V2(_) => self.number("memory.swap.max"),
        }
    }

    /// What all its processes hold, but for cached files, which the kernel drops at need.
    fn used(&self) -> u64 {
        let (held, cached) = match self {
            Group::V1(_) => {
                let names = ["total_swap", "total_active_file", "total_inactive_file"];
                let [swapped, cached @ ..] = self.statistics(names);
                ([self.number("memory.usage_in_bytes"), swapped], cached)
            }
            Group::V2(_) => (
                ["memory.current", "memory.swap.current"].map(|file| self.number(file)),
                self.statistics(["active_file", "inactive_file"]),
            ),
        };
        let sum = |parts: [Option<u64>; 2]| parts.into_iter().flatten().sum::<u64>();
        sum(held).saturating_sub(sum(cached))
    }
}
