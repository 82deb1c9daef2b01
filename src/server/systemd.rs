//! Tells systemd of readiness and liveness, and keeps sockets in its store across restarts. Without
//! a service manager, none of this does anything.

#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use sd_notify::NotifyState;

/// Takes the descriptors that systemd passed, with their names. A second call gets none.
pub fn inherited() -> io::Result<Vec<(OwnedFd, String)>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Ok(Vec::new());
    }
    // SAFETY: LISTEN_PID says that these were passed to this process, so they have been open since
    // it started and nothing in it owns them. The flag above prevents a second owner.
    let own = |(descriptor, name)| (unsafe { OwnedFd::from_raw_fd(descriptor) }, name);
    Ok(sd_notify::listen_fds_with_names()?.map(own).collect())
}

pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)], None);
}

pub fn reloading() {
    let now = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>(), None);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping], None);
}

/// How often to call [`alive`], if the unit has a watchdog.
pub fn watchdog_period() -> Option<Duration> {
    sd_notify::watchdog_enabled().map(|timeout| timeout / 4)
}

pub fn alive() {
    notify(&[NotifyState::Watchdog], None);
}

/// Asks systemd to hold a copy of a socket, and to pass it to the next start.
pub fn store_socket(name: &str, socket: BorrowedFd) {
    notify(&[NotifyState::Custom(&format!("FDSTORE=1\nFDNAME={name}"))], Some(socket));
}

/// Asks systemd to close its copy of a stored socket.
pub fn remove_socket(name: &str) {
    notify(&[NotifyState::Custom(&format!("FDSTOREREMOVE=1\nFDNAME={name}"))], None);
}

fn notify(states: &[NotifyState], socket: Option<BorrowedFd>) {
    if let Err(error) = send(states, socket) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

fn send(states: &[NotifyState], socket: Option<BorrowedFd>) -> io::Result<()> {
    let Some(path) = std::env::var_os("NOTIFY_SOCKET") else { return Ok(()) };
    let manager = UnixDatagram::unbound()?;
    manager.set_write_timeout(Some(Duration::from_secs(5)))?;
    manager.connect_addr(&match path.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&path)?,
    })?;
    let text: String = states.iter().map(|state| format!("{state}\n")).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if socket.is_some() {
        control.push(SendAncillaryMessage::ScmRights(socket.as_slice()));
    }
    let text = [IoSlice::new(text.as_bytes())];
    rustix::net::sendmsg(&manager, &text, &mut control, SendFlags::empty())?;
    Ok(())
}
