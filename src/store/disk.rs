//! All file access of the log and the clicks file, behind traits, so that tests can fail or lose
//! any operation.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::OpenError;

/// io_uring can keep a dead process's files, and so its lock, for a moment.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
pub const TEMPORARY_SUFFIX: &str = ".tmp";

/// One folder. A change of its names is durable only after [`Disk::sync_folder`].
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_folder(&self) -> io::Result<()>;
    /// Returns the free space, if it is known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }
}

/// A change to a file is durable only after [`File::sync`].
pub trait File: Send {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    /// Makes the file at least this long, and takes that much of the disk's space.
    fn allocate(&mut self, _length: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn sync(&mut self) -> io::Result<()>;
    /// Returns the underlying file, for reading and mapping only.
    fn contents(&self) -> &fs::File;
}

/// Returns all the bytes of a file.
pub fn read_whole(disk: &dyn Disk, name: &str) -> io::Result<Vec<u8>> {
    let file = disk.open(name)?;
    let mut bytes = vec![0; file.contents().metadata()?.len() as usize];
    file.contents().read_exact_at(&mut bytes, 0).map(|()| bytes)
}

/// Reads a file from its start.
pub struct FileReader {
    file: Box<dyn File>,
    offset: u64,
}

impl FileReader {
    pub fn open(disk: &dyn Disk, name: &str) -> io::Result<Self> {
        Ok(Self { file: disk.open(name)?, offset: 0 })
    }
}

impl io::Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.contents().read_at(buffer, self.offset);
        read.inspect(|count| self.offset += *count as u64)
    }
}

/// Writes all of `source` to the start of a file.
pub fn copy(mut source: impl io::Read, file: &mut dyn File) -> io::Result<()> {
    let (mut buffer, mut offset) = (vec![0; 1 << 20], 0);
    while let count @ 1.. = source.read(&mut buffer)? {
        file.write_at(&buffer[..count], offset)?;
        offset += count as u64;
    }
    Ok(())
}

/// Writes a file under another name and then renames it, so that it appears whole or not at all.
/// The caller syncs the folder.
pub fn write_whole(
    disk: &dyn Disk,
    name: &str,
    write: impl FnOnce(&mut dyn File) -> io::Result<()>,
) -> io::Result<Box<dyn File>> {
    let temporary = format!("{name}{TEMPORARY_SUFFIX}");
    let mut file = disk.create(&temporary)?;
    let written = write(file.as_mut())
        .and_then(|()| file.sync())
        .and_then(|()| disk.rename(&temporary, name));
    if written.is_err() {
        // Gives the space back. If this fails too, the next attempt overwrites the file.
        let _ = disk.remove(&temporary);
    }
    written.map(|()| file)
}

/// A real folder, locked against other processes for as long as this lives.
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
}

impl Folder {
    pub fn create_and_lock(path: &Path) -> Result<Self, OpenError> {
        create_folder(path).map_err(OpenError::io(path))?;
        Self::lock(path)
    }

    /// Makes a new, empty folder inside this one, replacing any of that name.
    pub fn fresh_subfolder(&self, name: &str) -> Result<Self, OpenError> {
        let path = self.path.join(name);
        if path.exists() {
            fs::remove_dir_all(&path).map_err(OpenError::io(&path))?;
        }
        let folder = Self::create_and_lock(&path)?;
        self.inherit_owner(&folder.handle).map_err(OpenError::io(path))?;
        Ok(folder)
    }

    /// Locks an existing folder. The lock is on the folder itself, so taking it writes nothing.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let handle = fs::File::open(path).map_err(OpenError::io(path))?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match handle.try_lock() {
                Ok(()) => return Ok(Self { path: path.into(), handle }),
                Err(TryLockError::Error(cause)) => return Err(OpenError::io(path)(cause)),
                Err(_) if Instant::now() > deadline => return Err(OpenError::Locked(path.into())),
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// Gives a file made by root to the folder's owner, so the service can use it after a repair.
    fn inherit_owner(&self, file: &fs::File) -> io::Result<()> {
        let (folder, made) = (self.handle.metadata()?, file.metadata()?);
        if made.uid() == 0 && folder.uid() != 0 {
            fchown(file, Some(folder.uid()), Some(folder.gid()))?;
        }
        Ok(())
    }
}

/// Creates a folder and syncs its parents, or a crash could take it away with all its links.
fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let absent = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(absent).try_for_each(|parent| fs::File::open(parent)?.sync_all())
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.path)?;
        names.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let file = options.open(self.path.join(name))?;
        self.inherit_owner(&file)?;
        Ok(Box::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let path = self.path.join(name);
        match OpenOptions::new().read(true).write(true).open(&path) {
            // A file system that went read-only after an error can still serve redirects.
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => fs::File::open(path),
            opened => opened,
        }
        .map(|file| Box::new(file) as Box<dyn File>)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn free_bytes(&self) -> Option<u64> {
        let space = rustix::fs::fstatvfs(&self.handle).ok().filter(|space| space.f_blocks > 0)?;
        Some(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

impl File for fs::File {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn allocate(&mut self, length: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, length)?)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn contents(&self) -> &fs::File {
        self
    }
}
