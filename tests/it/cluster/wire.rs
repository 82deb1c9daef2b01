//! A connection between a node and its database that a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::spawn;

#[derive(Default)]
pub struct Faults {
    /// Bytes vanish in both directions, and no connection is closed.
    pub cut: AtomicBool,
    /// The next answer that says a batch is stored is lost, with its connection.
    pub lose_a_receipt: AtomicBool,
    /// As `cut`, but only for a connection that starts its first scan. It is cleared when one does.
    pub stall_a_scan: AtomicBool,
}

/// Gives the address that leads to `to`. Its threads end with the test process.
pub fn lay(to: SocketAddr, faults: &Arc<Faults>) -> SocketAddr {
    let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), faults.clone());
    let address = listener.local_addr().unwrap();
    spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(to) else { continue };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (from, to, faults) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), faults.clone());
                spawn(move || carry(from, to, &faults));
            }
        }
    });
    address
}

fn carry(mut from: TcpStream, mut to: TcpStream, faults: &Faults) {
    let (mut buffer, mut severed) = (vec![0; 1 << 16], false);
    to.set_nodelay(true).unwrap();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &buffer[..length];
        severed |= faults.cut.load(SeqCst);
        let is_scan = memchr::memmem::find(bytes, b"order by id desc").is_some();
        severed |= is_scan && faults.stall_a_scan.swap(false, SeqCst);
        let is_receipt = memchr::memmem::find(bytes, b"\0\0\0\x06stored").is_some();
        let lost = is_receipt && faults.lose_a_receipt.swap(false, SeqCst);
        if lost || (!severed && to.write_all(bytes).is_err()) {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
