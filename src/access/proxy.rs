//! The proxies that are believed when they name a client, and their `X-Forwarded-For` header.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

#[derive(Clone, Debug, Default)]
pub struct TrustedProxies(Vec<IpNet>);

impl TrustedProxies {
    pub fn new(networks: Vec<IpNet>) -> Self {
        Self(networks)
    }

    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    /// Returns the client behind `peer`, given the values of each `X-Forwarded-For` header in order.
    ///
    /// That is the first address from the right that is not a trusted proxy. Whatever stands to its left
    /// came from the client, and may be false. An entry that is no address also ends the search.
    pub fn client<'a>(&self, peer: IpAddr, headers: impl Iterator<Item = &'a [u8]>) -> IpAddr {
        if !self.trusts(peer) {
            return peer.to_canonical();
        }
        // The entries are read from the left, so each one that would end the search restarts it.
        let entries = headers.flat_map(|value| value.split(|&byte| byte == b','));
        let client = entries.fold(None, |client, entry| {
            let address = parse(entry)?;
            Some(client.filter(|_| self.trusts(address)).unwrap_or(address))
        });
        client.unwrap_or(peer).to_canonical()
    }
}

/// Some load balancers add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry.trim_ascii()).ok()?;
    text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, headers: &[&str]) -> String {
        let proxies = TrustedProxies::new(vec!["10.0.0.0/8".parse().unwrap()]);
        proxies.client(peer.parse().unwrap(), headers.iter().map(|h| h.as_bytes())).to_string()
    }

    #[test]
    fn only_a_trusted_peer_is_believed() {
        assert_eq!(client("192.0.2.1", &["198.51.100.1"]), "192.0.2.1");
        assert_eq!(client("::ffff:10.0.0.1", &["198.51.100.1"]), "198.51.100.1");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
    }

    #[test]
    fn the_header_is_read_from_the_right() {
        assert_eq!(client("10.0.0.1", &["192.0.2.9, 192.0.2.1, 10.0.0.2"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &["192.0.2.9", "[2001:db8::1]:443"]), "2001:db8::1");
        assert_eq!(client("10.0.0.1", &["10.0.0.3, 10.0.0.2"]), "10.0.0.3");
        assert_eq!(client("10.0.0.1", &["192.0.2.9, unknown, 10.0.0.2"]), "10.0.0.2");
        assert_eq!(client("10.0.0.1", &["192.0.2.9, unknown"]), "10.0.0.1");
    }
}
