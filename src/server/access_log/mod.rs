//! The optional access log. Each worker copies a request's fields into its own ring buffer, and one
//! thread formats and writes them. A slow disk delays no reply: lines are dropped and counted.

mod entry;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};

pub use self::entry::Format;
use self::entry::{ENTRY_MAX_BYTES, LogEntry};
use crate::http::{Peer, ReplyLog, Request};
use crate::sys::clock::Time;
use crate::sys::metrics::{self, Counter};
use crate::visit::Proxies;

const RING_BYTES: usize = 4 << 20;
const WRITE_PERIOD: Duration = Duration::from_millis(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// A worker's end of the log.
pub struct Recorder {
    ring: rtrb::Producer<u8>,
    entry: Vec<u8>,
    proxies: Proxies,
    dropped: Counter,
}

impl ReplyLog for Recorder {
    /// Leaves out queries, the referrer's too, because that is where URLs carry secrets.
    fn record(&mut self, now: Time, status: u16, request: Option<&Request>, peer: &Peer) {
        let client =
            request.map_or_else(|| peer.address(), |it| self.proxies.client_address(it, peer));
        let fields = request.map_or([b"-", &b""[..], b"", b"", b""], |request| {
            let referrer = request.referer.split(|&byte| byte == b'?' || byte == b'#').next();
            let [method, host, path] =
                [request.method.as_str(), request.host, request.path].map(str::as_bytes);
            [method, host, path, referrer.unwrap_or_default(), request.user_agent]
        });
        self.entry.clear();
        LogEntry { unix_millis: now.unix_millis, client, status, fields }.encode(&mut self.entry);
        if self.ring.push_entire_slice(&self.entry).is_err() {
            self.dropped.increment();
        }
    }
}

/// The thread that writes the log. It ends when this is stopped.
pub struct AccessLog {
    reopen: Sender<()>,
    thread: JoinHandle<()>,
}

impl AccessLog {
    /// Appends to `path`, or to standard output for `-`. There is a recorder for each worker.
    pub fn start(
        path: &Path,
        format: Format,
        proxies: &Proxies,
        workers: usize,
    ) -> io::Result<(Self, Vec<Recorder>)> {
        let help = "Access log lines lost because the log could not keep up or be written.";
        let dropped = metrics::counter("access_log_dropped_total", help, &[]);
        let (producers, rings): (Vec<_>, _) =
            (0..workers).map(|_| rtrb::RingBuffer::new(RING_BYTES)).unzip();
        let recorder = |ring| {
            let entry = Vec::with_capacity(ENTRY_MAX_BYTES);
            Recorder { ring, entry, proxies: proxies.clone(), dropped: dropped.clone() }
        };
        let recorders = producers.into_iter().map(recorder).collect();
        let writer = LogWriter { file: open(path)?, path: path.to_owned(), format, rings, dropped };
        let (reopen, requests) = bounded(1);
        let thread = std::thread::Builder::new().name("access-log".into());
        Ok((Self { reopen, thread: thread.spawn(move || writer.run(&requests))? }, recorders))
    }

    /// Opens the path again, after the file was rotated away.
    pub fn reopen(&self) {
        let _ = self.reopen.try_send(());
    }

    /// Writes the remaining lines. It gives up after a timeout, as nobody may be reading a pipe.
    pub fn stop(self) {
        drop(self.reopen);
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !self.thread.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn open(path: &Path) -> io::Result<BufWriter<File>> {
    let file = match path == Path::new("-") {
        true => io::stdout().as_fd().try_clone_to_owned()?.into(),
        false => File::options().append(true).create(true).mode(0o640).open(path)?,
    };
    Ok(BufWriter::with_capacity(64 << 10, file))
}

struct LogWriter {
    path: PathBuf,
    format: Format,
    file: BufWriter<File>,
    rings: Vec<rtrb::Consumer<u8>>,
    dropped: Counter,
}

impl LogWriter {
    fn run(mut self, reopen: &Receiver<()>) {
        let mut entries = Vec::new();
        let mut failing = false;
        loop {
            let request = reopen.recv_timeout(WRITE_PERIOD);
            let written = self.write_waiting(&mut entries);
            if let (Err(error), false) = (&written, failing) {
                tracing::error!(%error, "cannot write the access log");
            }
            failing = written.is_err();
            match request {
                Ok(()) => match open(&self.path) {
                    Ok(file) => self.file = file,
                    Err(error) => tracing::error!(%error, "cannot open the access log again"),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write_waiting(&mut self, entries: &mut Vec<u8>) -> io::Result<()> {
        let mut line = Vec::new();
        for ring in &mut self.rings {
            // Entries are published whole, so the ring never ends in the middle of one.
            entries.resize(ring.slots(), 0);
            let _ = ring.pop_entire_slice(entries);
            let mut rest = entries.as_slice();
            while let Some(entry) = LogEntry::decode(&mut rest) {
                line.clear();
                entry.write(self.format, &mut line)?;
                if self.file.write_all(&line).is_err() {
                    self.dropped.increment();
                }
            }
        }
        self.file.flush()
    }
}
