//! A folder that keeps compiled code between runs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use wasmtime::Engine;

use crate::digest::Digest;

/// How many compiled components the folder keeps.
const CAPACITY: usize = 32;
/// The permission bits that let the group or others write.
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The place in the cache for one component's code. The file may not exist yet.
pub(super) struct CacheEntry<'a> {
    folder: &'a Path,
    path: PathBuf,
}

impl<'a> CacheEntry<'a> {
    /// Finds the place for a component as `engine` compiles it, and creates the folder if need be. Returns `None` if
    /// that fails, or if others can write to the folder, which then cannot be trusted with machine code.
    pub fn locate(folder: &'a Path, engine: &Engine, component: &[u8]) -> Option<Self> {
        if !is_private(folder) {
            return None;
        }
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{}-{:016x}", Digest::of(component).hex(), settings.finish());
        Some(Self {
            folder,
            path: folder.join(name),
        })
    }

    /// Copies the code to a file that has no name. The entry itself is never mapped, since the user could overwrite it.
    pub fn private_copy(&self) -> io::Result<File> {
        let mut saved = File::open(&self.path)?;
        // The folder may have been swapped since it was checked, so the open file is checked too.
        if !is_ours_alone(&saved.metadata()?) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut copy = tempfile::tempfile_in(self.folder).or_else(|_| tempfile::tempfile())?;
        io::copy(&mut saved, &mut copy)?;
        Ok(copy)
    }

    /// Saves `code` whole or not at all, and then deletes the oldest entries beyond the capacity.
    pub fn save(&self, code: &mut File) -> io::Result<()> {
        let mut partial = tempfile::NamedTempFile::new_in(self.folder)?;
        code.rewind()?;
        io::copy(code, &mut partial)?;
        partial.as_file().sync_all()?;
        partial.persist(&self.path)?;
        delete_oldest(self.folder)
    }
}

/// Creates the folder if need be, and says whether only this user can write to it.
fn is_private(folder: &Path) -> bool {
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let metadata = created.and_then(|()| fs::metadata(folder));
    metadata.is_ok_and(|metadata| is_ours_alone(&metadata))
}

fn is_ours_alone(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & WRITABLE_BY_OTHERS == 0
}

/// Deletes all but the `CAPACITY` files that were written last. Using an entry does not make it newer.
fn delete_oldest(folder: &Path) -> io::Result<()> {
    let modified = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok();
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    entries.sort_by_cached_key(|entry| Reverse(modified(entry)));
    for entry in entries.iter().skip(CAPACITY) {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}
