//! The process that reads an uploaded file.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tempfile::TempDir;

use crate::limits::{UPLOAD_MAX_SECS, UPLOAD_MEMORY_BYTES};
use crate::service::{Caller, Error};
use crate::wire::piped::{PipedReply, PipedRequest, write_line};

/// As its messages call the file.
const FILE_NAME: &str = "the file";
const OUTPUTS: [&str; 2] = ["summary", "messages"];
/// What it may write to any one file in `TMPDIR`.
const FILE_MAX_BYTES: u64 = 256 << 20;
/// How much is read of each end of its outputs.
const OUTPUT_END_BYTES: u64 = 128 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it ends the process, and removes its files.
pub struct ImportChild {
    process: Child,
    socket: BufReader<UnixStream>,
    folder: TempDir,
    deadline: Instant,
}

impl ImportChild {
    pub fn start(file: &[u8], flags: &[String]) -> Result<Self, Error> {
        Self::try_start(file, flags).map_err(failed)
    }

    fn try_start(file: &[u8], flags: &[String]) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (ours, theirs) = UnixStream::pair()?;
        fs::write(folder.path().join(FILE_NAME), file)?;
        ours.set_read_timeout(Some(POLL_INTERVAL))?;
        ours.set_write_timeout(Some(Duration::from_secs(UPLOAD_MAX_SECS)))?;
        let [summary, messages] = OUTPUTS.map(|name| File::create(folder.path().join(name)));
        // That path stays valid when an upgrade has replaced the binary.
        let process = Command::new("/proc/self/exe")
            .args(["import", FILE_NAME, "--json", "--through-parent"])
            .args(flags)
            .current_dir(&folder)
            .env_clear()
            // The allocator would reserve more than the limit at once.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .env("TMPDIR", folder.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(summary?)
            .stderr(messages?)
            .spawn()?;
        let deadline = Instant::now() + Duration::from_secs(UPLOAD_MAX_SECS);
        let child = Self { process, socket: BufReader::new(ours), folder, deadline };
        // It opens the file only once its first call has been answered.
        let limits = [
            (Resource::Data, UPLOAD_MEMORY_BYTES),
            (Resource::Fsize, FILE_MAX_BYTES),
            (Resource::Core, 0),
        ];
        for (resource, most) in limits {
            let limit = Rlimit { current: Some(most), maximum: Some(most) };
            prlimit(Some(Pid::from_child(&child.process)), resource, limit)?;
        }
        Ok(child)
    }

    /// Waits for the next call. Returns `None` once the process has ended.
    pub fn next_request(&mut self, caller: &Caller) -> Result<Option<PipedRequest>, Error> {
        let mut line = Vec::new();
        loop {
            caller.check_wanted()?;
            if Instant::now() >= self.deadline {
                let cause = format!(
                    "the import was stopped after {UPLOAD_MAX_SECS} seconds: send it again to go on, or use shorthop import"
                );
                return Err(Error::unavailable(cause));
            }
            match self.socket.read_until(b'\n', &mut line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return Ok(serde_json::from_slice(&line).ok()),
            }
        }
    }

    pub fn reply(&self, reply: &PipedReply) -> Result<(), Error> {
        write_line(self.socket.get_ref(), reply).map_err(failed)
    }

    /// Returns what it has printed, and its messages.
    pub fn finish(mut self) -> Result<(String, String), Error> {
        self.process.wait().map_err(failed)?;
        let [summary, messages] =
            OUTPUTS.map(|name| File::open(self.folder.path().join(name)).and_then(both_ends));
        Ok((summary.map_err(failed)?, messages.map_err(failed)?))
    }
}

impl Drop for ImportChild {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The first bad rows are at the start of the messages, and the error is at their end.
fn both_ends(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.by_ref().take(OUTPUT_END_BYTES).read_to_end(&mut bytes)?;
    let tail_start = file.metadata()?.len().saturating_sub(OUTPUT_END_BYTES).max(OUTPUT_END_BYTES);
    file.seek(SeekFrom::Start(tail_start))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn failed(error: io::Error) -> Error {
    Error::unavailable(format_args!("the server cannot run the import: {error}"))
}
