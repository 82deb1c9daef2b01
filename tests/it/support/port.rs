//! Loopback ports that stay a test's own, even while its server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use socket2::{Domain, Socket, Type};

/// Below the kernel's ephemeral range, so that no outgoing connection takes one.
const PORTS: std::ops::Range<u16> = 12_000..30_000;
const CLAIMS: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 1);

/// A port, claimed against other test processes by holding its number for UDP on another address.
pub struct Port {
    pub address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Port {
        (0..1000)
            .find_map(|_| {
                let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS)));
                let claim = UdpSocket::bind((CLAIMS, address.port())).ok()?;
                // Bound but never listening, so it blocks nobody if a child being spawned holds it.
                let probe = Socket::new(Domain::IPV4, Type::STREAM, None).ok()?;
                probe.set_reuse_address(true).ok()?;
                probe.bind(&address.into()).ok()?;
                Some(Port { address, _claim: claim })
            })
            .expect("no free loopback port")
    }
}

/// A free loopback address, reserved until the test process ends.
pub fn free_address() -> SocketAddr {
    Box::leak(Box::new(Port::claim())).address
}
